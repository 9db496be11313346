import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, inject, test } from "vitest";
import { call, ECHO, EDIT, READ, stepsAsked } from "./support/fix-story.ts";
import { type Pi, scriptTurns, startPi } from "./support/pi.ts";

const installed = (path: string) => fileURLToPath(new URL(`../node_modules/${path}`, import.meta.url));
const example = (name: string) =>
  readFileSync(installed(`@earendil-works/pi-coding-agent/examples/extensions/${name}`), "utf8");
const bash = (command: string) => call("bash", { command });
const gate = (body: string) => ({
  "gate.ts": `export default (pi) => pi.on("tool_call", async (event, ctx) => { ${body} });`,
});
const asksAbout = (...tools: string[]) =>
  gate(`if (${JSON.stringify(tools)}.includes(event.toolName) && !(await ctx.ui.confirm("Allow " + event.toolName + "?", "")))
    return { block: true, reason: "The user said no." };`);

async function fixing(steps: unknown[], options = {}) {
  const files = { "a.txt": "one bug\n", "pay.txt": "the pay is 4711\n" };
  const pi = await startPi({
    files,
    columns: 120,
    rows: 50,
    script: scriptTurns({ fix: { steps } }),
    ...options,
  });
  pi.submit("fix");
  return pi;
}
const READY = "Ready after it: the rest of the turn";
const HELD = /only after a yes|held back/;
const leaked = (pi: Pi) => pi.requests.some(({ raw }) => raw.includes("4711"));

describe.skipIf(!inject("sandbox"))("a question about a command", () => {
  test("from pi's example gate shows what it destroys, and a yes brings the answer", async () => {
    const pi = await fixing([bash("rm -rf pay.txt; echo gone"), ECHO], {
      extensions: { "gate.ts": example("permission-gate.ts") },
    });
    await pi.terminal.waitFor(HELD);
    await pi.terminal.waitFor(
      /exits with 0 and changes 1 file\n.*destroys the untracked file pay.txt\n.*│ gone[\s\S]*"approvals": false[\s\S]*Dangerous command/,
    );
    expect([existsSync(join(pi.project, "pay.txt")), stepsAsked(pi, "fix")]).toEqual([true, [0]]);
    pi.terminal.press("enter");
    await pi.terminal.waitFor("Saw: gone");
    expect([existsSync(join(pi.project, "pay.txt")), stepsAsked(pi, "fix")]).toEqual([false, [0, 1]]);
    expect(pi.terminal.shows("If you say yes")).toBe(false);
  });

  test("from the permission package is run past, after an edit's, and each is still asked", async () => {
    const config = { doublePressToConfirm: false, permission: { "*": "allow", edit: "ask", bash: "ask" } };
    const pi = await fixing([READ, EDIT, bash("cat a.txt | tee log.txt"), ECHO], {
      settings: { packages: [installed("@gotgenes/pi-permission-system")] },
      agentFiles: { "extensions/pi-permission-system/config.json": JSON.stringify(config) },
      extensions: {
        "await-parser.ts": `export default (pi) => pi.on("agent_start", async () => {
          const service = globalThis[Symbol.for("@gotgenes/pi-permission-system:service")];
          while (service.checkPermission("bash", "a && b").command === "a && b") await new Promise((go) => setTimeout(go, 20));
        });`,
      },
    });
    await pi.terminal.waitFor("Ready after it: 2 steps");
    await pi.terminal.waitFor(/-one bug.*Permission Required/s);
    expect(pi.read("a.txt")).toBe("one bug\n");
    pi.terminal.type("y");
    await pi.terminal.waitFor(/exits with 0.*Permission Required/s);
    expect([pi.read("a.txt"), existsSync(join(pi.project, "log.txt"))]).toEqual([
      expect.not.stringContaining("bug"),
      false,
    ]);
    expect(pi.terminal.shows("private copy")).toBe(false);
    pi.terminal.type("y");
    await pi.terminal.waitFor("Saw:");
    expect([pi.read("log.txt"), stepsAsked(pi, "fix")]).toEqual([pi.read("a.txt"), [0, 1, 2, 3]]);
  });
});

test("a no leaves no trace, and the same file's next edit is run ahead", async () => {
  const pi = await fixing([EDIT, EDIT, ECHO], {
    extensions: asksAbout("edit"),
    settings: { forerun: { maxWasteShare: 10 } },
  });
  await pi.terminal.waitFor("Ready after it");
  const before = pi.snapshot();
  await pi.terminal.answer("Allow edit?", "escape");
  await pi.terminal.waitFor(/The user said no[\s\S]*Ready after it: the rest[\s\S]*Allow edit\?/);
  expect(pi.snapshot()).toEqual(before);
  const asked = pi.requests.length;
  pi.terminal.press("enter");
  await pi.terminal.waitFor("Saw:");
  expect(pi.requests.slice(asked).filter(({ isSuggestion }) => !isSuggestion)).toEqual([]);
});

test("a call that the user edits runs live, and the tool goes on running ahead", async () => {
  const write = (path: string) => call("write", { path, content: "the model's" });
  const extensions = gate(
    `await ctx.ui.confirm("Allow?", ""); if (event.input.path === "b.txt") event.input.content = "mine";`,
  );
  const pi = await fixing([write("b.txt"), write("c.txt"), ECHO], { extensions });
  await pi.terminal.waitFor(READY);
  await pi.terminal.answer("Allow?", "enter");
  await pi.terminal.waitFor("c.txt (added");
  expect(pi.read("b.txt")).toBe("mine");
});

test.for([
  ["asked about", [call("read", { path: "pay.txt" })], HELD],
  [
    "later, under a gate that no read has passed yet",
    [EDIT, call("read", { path: "pay.txt" })],
    "Ready after it: 2 steps",
  ],
] as const)("a read is not run past when it is %s", async ([, steps, stopped]) => {
  const pi = await fixing([...steps, ECHO], { extensions: asksAbout("edit", "read") });
  await pi.terminal.waitFor(stopped);
  expect([leaked(pi), pi.terminal.shows("4711")]).toEqual([false, false]);
});

test.for([
  ["a dialog that is not about a call", {}, "turn_end"],
  ["approvals turned off", { approvals: false }, "tool_call"],
  ["forerun turned off", { suggestions: false }, "tool_call"],
] as const)("nothing starts with %s", async ([, forerun, event]) => {
  const hook = `let asked; export default (pi) => pi.on("${event}", async (_, ctx) => void (asked ??= await ctx.ui.confirm("Allow?", "")));`;
  const pi = await fixing([EDIT, ECHO], { extensions: { "dialog.ts": hook }, settings: { forerun } });
  await pi.terminal.waitFor("Allow?");
  expect(pi.terminal.screen()).not.toMatch(/If you say yes|Trying|Not run ahead/);
  pi.terminal.press("enter");
  await pi.ended("Saw:");
  pi.submit("/forerun log");
  await pi.terminal.waitFor("What forerun did");
  expect(pi.terminal.screen()).not.toMatch(/Asked/);
});

test.skipIf(!inject("sandbox"))(
  "each of two commands' questions shows what is known of its own call",
  async () => {
    const both = { calls: [...bash("wc -l a.txt").calls, ...bash("sh slow.sh").calls] };
    const files = { "a.txt": "one\n", "slow.sh": "sleep 600\n" };
    const pi = await fixing([both, ECHO], { files, extensions: asksAbout("bash") });
    await pi.terminal.waitFor("If you say yes: wc");
    await pi.terminal.answer("Allow bash?", "enter");
    await pi.terminal.waitFor("Trying sh slow.sh");
    expect(pi.terminal.shows("If you say yes")).toBe(false);
  },
);

test.skipIf(!inject("sandbox"))(
  "an effect follows a file that is saved while its question is open",
  async () => {
    const pi = await fixing([bash("git clean -fd"), ECHO], { git: true, extensions: asksAbout("bash") });
    await pi.terminal.waitFor("If you say yes");
    expect(pi.terminal.shows("it destroys")).toBe(false);
    pi.write({ "notes/plan.txt": "mine\n" });
    await pi.terminal.waitFor(/it destroys.*notes/);
  },
);

test("a question about a tool that cannot run ahead says why", async () => {
  const extensions = { ...asksAbout("hello"), "hello.ts": example("hello.ts") };
  const pi = await fixing([call("hello", { name: "you" }), ECHO], { extensions });
  await pi.terminal.waitFor("Not run ahead: hello.ts's hello is not in safeTools");
});
