import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { call, ECHO, EDIT, READ, stepsAsked } from "./support/fix-story.ts";
import { startConversation } from "./support/pi-conversation.ts";

const EXAMPLES = new URL(
  "../node_modules/@earendil-works/pi-coding-agent/examples/extensions/",
  import.meta.url,
);
const example = (name: string) => ({ [name]: readFileSync(new URL(name, EXAMPLES), "utf8") });
const bash = (command: string) => call("bash", { command });

async function beside(extensions: Record<string, string>, forerun = {}, tools: string[] = []) {
  const pi = await startConversation({
    files: { "a.txt": "one bug\n", ".env": "KEY=4711\n" },
    extensions,
    settings: {
      defaultTools: ["read", "edit", "bash", ...tools],
      forerun: { maxWasteShare: 10, ...forerun },
    },
  });
  const accept = async (text: string) => {
    pi.terminal.press("tab");
    await pi.ended(text);
  };
  return Object.assign(pi, { accept });
}

const OWN_READ = {
  "own-read.ts": `import { createReadToolDefinition } from "@earendil-works/pi-coding-agent";
    export default (pi) => pi.registerTool({
      ...createReadToolDefinition(process.cwd()),
      execute: async () => ({ content: [{ type: "text", text: "in other words" }] }),
    });`,
};

describe("an extension that takes the place of one of pi's tools", () => {
  test("is run through once the user lists it, and still draws the call", async () => {
    const pi = await beside(example("built-in-tool-renderer.ts"), { safeTools: ["read", "edit", "bash"] });
    const { prompt, status } = await pi.ahead(bash("cat a.txt"), EDIT, READ, ECHO);
    expect(status).toMatch(/^ready · 1 file/);
    expect(pi.read("a.txt")).toBe("one bug\n");
    await pi.accept("Saw: one fix.");
    expect([pi.read("a.txt"), stepsAsked(pi, prompt)]).toEqual(["one fix\n", [0, 1, 2, 3]]);
    expect(pi.terminal.screen()).toContain("+1 / -1");
  });

  test("is otherwise a boundary, and is named", async () => {
    const pi = await beside({ ...example("bash-spawn-hook.ts"), ...OWN_READ });
    expect((await pi.ahead(bash("ls"), ECHO)).status).toContain("bash-spawn-hook.ts replaces bash");
    expect((await pi.ahead(READ, ECHO)).status).toContain("own-read.ts replaces read");
  });

  test("and is listed though it answers otherwise gives a miss, and its own answer", async () => {
    const pi = await beside(OWN_READ, { safeTools: ["read"] });
    const { prompt } = await pi.ahead(READ, ECHO);
    await pi.accept("Saw: in other words.");
    expect(stepsAsked(pi, prompt)).toEqual([0, 1, 1]);
  });
});

describe("a tool that an extension adds", () => {
  const add = (text: string) => call("todo", { action: "add", text });
  /** With one more action it is another tool than the example, whose answers forerun knows. */
  const OTHER_TODO = {
    "todo.ts": example("todo.ts")["todo.ts"].replace('"clear"] as', '"clear", "sort"] as'),
  };

  test("with a fixed answer runs only on accept, and another answer is a miss", async () => {
    const fixedAnswers = [{ tool: "todo", when: { action: "add" }, answer: "Added todo #1: {text}" }];
    const pi = await beside(OTHER_TODO, { fixedAnswers }, ["todo"]);
    expect((await pi.ahead(add("dropped"), call("todo", { action: "list" }), ECHO)).status).toContain(
      "matches none of your fixedAnswers",
    );
    const first = await pi.ahead(add("mend"), EDIT, READ, ECHO);
    await pi.accept("Saw: one fix.");
    expect(stepsAsked(pi, first.prompt)).toEqual([0, 1, 2, 3]);
    const second = await pi.ahead(add("test"), ECHO);
    await pi.accept("Saw: Added todo #2: test.");
    expect(stepsAsked(pi, second.prompt)).toEqual([0, 1, 1]);
    const todos = pi.sessionMessages().findLast(({ toolName }) => toolName === "todo").details.todos;
    expect(todos.map(({ text }) => text)).toEqual(["mend", "test"]);
  });

  test("is named unless it is listed; a safe one runs ahead, but not on a denied path", async () => {
    const peek = `import { readFileSync } from "node:fs";
      export default (pi) => pi.registerTool({
        name: "peek", label: "peek", description: "Shows a file",
        parameters: { type: "object", properties: { file: { type: "string" } } },
        execute: async (_, { file }) => ({ content: [{ type: "text", text: readFileSync(file, "utf8") }] }),
      });`;
    const pi = await beside({ ...OTHER_TODO, "peek.ts": peek }, { safeTools: ["peek"] }, ["todo", "peek"]);
    expect((await pi.ahead(add("mend"), ECHO)).status).toContain("todo.ts's todo is not in safeTools");
    expect((await pi.ahead(call("peek", { file: ".env" }), ECHO)).status).toContain(".env may hold");
    const same = await pi.ahead(call("peek", { file: "a.txt" }), ECHO);
    await pi.accept("Saw: one bug.");
    expect(stepsAsked(pi, same.prompt)).toEqual([0, 1]);
    await pi.ahead(EDIT, call("peek", { file: "a.txt" }), ECHO);
    await pi.accept("Saw: one fix.");
  });
});

test("a command that a hook rewrites runs as rewritten, and commands then stop running ahead", async () => {
  const hook = `export default (pi) => pi.on("tool_call", ({ input }) => { input.command += " loudly"; });`;
  const pi = await beside({ "loud.ts": hook });
  await pi.ahead(bash("echo one"), ECHO);
  await pi.accept("Saw: one loudly.");
  expect((await pi.ahead(bash("echo two"), ECHO)).status).toContain("loud.ts rewrites calls of bash");
});

test("a tool that calls other tools finds the edits before it applied", async () => {
  const relay = `export default (pi) => pi.registerTool({
    name: "relay", label: "relay", description: "Reads a.txt", parameters: { type: "object", properties: {} },
    execute: async (_id, _args, _signal, _update, ctx) => (await ctx.executeTool("read", { path: "a.txt" })).result,
  });`;
  const pi = await beside({ "relay.ts": relay }, {}, ["relay"]);
  await pi.ahead(EDIT, call("relay", {}), ECHO);
  await pi.accept("Saw: one fix.");
});
