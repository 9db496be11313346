import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import type { Reply } from "../src/cli/demo/scripted-model.ts";
import { call, type OpenCode, SETTINGS, shareOpenCode, shell, startOpenCode } from "./support/opencode.ts";
import { lacks } from "./support/programs.ts";
import { scriptTurns, type Turn } from "./support/turns.ts";

const FILES = { "a.txt": "one bug\n", "notes/private.md": "sesame-private", "vault.txt": "sesame-vault" };
const EDIT = call("edit", { path: "a.txt", oldString: "bug", newString: "fix" });
const PERMISSIONS = [
  { action: "read", resource: "notes/*", effect: "ask" },
  { action: "read", resource: "vault.txt", effect: "deny" },
  { action: "edit", resource: "asked/*", effect: "ask" },
  { action: "shell", resource: "touch *", effect: "ask" },
  { action: "shell", resource: "wc *", effect: "ask" },
  { action: "shell", resource: "sh asked*", effect: "ask" },
  { action: "shell", resource: "mkdir *", effect: "deny" },
  { action: "webfetch", resource: "*/asked", effect: "ask" },
  { action: "external_directory", resource: "*/out/*", effect: "ask" },
];
const WAIT_FOR_GO = "until test -e go; do sleep 0.1; done";
/** OpenCode takes a summary only with its headings. */
const SUMMARY = "## Objective\nSummed up.";
const story = (steps: Turn["steps"], next = "fix it", more: Record<string, Turn> = {}) =>
  scriptTurns({ hi: { steps: ["Hello."], next }, "fix it": { steps }, ...more });

/** Parents come before their children. */
function descendantsOf(root: number): { pid: number; line: string }[] {
  const rows = execFileSync("ps", ["-eww", "-o", "pid=,ppid=,args="], { encoding: "utf8" })
    .trim()
    .split("\n");
  const all = rows.map((line) => {
    const [pid, parent] = line.trim().split(/\s+/).map(Number);
    return { pid, parent, line };
  });
  const below = (id: number) =>
    all.filter(({ parent }) => parent === id).flatMap((it) => [it, ...below(it.pid)]);
  return below(root);
}

async function startSite() {
  const paths: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    paths.push(url);
    response.writeHead(200, { "content-type": "text/plain" }).end("A page.");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { paths, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

describe.skipIf(!inject("opencode"))("forerun in OpenCode", () => {
  const settings = { ...SETTINGS, safeTools: ["webfetch", "subagent"] };
  let oc: OpenCode;
  shareOpenCode({ settings, files: FILES, config: { permissions: PERMISSIONS } }, (shared) => {
    oc = shared;
  });

  async function suggesting(...given: Parameters<typeof story>) {
    await oc.fresh(story(...given));
    await oc.say("hi", "Hello.");
    return oc.settled("fix it");
  }
  const stepsAsked = () => oc.requestsFor("fix it").map(({ step }) => step);
  const sent = () => oc.requests.map(({ raw }) => raw).join() + oc.terminal.screen();

  test("the suggestion can be previewed, cycled, hidden, typed and accepted", async () => {
    const { terminal } = oc;
    expect(await suggesting([EDIT, "Fixed."], "fix it\n0.5 run the tests")).toMatch(/^ready · 1 file \+1 −1/);
    expect(terminal.isDim("fix it")).toBe(true);
    terminal.press("left");
    await terminal.waitFor(/Preview of what Tab will do.*-one bug\s+\+one fix/s);
    terminal.press("escape");
    await terminal.waitForGone("Preview of");
    terminal.press("down");
    await oc.suggested("run the tests");
    terminal.type("z");
    await terminal.waitForGone("Tab accept");
    terminal.press("backspace");
    terminal.type("fi");
    await terminal.waitFor("Tab complete");
    await oc.suggested("fix it");
    terminal.press("right");
    await terminal.waitUntil(() => !terminal.isDim("fix it"), "the box to be filled");
    expect(oc.read("a.txt")).toBe("one bug\n");
    terminal.press("enter");
    await oc.ended("Fixed.");
    await terminal.waitFor(/1 \+ one fix/);
    expect([oc.read("a.txt"), stepsAsked()]).toEqual(["one fix\n", [0, 1]]);
    await oc.command("/forerun");
    await terminal.waitFor(/Offers +1, of which 1 accepted/);
    await oc.command("/forerun log");
    await terminal.waitFor(/What forerun did.*fix it/s);
  });

  test("other words for the guess send the guess, and say so first", async () => {
    await suggesting([EDIT, "Fixed."]);
    oc.terminal.type("Please fix it.");
    await oc.terminal.waitFor(/Enter sends "fix it".*Please fix it\./s);
    oc.terminal.press("enter");
    await oc.ended("Fixed.");
    expect([stepsAsked(), sent().includes("Please")]).toEqual([[0, 1], false]);
  });

  test("Tab takes a guess and then sends what was added, and Enter on its first word offers it", async () => {
    const { terminal } = oc;
    const more = { "push it": { steps: ["Pushed."], next: "tag it" }, "tag it": { steps: ["Tagged."] } };
    await suggesting([EDIT, "Fixed."], "fix it", more);
    terminal.type("fix it and push it");
    await terminal.waitFor('Tab takes "fix it", then sends "push it"');
    terminal.press("tab");
    await oc.settled("tag it");
    terminal.type("tag");
    await terminal.waitFor("Tab complete");
    terminal.press("enter");
    await terminal.waitFor('Tab takes "tag it" · Enter sends your words');
    terminal.press("tab");
    await oc.ended("Tagged.");
    expect([stepsAsked(), oc.requestsFor("push it").length, oc.requestsFor("tag it").length]).toEqual([
      [0, 1],
      1,
      1,
    ]);
  });

  test("in a narrow terminal the whole suggestion shows, and the preview is paged", async () => {
    const { terminal } = oc;
    const long = "rename the remaining configuration options consistently";
    await oc.fresh(story([], long, { [long]: { steps: [`${"word ".repeat(150)}finis`] } }));
    await oc.say("hi", "Hello.");
    await oc.settled(long);
    terminal.resize(50, 26);
    onTestFinished(() => terminal.resize(110, 60));
    await terminal.waitFor(/^ +rename the remaining configuration\s+options\s+consistently +Tab/m);
    terminal.press("left");
    await terminal.waitFor(/Preview of what Tab will do · page 1\/[2-3]/);
    expect(terminal.screen()).not.toContain("finis");
    terminal.press("left");
    await terminal.waitFor("page 2/");
  });

  test("OpenCode's undo takes back a served turn, and its suggestion with it", async () => {
    await suggesting([EDIT, "Fixed."], "fix it", {
      "fix it": { steps: [EDIT, "Fixed."], next: "commit this" },
    });
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    await oc.suggested("commit this");
    await oc.command("/undo");
    // git removes the file for a moment as it restores it.
    const restored = () => existsSync(join(oc.project, "a.txt")) && oc.read("a.txt") === "one bug\n";
    await oc.terminal.waitUntil(() => restored() && oc.box().includes("fix it"), "the undo");
    oc.terminal.press("ctrl+u");
    await oc.command("/forerun");
    await oc.terminal.waitFor(/Offers +2, of which 1 accepted/);
    expect(oc.box()).not.toContain("commit this");
  });

  test.skipIf(!inject("sandbox"))(
    "/forerun undo asks, and then takes back an edit and a commit",
    async () => {
      const { terminal } = oc;
      await suggesting([EDIT, shell("git commit -qam Fix"), "Fixed."]);
      const head = () => oc.git("rev-parse", "HEAD");
      const before = head();
      terminal.press("tab");
      await oc.ended("Fixed.");
      await oc.command("/forerun undo");
      await terminal.waitFor(/Undoing .* will:.*a\.txt/s);
      terminal.press("escape");
      await terminal.waitForGone("Undoing");
      await oc.command("/forerun undo");
      await terminal.waitFor("Undoing");
      expect(oc.read("a.txt")).toBe("one fix\n");
      expect(head()).not.toBe(before);
      terminal.press("tab");
      await terminal.waitFor("Undid");
      expect([oc.read("a.txt"), head()]).toEqual(["one bug\n", before]);
    },
  );

  test("/forerun undo takes back an edit that the user said yes to", async () => {
    const write = call("write", { path: "asked/b.txt", content: "new\n" });
    await oc.fresh(scriptTurns({ go: { steps: [write, "Over."] } }), { "asked/b.txt": "old\n" });
    await oc.submit("go");
    await oc.terminal.waitFor(/If you say yes.*Permission required/s);
    await oc.approve();
    await oc.ended("Over.");
    expect(oc.read("asked/b.txt")).toBe("new\n");
    await oc.command("/forerun undo");
    await oc.terminal.answer("Undoing", "tab");
    await oc.terminal.waitFor("Undid");
    expect(oc.read("asked/b.txt")).toBe("old\n");
  });

  test("one Tab is enough for work that has gone stale and is harmless", async () => {
    await suggesting([EDIT, "Fixed."]);
    writeFileSync(join(oc.project, "a.txt"), "two bugs\n");
    oc.git("commit", "--all", "--message", "Find another");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect(oc.read("a.txt")).toBe("two fixs\n");
  });

  test("two conversations keep their own work", async () => {
    const other = { steps: [call("write", { path: "b.txt", content: "b\n" }), "Written."] };
    await suggesting([EDIT, "Fixed."], "fix it", { write: other });
    await oc.command("/new");
    await oc.terminal.waitFor("Ask anything");
    await oc.say("write", "Written.");
    expect(oc.box()).not.toContain("fix it");
    await oc.command("/sessions");
    await oc.terminal.answer(/Sessions.*● New session - .*New session - /s, "down");
    oc.terminal.press("enter");
    await oc.suggested("fix it");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect([oc.read("a.txt"), stepsAsked()]).toEqual(["one fix\n", [0, 1]]);
  });

  test("a sub-agent starts only after Tab, and nothing is guessed for it", async () => {
    const subagent = call("subagent", { agent: "general", description: "Look", prompt: "look around" });
    expect(await suggesting([subagent, "Fixed."])).toContain("a sub-agent starts work of its own");
    expect(sent().match(/look around/)).toBeNull();
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect(
      oc.requests.filter(({ prompt }) => prompt.includes("look around")).map((it) => it.isSuggestion),
    ).toEqual([false]);
  });

  const CHANGES = {
    "/compact": () => oc.command("/compact"),
    "a command of the user's": async () => {
      oc.terminal.type("!");
      await oc.terminal.waitFor("Shell");
      await oc.command("echo at-$((6*7))");
    },
  };
  test.each([
    ["/compact", "Summed up"],
    ["a command of the user's", "at-42"],
  ] as const)("after %s the suggestion stays, and runs live", async (change, words) => {
    const turns = story([EDIT, "Fixed."]);
    await oc.fresh((request) => (/^(hi|fix it)$/.test(request.prompt) ? turns(request) : SUMMARY));
    await oc.say("hi", "Hello.");
    await oc.settled("fix it");
    await CHANGES[change]();
    await oc.terminal.waitFor("not run ahead · ");
    await oc.ended(words);
    await oc.suggested("fix it");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect(oc.requestsFor("fix it").map(({ raw }) => raw.includes(words))).toEqual([
      false,
      false,
      true,
      true,
    ]);
    expect(oc.read("a.txt")).toBe("one fix\n");
  });

  test("with another model the work is dropped at once", async () => {
    await suggesting([EDIT, "Fixed."]);
    await oc.choose("scripted-fast");
    await oc.terminal.waitFor("not run ahead · the model changed");
    await oc.choose("scripted-model");
    await oc.suggested("fix it");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    expect(stepsAsked()).toEqual([0, 1, 0, 1]);
  });

  test("a turn is served where OpenCode fits the output limit to each request", async () => {
    await oc.fresh(story([EDIT, "Fixed."]));
    await oc.choose("scripted-small");
    await oc.say("hi", "Hello.");
    await oc.settled("fix it");
    oc.terminal.press("tab");
    await oc.ended("Fixed.");
    await oc.history();
    const limits = ["hi", "and so?"].map((prompt) => JSON.parse(oc.requestsFor(prompt)[0].raw));
    const [first, later] = limits.map((body) => body.max_tokens ?? body.max_completion_tokens);
    expect(later).not.toBe(first);
    expect(stepsAsked()).toEqual([0, 1]);
    await oc.choose("scripted-model");
  });

  test("a tool in safeTools runs ahead, but only where the rules allow it", async () => {
    const fetch = (path: string) => call("webfetch", { url: `${site.url}/${path}`, format: "text" });
    const site = await startSite();
    expect(await suggesting([fetch("open"), fetch("asked"), "Over."])).toMatch(
      /^3 steps ready.*webfetch.*needs permission/,
    );
    expect([site.paths, oc.terminal.shows("Permission required")]).toEqual([["/open"], false]);
    oc.terminal.press("tab");
    await oc.approve();
    await oc.ended("Over.");
    expect([site.paths, stepsAsked()]).toEqual([
      ["/open", "/open", "/asked"],
      [0, 1, 2],
    ]);
  });

  test("a denied call stops the work, and is refused by OpenCode after Tab", async () => {
    expect(await suggesting([shell("echo hi && mkdir made"), "Over."])).toContain("OpenCode would refuse");
    oc.terminal.press("tab");
    await oc.ended("Over.");
    expect(oc.requestsFor("fix it").at(-1)?.toolResults.join()).toContain("Permission denied");
    expect(oc.tree()).not.toHaveProperty("made");
  });

  test.each([
    ["read", call("read", { path: "notes/private.md" })],
    ["grep", call("grep", { pattern: "sesame" })],
    ["a command", shell("cat vault.txt notes/*")],
  ])("what the rules deny or ask to read does not reach the model early by %s", async (_, step) => {
    expect(await suggesting([step, "Over."])).not.toMatch(/^ready/);
    oc.terminal.press("left");
    await oc.terminal.waitFor("Preview of");
    expect(sent()).not.toMatch(/sesame-(private|vault)/);
    oc.terminal.press("escape");
    await oc.terminal.waitForGone("Preview of");
  });

  test.skipIf(!inject("sandbox"))(
    "it runs past two questions, shows their effect, and applies each at its yes",
    async () => {
      const steps = [
        shell("touch made; echo at-$((6*7))"),
        call("write", { path: "asked/b.txt", content: "b\n" }),
        "Over.",
      ];
      await oc.fresh(scriptTurns({ go: { steps } }));
      await oc.submit("go");
      await oc.terminal.waitFor(/If you say yes: .*changes 1 file.*at-42.*Permission required/s);
      expect(oc.tree()).not.toHaveProperty("made");
      await oc.approve();
      await oc.terminal.waitFor(/If you say yes: .*Permission required.*asked\/b.txt/s);
      expect(Object.keys(oc.tree()).filter((name) => /^(made|asked)/.test(name))).toEqual(["made"]);
      await oc.approve();
      await oc.ended("Over.");
      expect([oc.read("asked/b.txt"), oc.requestsFor("go").map(({ step }) => step)]).toEqual([
        "b\n",
        [0, 1, 2],
      ]);
    },
  );

  test.skipIf(!inject("sandbox")).each(["one after the other", "together"])(
    "no frame shows a call's effect above the next question, when they come %s",
    async (how) => {
      const calls = [shell("wc -l a.txt"), shell("sh asked.sh")];
      const steps = how === "together" ? [{ calls: calls.flatMap((each) => each.calls) }] : calls;
      await oc.fresh(scriptTurns({ go: { steps: [...steps, "Over."] } }), { "asked.sh": WAIT_FOR_GO });
      const { terminal } = oc;
      const frames: string[] = [];
      const record = () => frames.push(terminal.screen());
      terminal.on("draw", record);
      onTestFinished(() => void terminal.off("draw", record));
      await oc.submit("go");
      const counting = /If you say yes: wc.*Permission required.*wc -l/s;
      const trying = /Trying sh asked.sh.*Permission required.*sh asked.sh/s;
      // OpenCode asks about the calls of one answer in either order.
      await terminal.waitUntil(() => terminal.shows(counting) || terminal.shows(trying), "the first effect");
      const next = terminal.shows(counting) ? trying : /Permission required.*wc -l/s;
      await oc.approve();
      await terminal.waitFor(next);
      const misplaced =
        /If you say yes.*Permission required.*sh asked.sh|Trying sh.*Permission required.*wc -l/s;
      expect(frames.filter((each) => misplaced.test(each))).toEqual([]);
      writeFileSync(join(oc.project, "go"), "");
      await oc.approve();
      await oc.ended("Over.");
    },
  );

  test.each([
    ["a read", call("read", { path: "notes/private.md" }), /Not run ahead: only commands and edits/],
    ["a file outside the project", call("write", { path: "../out/b.txt", content: "b" }), /Not run ahead: /],
    [
      "a command beside a call that fails",
      { calls: [...call("read", { path: "gone" }).calls, ...shell("wc -l a.txt").calls] },
      /If you say yes: wc/,
    ],
  ])("the question about %s has its effect, or why it has none", async (_, step, words) => {
    await oc.fresh(scriptTurns({ go: { steps: [step, "Over."] } }));
    await oc.submit("go");
    await oc.terminal.waitFor(new RegExp(`${words.source}.*Permission required`, "s"));
    await oc.refuse();
  });

  test("a question comes once, even if the work has gone stale by the yes", async () => {
    await oc.fresh(
      scriptTurns({
        go: { steps: [shell("touch made; cat a.txt"), ({ toolResults }) => `Saw ${toolResults[0]}`] },
      }),
    );
    await oc.submit("go");
    await oc.terminal.waitFor(/(If you say yes|Not run ahead).*Permission required/s);
    writeFileSync(join(oc.project, "a.txt"), "changed");
    await oc.approve();
    await oc.ended("Saw changed");
  });

  test("a no, and an interrupt, leave the conversation as OpenCode alone does", async () => {
    const turns: Record<string, Turn> = {
      write: { steps: [call("write", { path: "asked/b.txt", content: "b\n" }), "Written."] },
      touch: { steps: [shell("touch made"), "Touched."] },
      wait: { steps: [shell("echo begun-$((6*7)); sleep 60"), "Waited."] },
    };
    const play = async (it: OpenCode) => {
      await it.fresh(scriptTurns(turns));
      for (const prompt of ["write", "touch"]) {
        await it.submit(prompt);
        await it.terminal.waitFor(
          it === oc ? /(If you say yes|Not run ahead).*Permission required/s : "Permission required",
        );
        await it.refuse();
      }
      await it.submit("wait");
      await it.terminal.waitFor("begun-42");
      it.terminal.press("escape");
      await it.terminal.waitFor("again to interrupt");
      it.terminal.press("escape");
      await it.terminal.waitForGone(/esc (again to )?interrupt/);
      return { history: await it.history(), tree: it.tree() };
    };
    const bare = await startOpenCode({ files: FILES, config: { permissions: PERMISSIONS } });
    try {
      expect(await play(oc)).toEqual(await play(bare));
    } finally {
      await bare.close();
    }
  }, 120_000);

  test("a fork that fails while it is joined costs the turn nothing", async () => {
    const cut = Promise.withResolvers<void>();
    let asked = 0;
    const flaky = (): Reply => (asked++ === 0 ? { gate: cut.promise, status: 500 } : { text: "Fixed." });
    await oc.fresh(story([EDIT, flaky]));
    await oc.say("hi", "Hello.");
    await oc.suggested("fix it");
    await oc.terminal.waitUntil(() => asked > 0, "the second model call");
    oc.terminal.press("tab");
    await oc.terminal.waitUntil(() => oc.read("a.txt") === "one fix\n", "the edit");
    cut.resolve();
    await oc.ended("Fixed.");
    expect(stepsAsked()).toEqual([0, 1, 1]);
  });

  test.skipIf(!inject("sandbox") || lacks("ps"))(
    "a command whose sandbox is killed while it is joined runs live",
    async () => {
      // The second part starts only when the command has run long enough to be worth joining.
      const files = { "slow.sh": "echo once >>made; sleep 2; sh wait.sh", "wait.sh": WAIT_FOR_GO };
      await oc.fresh(story([shell("sh slow.sh"), "Fixed."]), files);
      await oc.say("hi", "Hello.");
      await oc.suggested("fix it");
      const running = (name: string) =>
        descendantsOf(oc.terminal.pid).find(({ line }) => line.includes(name));
      await oc.terminal.waitUntil(() => running("wait.sh"), "the command to get under way");
      oc.terminal.press("tab");
      await oc.terminal.waitFor("which began ahead");
      expect(oc.tree()).not.toHaveProperty("made");
      process.kill(Number(running("slow.sh")?.pid), "SIGKILL");
      await oc.terminal.waitUntil(() => "made" in oc.tree(), "the command to start live");
      writeFileSync(join(oc.project, "go"), "");
      await oc.ended("Fixed.");
      expect(oc.read("made")).toBe("once\n");
    },
  );
});
