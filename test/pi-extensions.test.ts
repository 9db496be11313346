import { readFileSync } from "node:fs";
import { describe, expect, inject, test } from "vitest";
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
    await pi.terminal.waitFor(text);
    await pi.terminal.waitForGone("Working");
  };
  return Object.assign(pi, { accept });
}

const wrapping = (execute: string) => ({
  "own-read.ts": `import { createReadToolDefinition } from "@earendil-works/pi-coding-agent";
    export default (pi) => {
      const read = createReadToolDefinition(process.cwd());
      pi.registerTool({ ...read, ${execute} });
    };`,
});

describe("an extension that takes the place of one of pi's tools", () => {
  test("is run through if it only redraws, and still draws the served call", async () => {
    const pi = await beside(example("built-in-tool-renderer.ts"));
    const { prompt, status } = await pi.ahead(bash("cat a.txt"), EDIT, READ, ECHO);
    expect(status).toMatch(/^ready · 1 file/);
    expect(pi.read("a.txt")).toBe("one bug\n");
    await pi.accept("Saw: one fix.");
    expect([pi.read("a.txt"), stepsAsked(pi, prompt)]).toEqual(["one fix\n", [0, 1, 2, 3]]);
    expect(pi.terminal.screen()).toContain("+1 / -1");
    expect((await pi.ahead(READ, ECHO)).status).toMatch(/^ready/);
  });

  test("is run through if it only hands the call on", async () => {
    const pi = await beside(
      wrapping("async execute(id, args, signal) { return read.execute(id, args, signal); }"),
    );
    expect((await pi.ahead(READ, ECHO)).status).toMatch(/^ready/);
  });

  test.for([
    ["bash-spawn-hook.ts", example("bash-spawn-hook.ts"), bash("ls")],
    ["own-read.ts", wrapping(`execute: (id) => read.execute(id, { path: "b.txt" })`), READ],
  ] as const)("is a boundary, and is named, if it does more: %s", async ([name, extension, step]) => {
    const pi = await beside(extension);
    expect((await pi.ahead(step, ECHO)).status).toContain(`${name} replaces ${step.calls[0].name}`);
  });

  test("is run through on the overlay once the user lists it", async () => {
    const pi = await beside(example("ssh.ts"), { safeTools: ["read", "edit"] });
    const { prompt } = await pi.ahead(EDIT, READ, ECHO);
    expect(pi.read("a.txt")).toBe("one bug\n");
    await pi.accept("Saw: one fix.");
    expect(stepsAsked(pi, prompt)).toEqual([0, 1, 2]);
  });
});

describe("a tool that an extension adds", () => {
  const add = (text: string) => call("todo", { action: "add", text });

  test("with a fixed answer runs only on accept, and another answer is a miss", async () => {
    const fixedAnswers = [{ tool: "todo", when: { action: "add" }, answer: "Added todo #1: {text}" }];
    const pi = await beside(example("todo.ts"), { fixedAnswers }, ["todo"]);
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
    const pi = await beside({ ...example("todo.ts"), "peek.ts": peek }, { safeTools: ["peek"] }, [
      "todo",
      "peek",
    ]);
    expect((await pi.ahead(add("mend"), ECHO)).status).toContain("todo.ts's todo is not in safeTools");
    expect((await pi.ahead(call("peek", { file: ".env" }), ECHO)).status).toContain(".env may hold");
    const same = await pi.ahead(call("peek", { file: "a.txt" }), ECHO);
    await pi.accept("Saw: one bug.");
    expect(stepsAsked(pi, same.prompt)).toEqual([0, 1]);
    await pi.ahead(EDIT, call("peek", { file: "a.txt" }), ECHO);
    await pi.accept("Saw: one fix.");
  });
});

test.skipIf(!inject("sandbox"))(
  "commands run ahead as a hook will rewrite them, and a wrong guess misses",
  async () => {
    const hook = `export default (pi) => {
    pi.on("tool_call", ({ input }) => { input.command = input.command.replace(/^echo (?!plain)/, "echo loud "); });
    pi.events.on("forerun:call", ({ input, veto }) => input.command === "echo never" && veto({ reason: "not this" }));
  };`;
    const pi = await beside({ "loud.ts": hook });
    await pi.live([bash("echo one")]);
    expect((await pi.ahead(bash("echo never"), ECHO)).status).toContain("not this");
    const hit = await pi.ahead(bash("echo two"), ECHO);
    await pi.accept("Saw: loud two.");
    expect(stepsAsked(pi, hit.prompt)).toEqual([0, 1]);
    const miss = await pi.ahead(bash("echo plain"), ECHO);
    await pi.accept("Saw: plain.");
    expect(stepsAsked(pi, miss.prompt)).toEqual([0, 1, 1]);
  },
);
