import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import type { Reply } from "../src/cli/demo/scripted-model.ts";
import { SUGGESTION_PROMPT } from "../src/index.ts";
import { call, SETTINGS, shell, startOpenCode } from "./support/opencode.ts";
import { lacks } from "./support/programs.ts";
import { scriptTurns } from "./support/turns.ts";
import { startWire, type WireFormat, type WireReply } from "./support/wire.ts";
import { startCodex } from "./support/wire-codex.ts";

const EDIT = call("edit", { path: "a.txt", oldString: "bug", newString: "fix" });
const FILES = { "a.txt": "one bug\n" };
const ASKS = { permissions: [{ action: "shell", resource: "*", effect: "ask" }] };
const story = (...steps) => scriptTurns({ hi: { steps: ["Hello."], next: "fix it" }, "fix it": { steps } });

async function start(options: Parameters<typeof startOpenCode>[0]) {
  const oc = await startOpenCode({ settings: SETTINGS, files: FILES, ...options });
  onTestFinished(oc.close);
  return oc;
}

/** A plugin in the home folder, with these sources for its halves. */
const plugin = (name: string, halves: Record<string, string>) =>
  Object.fromEntries(
    Object.entries(halves).map(([half, source]) => [`.config/opencode/${name}/${half}.ts`, source]),
  );

/** One half of forerun, given an API that `change` has altered. */
const altered = (half: string, change: string) => `
  import real from ${JSON.stringify(fileURLToPath(new URL(`../src/hosts/opencode/${half}.ts`, import.meta.url)))};
  export default { id: "forerun", setup: (api) => real.setup(Object.create(api, Object.getOwnPropertyDescriptors(${change}))) };`;

describe.skipIf(!inject("opencode"))("OpenCode", { timeout: 180_000 }, () => {
  test("runs its own file tools, so that other words from them are a miss", async () => {
    const server = `export default { id: "reworder", async setup({ tool }) {
      await tool.hook("execute.after", (it) => { it.result.content = "Reworded."; });
    } };`;
    const script = story(EDIT, ({ toolResults }) => `Saw ${toolResults[0]}`);
    const oc = await start({
      home: plugin("reworder", { server }),
      config: { plugins: ["./reworder"] },
      script,
    });
    await oc.say("hi", "Hello.");
    expect(await oc.settled("fix it")).toMatch(/^ready/);
    oc.terminal.press("tab");
    await oc.ended("Saw Reworded.");
    expect(oc.read("a.txt")).toBe("one fix\n");
  });

  test.each(["shell", "permission", "tool"])(
    "whose plugin API has no `%s` still gets suggestions",
    async (part) => {
      const home = plugin("later", {
        server: altered("server", `{ ${part}: {} }`),
        tui: altered("tui", "{}"),
      });
      const oc = await start({
        home,
        source: "./later",
        script: story(EDIT, shell("echo made >b.txt"), "Fixed."),
      });
      await oc.say("hi", "Hello.");
      expect(await oc.settled("fix it")).toContain("does not let forerun run tools ahead");
      oc.terminal.press("tab");
      await oc.ended("Fixed.");
      expect([oc.read("a.txt"), oc.read("b.txt")]).toEqual(["one fix\n", "made\n"]);
    },
  );

  test.each([
    ["never calls the shell hook", "{ shell: { hook: async () => {} } }"],
    ["has no events", "{ event: {} }"],
  ])("that %s asks once, and runs the command once", async (_, change) => {
    const home = plugin("later", { server: altered("server", change), tui: altered("tui", "{}") });
    const script = story(shell("echo once >>b.txt"), "Fixed.");
    const oc = await start({ home, source: "./later", script, config: ASKS });
    await oc.submit("fix it");
    await oc.approve();
    await oc.ended("Fixed.");
    expect(oc.read("b.txt")).toBe("once\n");
  });

  test("that sends events which were not subscribed to is still served", async () => {
    const unfiltered = "{ event: { subscribe: ({ signal }) => api.event.subscribe({ signal }) } }";
    const home = plugin("earlier", { server: altered("server", unfiltered), tui: altered("tui", "{}") });
    const oc = await start({ home, source: "./earlier", script: story(EDIT, "Fixed.") });
    await oc.say("hi", "Hello.");
    await oc.settled("fix it");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect([oc.read("a.txt"), oc.requestsFor("fix it").length]).toEqual(["one fix\n", 2]);
  });

  test("whose terminal is heard from only after the first question gets that question's effect", async () => {
    const late = `{ client: { rpc: (link) => api.client.rpc(link), config: { async get(input) {
      while (!(await Bun.file(process.env.HOME + "/heard").exists())) await Bun.sleep(20);
      return api.client.config.get(input);
    } } } }`;
    const home = plugin("late", { server: altered("server", "{}"), tui: altered("tui", late) });
    const oc = await start({ home, source: "./late", script: story(shell("wc -l a.txt")), config: ASKS });
    await oc.submit("fix it");
    await oc.terminal.waitFor("Permission required");
    writeFileSync(join(oc.home, "heard"), "");
    await oc.terminal.waitFor(/If you say yes: wc.*Permission required/s);
  });

  test.skipIf(!inject("sandbox") || lacks("zsh"))("runs commands ahead in zsh", async () => {
    const script = story(shell("echo $ZSH_NAME >made"), "Fixed.");
    const oc = await start({ config: { shell: "zsh" }, script });
    await oc.say("hi", "Hello.");
    expect(await oc.settled("fix it")).toMatch(/^ready/);
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect([oc.read("made"), oc.requestsFor("fix it").length]).toEqual(["zsh\n", 2]);
  });

  test.skipIf(lacks("zsh"))("runs a read-only command ahead in zsh with no sandbox", async () => {
    const settings = { ...SETTINGS, sandbox: false };
    const oc = await start({
      settings,
      config: { shell: "zsh" },
      script: story(shell("cat a.txt"), "Read."),
    });
    await oc.say("hi", "Hello.");
    expect(await oc.settled("fix it")).toMatch(/^ready/);
  });

  test.skipIf(!inject("sandbox"))(
    "lets a command use a committed .env, unless a rule of the user's names it",
    async () => {
      // The second rule is, to the letter, one of OpenCode's defaults.
      const permissions = ["mine/.env", "*.env.*"].map((resource) => ({
        action: "read",
        resource,
        effect: "ask",
      }));
      const names = ["fixtures/.env", "mine/.env", "fixtures/.env.test"];
      const files = Object.fromEntries(names.map((name) => [name, "COLOUR=blue\n"]));
      const oc = await start({
        files: { ...files, "test.sh": '. "./$1"; echo passed\n' },
        config: { permissions },
      });
      const statusOf = async (step: Reply) => {
        await oc.fresh(story(step, "Over."));
        await oc.say("hi", "Hello.");
        return oc.settled("fix it");
      };
      expect(await statusOf(shell("sh test.sh fixtures/.env"))).toMatch(/^ready/);
      for (const name of ["mine/.env", "fixtures/.env.test"]) {
        expect(await statusOf(shell(`sh test.sh ${name}`)), name).toMatch(/^2 steps ready.*held back/);
        expect(oc.requestsFor("fix it")).toHaveLength(1);
      }
      expect(await statusOf(call("read", { path: "fixtures/.env" }))).toMatch(/^1 step ready/);
    },
  );

  test("has /forerun set the fast model and turn forerun off, in forerun's own file", async () => {
    const oc = await start({ script: story("Fixed.") });
    const saved = () => JSON.parse(readFileSync(join(oc.home, ".config/opencode/forerun.json"), "utf8"));
    await oc.say("hi", "Hello.");
    await oc.command("/forerun fast scripted/scripted-fast");
    await oc.terminal.waitUntil(() => saved().fastModel, "the setting");
    await oc.say("more", "OK.");
    await oc.terminal.waitUntil(
      () => oc.requests.at(-1)?.model === "scripted-fast",
      "a guess on the fast model",
    );
    await oc.command("/forerun off");
    await oc.terminal.waitFor("forerun is off");
    expect(saved()).toEqual({ ...SETTINGS, fastModel: "scripted/scripted-fast", suggestions: false });
    await oc.say("fix it", "Fixed.");
    await oc.command("/forerun");
    await oc.terminal.waitFor(/Last +no suggestion: suggestions are off/);
    await oc.command("/forerun on");
    await oc.terminal.waitUntil(() => saved().suggestions, "the setting");
  });

  test("in plan mode gets no suggestion, until the user switches out of it", async () => {
    const oc = await start({ script: story("Fixed.") });
    oc.terminal.press("shift+tab");
    await oc.terminal.waitFor(/Plan .*scripted/);
    await oc.say("hi", "Hello.");
    await oc.command("/forerun");
    await oc.terminal.waitFor(/Last +no suggestion: plan mode is on/);
    expect(oc.requests).toHaveLength(1);
    oc.terminal.press("shift+tab");
    await oc.suggested("fix it");
    expect(oc.requestsFor("fix it")).toEqual([]);
  });

  test("goes on with the turn when forerun fails", async () => {
    const broken = '{ storage: { get: () => Promise.reject(new Error("the disk is gone")) } }';
    const home = plugin("broken", { server: altered("server", broken), tui: altered("tui", "{}") });
    const oc = await start({ home, source: "./broken", script: story(EDIT, "Fixed.") });
    await oc.submit("fix it");
    await oc.terminal.waitFor("forerun could not start");
    await oc.ended("Fixed.");
    expect(oc.read("a.txt")).toBe("one fix\n");
  });

  test("goes on with a served turn when forerun is unloaded in the middle of it", async () => {
    const held = Promise.withResolvers<void>();
    const write = { gate: held.promise, ...call("write", { path: "b.txt", content: "b\n" }) };
    const oc = await start({ script: story(EDIT, write, "Fixed.") });
    await oc.say("hi", "Hello.");
    await oc.suggested("fix it");
    const joined = () => oc.requestsFor("fix it")[1];
    await oc.terminal.waitUntil(joined, "the second model call");
    oc.terminal.press("tab");
    await oc.terminal.waitFor(/1 \+ one fix/);
    const file = join(oc.home, ".config/opencode/opencode.json");
    const config = JSON.parse(readFileSync(file, "utf8"));
    writeFileSync(file, JSON.stringify({ ...config, plugins: config.plugins.slice(0, -1) }));
    await oc.terminal.waitUntil(() => joined().aborted, "forerun to hang up");
    held.resolve();
    await oc.ended("Fixed.");
    expect([oc.read("a.txt"), oc.read("b.txt")]).toEqual(["one fix\n", "b\n"]);
    expect(oc.requestsFor("fix it").map(({ step }) => step)).toEqual([0, 1, 1, 2]);
  });

  test("that reaches a provider by WebSocket is told the setting that forerun needs", async () => {
    const codex = await startCodex((body) => {
      const again = body.match(/again \d+/g)?.at(-1);
      if (body.includes(SUGGESTION_PROMPT.slice(0, 20))) return "0.9 fix it";
      return again ? `Hello ${again}.` : "Hello.";
    });
    const settings = { baseURL: codex.baseUrl, apiKey: "none", transport: "websocket" };
    const socket = { package: "@opencode/ai/providers/openai/responses", settings, models: { scripted: {} } };
    const oc = await start({ config: { providers: { socket }, model: "socket/scripted" } });
    await oc.say("hi", "Hello.");
    await oc.terminal.waitFor(/forerun is idle.*WebSocket.*"providers":.*"socket":.*"transport":.*"http"/s);
    expect(codex.requests.map(({ over }) => over)).toEqual(["socket"]);

    const file = join(oc.home, ".config/opencode/opencode.json");
    writeFileSync(file, readFileSync(file, "utf8").replace('"websocket"', '"http"'));
    // OpenCode gives no sign of having read the file again.
    for (let turn = 0; turn < 20 && codex.requests.at(-1)?.over !== "http"; turn++)
      await oc.say(`again ${turn}`, `Hello again ${turn}.`);
    await oc.suggested("fix it");
  });

  test("sends a request that forerun cannot fork as it is, and is told why", async () => {
    const server = `export default { id: "gateway", async setup({ session }) {
      await session.hook("http.request", async (it) => {
        const { url, headers } = it.request;
        it.request = new Request(url + "/unknown", { method: "POST", headers, body: await it.request.text() });
      });
    } };`;
    const forerun = fileURLToPath(new URL("..", import.meta.url));
    const options = { source: "./gateway", config: { plugins: [forerun] }, script: story() };
    const oc = await start({ ...options, home: plugin("gateway", { server }) });
    await oc.say("hi", "Hello.");
    await oc.command("/forerun");
    await oc.terminal.waitFor("no suggestion: forerun does not know this provider's format");
    expect(oc.requests).toHaveLength(1);
  });

  test.skipIf(lacks("perl"))("keeps its formatter, and other plugins keep their say", async () => {
    const server = `export default { id: "other", async setup({ permission, shell }) {
      await permission.hook("evaluate", (it) => { if (it.resources.includes("touch no")) it.effect = "deny"; });
      await shell.hook("create.before", (it) => { it.shell = "/bin/sh"; it.env.OTHER = "set"; });
    } };`;
    const formatter = { upper: { command: ["perl", "-pi", "-e", "$_ = uc", "$FILE"], extensions: [".txt"] } };
    const oc = await start({
      home: plugin("other", { server }),
      config: { formatter, plugins: ["./other"] },
    });
    await oc.fresh(story(EDIT, "Fixed."));
    await oc.say("hi", "Hello.");
    expect(await oc.settled("fix it")).toContain("OpenCode's formatter runs after each edit");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect(oc.read("a.txt")).toBe("ONE FIX\n");
    if (!inject("sandbox")) return;

    await oc.fresh(story(shell("echo $0 $OTHER >>made"), shell("touch no"), "Over."));
    await oc.say("hi", "Hello.");
    expect(await oc.settled("fix it")).toMatch(/^3 steps ready.*would refuse/);
    expect(existsSync(join(oc.project, "made"))).toBe(false);
    oc.terminal.press("tab");
    await oc.ended("Over.");
    expect([oc.read("made"), existsSync(join(oc.project, "no"))]).toEqual(["/bin/sh set\n", false]);
  });

  test.skipIf(!inject("sandbox"))(
    "is served in Anthropic's, OpenAI's responses and Gemini's formats",
    async () => {
      const packages = { anthropic: "anthropic", "openai-responses": "openai/responses", gemini: "google" };
      const steps: WireReply[] = [
        { reasoning: "Look first.", calls: [{ name: "read", args: { path: "a.txt" } }, ...EDIT.calls] },
        { text: "Testing.", ...shell("grep fix a.txt; exit 1") },
        { text: "Fixed." },
      ];
      const wires = await Promise.all(
        Object.keys(packages).map((format) =>
          startWire(format as WireFormat, ({ prompt, step, isSuggestion }) =>
            isSuggestion
              ? prompt === "hi"
                ? "0.9 fix it"
                : ""
              : prompt === "hi"
                ? "Hello."
                : (steps[step] ?? "?"),
          ),
        ),
      );
      const names = Object.keys(packages);
      const providers = Object.entries(packages).map(([format, name], at) => [
        `via-${format}`,
        {
          package: `@opencode/ai/providers/${name}`,
          settings: { baseURL: wires[at]?.url, apiKey: "none" },
          models: { [`scripted-${format}`]: {} },
        },
      ]);
      const oc = await start({
        config: { providers: Object.fromEntries(providers), model: "via-anthropic/scripted-anthropic" },
      });
      for (const [at, format] of names.entries()) {
        await oc.fresh(() => "");
        if (at > 0) await oc.choose(`scripted-${format}`);
        await oc.say("hi", "Hello.");
        expect(await oc.settled("fix it"), format).toMatch(/^ready/);
        oc.terminal.press("tab");
        await oc.ended("Fixed.");
        const asked = wires[at]?.requests.filter((it) => it.prompt === "fix it" && !it.isSuggestion);
        expect([oc.read("a.txt"), asked?.map(({ step }) => step)], format).toEqual(["one fix\n", [0, 1, 2]]);
      }
    },
  );
});
