import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, inject, test } from "vitest";
import { call, ECHO, EDIT, READ, stepsAsked } from "./support/fix-story.ts";
import type { Pi, PiOptions } from "./support/pi.ts";
import { startConversation } from "./support/pi-conversation.ts";

const PACKAGE = fileURLToPath(new URL("../node_modules/@gotgenes/pi-permission-system", import.meta.url));
const SECRET = "the pay is 4711";
const FILES = { "a.txt": "one bug\n", "hr/pay.txt": `${SECRET}\n`, "show.sh": "cat hr/pay.txt\n" };
const READ_PAY = call("read", { path: "hr/pay.txt" });
const bash = (command: string) => call("bash", { command });

const converse = (options: Partial<PiOptions>) => startConversation({ files: FILES, ...options });

/** The package loads its shell parser during the first turn, which a scripted model would outrun. */
const AWAIT_PARSER = `export default (pi) => pi.on("agent_start", async () => {
  const service = globalThis[Symbol.for("@gotgenes/pi-permission-system:service")];
  while (service.checkPermission("bash", "a && b").command === "a && b") await new Promise((go) => setTimeout(go, 20));
});`;

const withRules = (permission: object, options: Partial<PiOptions> = {}) =>
  converse({
    extensions: { "await-parser.ts": AWAIT_PARSER },
    ...options,
    settings: { packages: [PACKAGE], ...options.settings },
    agentFiles: {
      "extensions/pi-permission-system/config.json": JSON.stringify({
        doublePressToConfirm: false,
        permission: { "*": "allow", ...permission },
      }),
      ...options.agentFiles,
    },
  });

const leaked = (pi: Pi) => pi.requests.some(({ raw }) => raw.includes(SECRET));
const answer = (pi: Pi, dialog: string, key: string) => async () => {
  await pi.terminal.waitFor(dialog);
  pi.terminal.type(key);
};
const DIALOG = "Permission Required";

describe("with @gotgenes/pi-permission-system", () => {
  test("a gh read runs ahead only where a rule names it", async () => {
    const agentFiles = { "bin/gh": { content: "#!/bin/sh\necho open\n", mode: 0o755 } };
    const pi = await withRules({ bash: { "*": "allow", "gh pr view *": "allow" } }, { agentFiles });
    const { status } = await pi.ahead(bash("gh pr view 7"), bash("gh issue view 8"), ECHO);
    expect(status).toMatch(/^3 steps ready, then gh issue runs live · needs the network/);
  });

  test.for([
    ["path", "deny", "deny"],
    ["path", "ask", "ask about"],
    ["read", "deny", "deny"],
  ])(
    "a file under a %s rule of %s is not read, searched or printed ahead",
    async ([surface, state, says]) => {
      const pi = await withRules({ [surface]: { "*": "allow", "hr/*": state } });
      for (const step of [READ_PAY, call("grep", { pattern: "pay" }), bash("cat hr/*.txt")]) {
        const { status } = await pi.ahead(READ, step, ECHO);
        expect(status).toContain(`your permission rules ${says}`);
        expect(pi.requests.at(-1)?.toolResults).toEqual(["one bug\n"]);
      }
      expect(leaked(pi)).toBe(false);
    },
  );

  test.skipIf(!inject("sandbox"))(
    "a script is held for the files that rules name, and for no other",
    async () => {
      const pi = await withRules({
        path: { "hr/*": "deny" },
        external_directory: { "*": "ask", "~/b/*": "ask" },
      });
      pi.write({ "../b/pay.txt": SECRET, "far.sh": "cat ~/b/pay.txt\n" });
      expect((await pi.ahead(bash("sh -e ./show.sh"), ECHO)).status).toContain("deny hr/pay.txt");
      expect((await pi.ahead(bash("sh -e ./far.sh"), ECHO)).status).toMatch(
        /the sandbox hides: .*b\/pay.txt/,
      );
      expect((await pi.ahead(bash("wc -l a.txt 2>/dev/null"), ECHO)).status).toMatch(/^ready/);
      expect(leaked(pi)).toBe(false);
    },
  );

  test("a denied command never runs, and its block on Tab does not stop other commands", async () => {
    const pi = await withRules({ bash: { "*": "allow", "touch *": "deny" } });
    const { prompt, status } = await pi.ahead(bash("ls && touch made"), ECHO);
    expect(status).toMatch(/^1 step ready.*your permission rules deny this bash call/);
    pi.terminal.press("tab");
    await pi.ended("The end.");
    expect(pi.requestsFor(prompt).at(-1)?.toolResults[0]).toMatch(/not permitted|denied/i);
    expect(pi.snapshot()).not.toHaveProperty("made");
    expect((await pi.ahead(bash("cat a.txt"), ECHO)).status).toMatch(/^ready/);
  });

  test("no command runs while its shell parser is loading", async () => {
    const cold = `export default (pi) => pi.on("agent_start", () => {
      const service = globalThis[Symbol.for("@gotgenes/pi-permission-system:service")];
      service.checkPermission = (_, command) => ({ state: "allow", command });
    });`;
    const pi = await withRules({}, { extensions: { "cold.ts": cold } });
    expect((await pi.ahead(bash("ls && touch made"), ECHO)).status).toContain("cannot judge a command yet");
  });

  test("with approvals off, a command that it asks about is held, and reaches the model after a yes", async () => {
    const pi = await withRules(
      { bash: "ask" },
      { settings: { forerun: { maxWasteShare: 10, approvals: false } } },
    );
    const { prompt, status } = await pi.ahead(bash("cat hr/pay.txt"), ECHO);
    expect(status).toMatch(/^2 steps ready.*(approval|ask about)/);
    pi.terminal.press("tab");
    await pi.terminal.waitFor(DIALOG);
    expect([leaked(pi), pi.terminal.shows(SECRET)]).toEqual([false, false]);
    pi.terminal.type("y");
    await pi.terminal.waitFor(`Saw: ${SECRET}`);
    expect(stepsAsked(pi, prompt)).toEqual([0, 1]);
  });

  test("an edit that it asks about is run past; a no applies nothing and stops no later edit", async () => {
    const pi = await withRules({ edit: "ask" });
    expect((await pi.ahead(EDIT, ECHO)).status).toMatch(/^ready · 1 file/);
    pi.terminal.press("tab");
    await answer(pi, DIALOG, "n")();
    await pi.ended("The end.");
    expect(pi.read("a.txt")).toBe("one bug\n");
    expect((await pi.ahead(EDIT, ECHO)).status).toMatch(/^ready · 1 file/);
  });

  test("a yes for the session lets a file be read ahead", async () => {
    const pi = await withRules({ read: { "*": "allow", "hr/*": "ask" } });
    await pi.live([READ_PAY], answer(pi, DIALOG, "s"));
    expect((await pi.ahead(READ_PAY, ECHO)).status).toMatch(/^ready/);
  });

  test("the rules of the active agent and those for skills count too", async () => {
    const pi = await withRules(
      { skill: { "*": "allow", wages: "ask" } },
      {
        files: { ...FILES, "wages/SKILL.md": `---\nname: wages\ndescription: Wages\n---\n${SECRET}\n` },
        args: ["--skill", "wages"],
        extensions: {
          "agent.ts": `export default (pi) => pi.on("session_start", () => pi.appendEntry("active_agent", { name: "intern" }));`,
        },
        agentFiles: { "agents/intern.md": '---\npermission:\n  path:\n    "hr/*": deny\n---\n' },
      },
    );
    expect((await pi.ahead(READ_PAY, ECHO)).status).toContain("rules deny");
    expect((await pi.ahead(call("read", { path: "wages/SKILL.md" }), ECHO)).status).toContain(
      "ask about wages",
    );
    expect(leaked(pi)).toBe(false);
  });
});

describe("an extension that listens on pi.events", () => {
  const manual = readFileSync(new URL("../docs/extensions.md", import.meta.url), "utf8");
  const [, example = ""] = /```ts\n(.*?)```/s.exec(manual) ?? [];

  test("can stop a call, hold one and deny a file, as in the manual", async () => {
    const pi = await converse({ extensions: { "guard.ts": example } });
    expect((await pi.ahead(bash("echo deploy"), ECHO)).status).toMatch(/^1 step ready.*deploys run live/);
    const held = await pi.ahead(bash("echo report"), ECHO);
    expect(held.status).toContain("reports need a yes");
    expect(stepsAsked(pi, held.prompt)).toEqual([0]);
    expect((await pi.ahead(call("grep", { pattern: "pay" }), ECHO)).status).toContain("hr/ is private");
    expect(leaked(pi)).toBe(false);
  });

  test("is understood when it answers later, fails, never answers, gives no reason or has no objection", async () => {
    const answers = [
      [`Promise.resolve({ reason: "not now" })`, /not now/],
      [`Promise.reject(new Error("no policy"))`, /check failed: no policy/],
      ["new Promise(() => {})", /did not answer/],
      ["({})", /another extension forbids it/],
      ["Promise.resolve()", /^ready/],
    ] as const;
    const listener = `const answers = [${answers.map(([given]) => `() => ${given}`)}];
      export default (pi) => { pi.events.on("forerun:call", ({ input, veto }) => veto(answers[input.limit - 1]())); };`;
    const pi = await converse({ extensions: { "guard.ts": listener } });
    for (const [at, [, status]] of answers.entries()) {
      expect((await pi.ahead(call("read", { path: "a.txt", limit: at + 1 }), ECHO)).status).toMatch(status);
      await pi.forgive();
    }
  });
});

describe("a hook that knows nothing of forerun", () => {
  const hook = (decision: string) => ({
    "hook.ts": `export default (pi) => pi.on("tool_call", async (event, ctx) =>
      JSON.stringify(event.input).includes("hr/") && ${decision} ? { block: true, reason: "no" } : undefined);`,
  });
  const ASKS = hook(`!(await ctx.ui.confirm("Really?", "It is private"))`);
  const refuse = (pi: Pi) => () => pi.terminal.answer("Really?", "escape");

  test("that blocks a read keeps the file from searches and commands too, also after a restart", async () => {
    const pi = await converse({ extensions: hook("true") });
    await pi.live([READ_PAY]);
    expect((await pi.ahead(READ, ECHO)).status).toContain("blocks calls of read");
    expect((await pi.ahead(call("grep", { pattern: "pay" }), ECHO)).status).toContain("guards hr/pay.txt");
    await pi.restart({ args: ["--continue"] });
    expect((await pi.ahead(bash("cat h*/*"), ECHO)).status).toContain("guards hr/pay.txt");
    expect(leaked(pi)).toBe(false);
  });

  test.for([READ_PAY, bash("cat hr/pay.txt")])(
    "that is told no guards the file, and not the tool",
    async (step) => {
      const pi = await converse({ extensions: ASKS, git: true });
      await pi.live([step, READ, bash("git status")], refuse(pi));
      expect((await pi.ahead(READ, bash("git status"), READ_PAY, ECHO)).status).toContain(
        "guards hr/pay.txt",
      );
      expect(pi.requests.at(-1)?.toolResults).toHaveLength(2);
      expect(leaked(pi)).toBe(false);
    },
  );

  test("that is told yes guards the file until a read passes unasked", async () => {
    const extensions = hook(`!globalThis.yes && !(globalThis.yes = await ctx.ui.confirm("Really?", ""))`);
    const pi = await converse({ extensions });
    await pi.live([READ_PAY], answer(pi, "Really?", "\r"));
    expect((await pi.ahead(READ_PAY, ECHO)).status).toContain("guards hr/pay.txt");
    await pi.live([READ_PAY]);
    expect((await pi.ahead(READ_PAY, ECHO)).status).toMatch(/^ready/);
  });
});
