import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tool } from "ai";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { projectOf } from "../src/hosts/ai-sdk/index.ts";
import { liveProject } from "../src/workspace/live-project.ts";
import { git, project } from "./support/overlay-project.ts";
import { agent, call, plainTools, story, until } from "./support/wire-agent.ts";

const write = (path: string, content = "new\n") => call("write_file", { path, content });
const read = (path: string) => call("read_file", { path });
const resultsIn = (parts) => parts.filter(({ type }) => type === "tool-result");

/** A turn that calls one tool, `probe`, which is declared pure unless the options say otherwise. */
function probing(definition: object, options = {}) {
  return agent({
    script: story({ calls: [call("probe")] }, "Done."),
    tools: () => ({ probe: tool({ inputSchema: z.object({}), ...definition }) }),
    speculate: { probe: { kind: "pure" } },
    ...options,
  });
}

test("a tool that is not opted in runs only after the accept, and the answer before it is kept", async () => {
  const execute = vi.fn(() => "ran");
  const { speculate, say, asked } = await probing({ execute }, { speculate: {} });
  expect(await speculate()).toMatchObject({ reason: "probe is not set to run ahead" });
  expect(execute).not.toHaveBeenCalled();
  await say("fix it");
  expect([execute.mock.calls.length, asked()]).toEqual([1, [0, 1]]);
});

test("undo puts back what an accepted turn wrote", async () => {
  const program = await agent({ script: story({ calls: [write("a.txt"), write("b.txt")] }, "Done.") });
  await program.speculate();
  await program.say("fix it");
  const { confirm } = await program.forerun.undo();
  expect(program.read("a.txt")).toBe("new\n");
  await confirm();
  expect([program.read("a.txt"), existsSync(program.at("b.txt"))]).toEqual(["old\n", false]);
});

test("onInput callbacks fire on accept and not before, and the tool runs once", async () => {
  const heard: string[] = [];
  const names = ["onInputStart", "onInputDelta", "onInputAvailable", "execute"];
  const { speculate, say } = await probing(
    Object.fromEntries(names.map((name) => [name, () => void heard.push(name)])),
  );
  await speculate();
  expect(heard.splice(0)).toEqual(["execute"]);
  await say("fix it");
  expect(heard).toEqual(names.slice(0, 3));
});

test("parallel calls retire in order, and those after a boundary run live", async () => {
  const calls = [write("a.txt", "1"), read("a.txt"), write("a.txt", "2"), read(".env"), write("b.txt")];
  const files = { "a.txt": "old", ".env": "KEY=1" };
  const program = await agent({ script: story({ calls }, "Done."), files });
  expect(await program.speculate()).toMatchObject({ call: { args: { path: ".env" } } });
  await program.say("fix it");
  expect(await program.eventOf("replayed")).toMatchObject({ retired: 4 });
  const { toolResults } = program.requests.find(({ step, prompt }) => step === 1 && prompt === "fix it");
  expect([toolResults[1], toolResults[3]]).toEqual(["1", "KEY=1"]);
  expect([program.read("a.txt"), program.read("b.txt"), program.asked()]).toEqual(["2", "new\n", [0, 1]]);
});

test.each([{}, { toolCallConcurrency: 1 }])("parallel calls are all served with %o", async (sdk) => {
  const script = story({ calls: [write("b.txt"), read("b.txt"), read("a.txt")] }, "Done.");
  const { speculate, say, asked } = await agent({ script, sdk });
  await speculate();
  const { steps } = await say("fix it");
  expect(steps[0].toolResults.map(({ output }) => output).slice(1)).toEqual(["new\n", "old\n"]);
  expect(asked()).toEqual([0, 1]);
});

test.each([new RangeError("too far"), "a string", { code: 7 }])(
  "a thrown %o is thrown again on accept",
  async (error) => {
    const execute = vi.fn(() => {
      throw error;
    });
    const { speculate, say, asked, parts } = await probing({ execute });
    expect(await speculate()).toEqual({ status: "completed" });
    await say("fix it");
    expect(parts.find(({ type }) => type === "tool-error").error).toBe(error);
    expect([execute.mock.calls.length, asked()]).toEqual([1, [0, 1]]);
  },
);

test("an error that names a copy on the overlay never reaches the model", async () => {
  const script = story({ calls: [write("a.txt")] }, { calls: [read("a.txt")] }, "Done.");
  const tools = (root) => ({
    read_file: {
      ...plainTools(root).read_file,
      execute: ({ path }) => Promise.reject(new Error(`bad ${path}`)),
    },
  });
  const { speculate, say, requests } = await agent({ script, tools });
  await speculate();
  await say("fix it");
  expect(requests.find(({ step }) => step === 2)?.toolResults[1]).toContain("Error: bad a.txt");
});

test("arguments that the schema refuses are left to the SDK", async () => {
  const script = story({ calls: [call("write_file", { path: "a.txt", content: 5 })] }, "Sorry.");
  const { speculate, say, asked, read } = await agent({ script });
  expect(await speculate()).toMatchObject({ reason: "the arguments of write_file are not valid" });
  expect([(await say("fix it")).text, asked(), read("a.txt")]).toEqual(["Sorry.", [0, 1], "old\n"]);
});

test("a tool that the request does not offer is not run", async () => {
  const execute = vi.fn();
  const { speculate } = await probing({ execute }, { sdk: { activeTools: ["read_file"] } });
  expect(await speculate()).toMatchObject({ reason: "probe is not active" });
  expect(execute).not.toHaveBeenCalled();
});

describe("toModelOutput", () => {
  const png = { type: "file", mediaType: "image/png", data: { type: "data", data: "iVBORw0KGgo=" } };

  test.each([
    { type: "text", value: "three" },
    { type: "content", value: [{ type: "text", text: "three" }, png] },
  ])("gives the model $type ahead, and the program still gets the output itself", async (forModel) => {
    const output = { count: 3, at: new Date(0) };
    const definition = { execute: () => output, toModelOutput: async () => forModel };
    const { speculate, say, asked, requests, parts } = await probing(definition, { format: "anthropic" });
    await speculate();
    await say("fix it");
    expect(resultsIn(parts)[0].output).toBe(output);
    expect([
      asked(),
      requests.find(({ step, prompt }) => step === 1 && prompt === "fix it")?.toolResults,
    ]).toEqual([[0, 1], ["three"]]);
  });

  test("is a boundary if the SDK would have to convert what it gives", async () => {
    const value = [{ type: "image-data", mediaType: "image/png", data: "iVBORw0KGgo=" }];
    const { speculate } = await probing({
      execute: () => 1,
      toModelOutput: () => ({ type: "content", value }),
    });
    expect((await speculate()).reason).toContain("the SDK converts");
  });
});

describe("a streaming tool", () => {
  async function* count() {
    yield "half";
    yield "all";
  }
  const seen = (parts) => resultsIn(parts).map(({ output, preliminary }) => [output, preliminary === true]);
  const STREAMED = [
    ["half", true],
    ["all", true],
    ["all", false],
  ];

  test.each([
    ["a generator, ahead", count, {}],
    ["a generator, live after a served answer", count, { speculate: {} }],
    ["a function that returns one, ahead", () => count(), {}],
  ])("yields each of its results: %s", async (_, execute, options) => {
    const { speculate, say, parts, asked } = await probing({ execute }, options);
    await speculate();
    await say("fix it");
    expect([seen(parts), asked()]).toEqual([STREAMED, [0, 1]]);
  });

  test("yields each of its results in a live turn", async () => {
    const { say, parts } = await probing({ execute: () => count() });
    await say("fix it");
    expect(seen(parts)).toEqual(STREAMED);
  });
});

describe("approval", () => {
  const script = story({ calls: [write("a.txt")] }, "Done.");
  const answer = ({ parts }, approved: boolean) => {
    const { approvalId } = parts.find(({ type }) => type === "tool-approval-request");
    return { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] };
  };

  test("a tool with needsApproval is a boundary, even if opted in", async () => {
    const needsApproval = vi.fn(() => true);
    const tools = (root) => ({ write_file: { ...plainTools(root).write_file, needsApproval } });
    const program = await agent({ script, tools });
    expect(await program.speculate()).toMatchObject({ reason: "write_file needs approval" });
    expect(needsApproval).not.toHaveBeenCalled();
    await program.say("fix it");
    expect(program.read("a.txt")).toBe("old\n");
    await program.say(answer(program, true));
    expect([program.read("a.txt"), program.asked()]).toEqual(["new\n", [0, 1]]);
  });

  test.each([
    [true, "new\n", [0, 1]],
    [false, "old\n", [0, 1, 1]],
  ])("a write under toolApproval waits for the answer: %s", async (approved, content, asked) => {
    const program = await agent({ script, sdk: { toolApproval: { write_file: "user-approval" } } });
    await program.speculate();
    await program.say("fix it");
    await program.endTurn();
    expect(program.read("a.txt")).toBe("old\n");
    await program.say(answer(program, approved));
    expect([program.read("a.txt"), program.asked()]).toEqual([content, asked]);
  });

  describe("with asking", () => {
    const READ = call("read_file", { path: "a.txt" });
    const asks = (root) => ({ write_file: { ...plainTools(root).write_file, needsApproval: true } });
    /** Opens the last question, and waits until the turn has been run ahead. */
    const ask = async (program) => {
      const { toolCall, approvalId } = program.parts.findLast(({ type }) => type === "tool-approval-request");
      const effect = await program.asking(toolCall.toolCallId, { approvalMode: "auto-edit" });
      await until(() => expect(program.events.some(({ type }) => type === "stopped")).toBe(true));
      const say = (approved) =>
        program.say({ role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] });
      return { effect: effect.map(({ text }) => text), say };
    };

    test.each([
      ["needsApproval", { tools: asks }],
      ["toolApproval", { sdk: { toolApproval: { write_file: "user-approval" } } }],
    ])("the turn is carried on past each %s, and a yes applies one call", async (_, options) => {
      const script = story({ calls: [write("a.txt"), READ] }, { calls: [write("b.txt")] }, "Done.");
      const program = await agent({ script, settings: { approvalMode: "default" }, ...options });
      await program.say("fix it");
      const first = await ask(program);
      expect([first.effect.includes("+new"), program.read("a.txt"), program.asked()]).toEqual([
        true,
        "old\n",
        [0, 1, 2],
      ]);
      await first.say(true);
      expect(program.read("a.txt")).toBe("new\n");
      expect(() => program.read("b.txt")).toThrow();
      await (await ask(program)).say(true);
      expect([program.read("b.txt"), program.asked()]).toEqual(["new\n", [0, 1, 2]]);
    });

    test("a sibling that needs no approval does not cost the asked call its work", async () => {
      const other = call("read_file", { path: "other.txt" });
      const script = story({ calls: [write("a.txt")] }, { calls: [write("b.txt"), other] }, "Done.");
      const program = await agent({ script, tools: asks, files: { "a.txt": "old\n", "other.txt": "other" } });
      await program.say("fix it");
      await (await ask(program)).say(true);
      const second = await ask(program);
      await second.say(true);
      expect([second.effect.includes("+new"), program.asked()]).toEqual([true, [0, 1, 2]]);
    });

    test("a read that waits for approval beside the asked call is held", async () => {
      const sdk = { toolApproval: { write_file: "user-approval", read_file: "user-approval" } };
      const program = await agent({ script: story({ calls: [write("b.txt"), READ] }, "Done."), sdk });
      await program.say("fix it");
      const { toolCall } = program.parts.find(({ type }) => type === "tool-approval-request");
      await program.asking(toolCall.toolCallId);
      expect([(await program.eventOf("stopped")).state.code, program.asked()]).toEqual(["held", [0]]);
    });

    test("a no applies nothing", async () => {
      const program = await agent({ script, tools: asks });
      await program.say("fix it");
      await (await ask(program)).say(false);
      expect([program.read("a.txt"), program.asked()]).toEqual(["old\n", [0, 1, 1]]);
      expect(program.events).toContainEqual(expect.objectContaining({ type: "answered", approved: false }));
    });

    test("an id that waits for no approval is refused", async () => {
      const { asking } = await agent({ script });
      await expect(asking("call_9")).rejects.toThrow("no tool call with the id call_9 waits for approval");
    });
  });

  test("an edit is a boundary in the default mode", async () => {
    const { speculate } = await agent({ script, settings: { approvalMode: undefined } });
    expect(await speculate()).toMatchObject({ reason: "write_file needs your approval" });
  });
});

describe("a tool's context", () => {
  const execute = (_, { context }) => context.user;
  const sdk = { toolsContext: { probe: { user: "live" } } };

  test.each([
    [{}, "boundary", [0, 1]],
    [{ context: { user: "live" } }, "completed", [0, 1]],
    [{ context: { user: "other" } }, "completed", [0, 1, 1]],
  ])("is the live call's whatever is declared: %j", async (declared, status, steps) => {
    const speculate = { probe: { kind: "pure", ...declared } };
    const program = await probing({ execute }, { sdk, speculate });
    expect(await program.speculate()).toMatchObject({ status });
    await program.say("fix it");
    expect([resultsIn(program.parts)[0].output, program.asked()]).toEqual(["live", steps]);
  });
});

describe("a tool that is running ahead", () => {
  async function running() {
    const signals: AbortSignal[] = [];
    const done = Promise.withResolvers<string>();
    const program = await probing({
      execute: (_, { abortSignal }) => signals.push(abortSignal) && done.promise,
    });
    await program.say("hello");
    await until(() => expect(signals).toHaveLength(1));
    return { ...program, signals, done };
  }

  test("is aborted by typing", async () => {
    const { forerun, signals } = await running();
    forerun.input.type("x");
    expect(signals[0].aborted).toBe(true);
  });

  test("is joined on accept", async () => {
    const { say, parts, signals, done } = await running();
    const turn = say("fix it");
    await until(() => expect(parts.map(({ type }) => type)).toContain("tool-call"));
    done.resolve("late");
    await turn;
    expect([resultsIn(parts)[0].output, signals.length]).toEqual(["late", 1]);
  });

  test("is aborted with the turn that joined it, and not started again", async () => {
    const { say, parts, signals } = await running();
    const stop = new AbortController();
    const turn = say("fix it", { abortSignal: stop.signal }).catch(() => {});
    await until(() => expect(parts.map(({ type }) => type)).toContain("tool-call"));
    stop.abort();
    await turn;
    await until(() => expect(signals.map(({ aborted }) => aborted)).toEqual([true]));
  });
});

describe("tools that take the project", () => {
  const tools = () => ({
    read_file: tool({
      inputSchema: z.object({ path: z.string() }),
      execute: async ({ path }, options) => String(await projectOf(options).view.read(path)),
    }),
    grep: tool({
      inputSchema: z.object({ pattern: z.string() }),
      execute: ({ pattern }, options) => projectOf(options).view.grep(pattern),
    }),
    bash: tool({
      inputSchema: z.object({ command: z.string() }),
      execute: async ({ command }, options) =>
        String((await projectOf(options).run({ script: command })).output),
    }),
  });
  const view = { files: "view" } as const;
  const speculate = { read_file: view, grep: view, bash: view };

  test("see the edits made ahead, and give what they give live", async () => {
    const script = story(
      { calls: [write("b.txt", "old too\n")] },
      { calls: [call("grep", { pattern: "old" })] },
      "Done.",
    );
    const outputs = [];
    for (const suggestions of [true, false]) {
      const program = await agent({ script, tools, speculate, settings: { suggestions } });
      await (suggestions ? program.speculate() : program.say("hello"));
      await program.say("fix it");
      expect(program.asked()).toEqual([0, 1, 2]);
      outputs.push(JSON.stringify(resultsIn(program.parts)[1].output).replaceAll(program.root, ""));
    }
    expect(outputs[0]).toMatch(/a\.txt.*b\.txt/);
    expect(outputs[0]).toBe(outputs[1]);
  });

  test.each([
    [true, []],
    [false, ["old\n"]],
  ])(
    "keep a command's output from the model until the accept if the program may ask: %s",
    async (asks, sent) => {
      const script = story({ calls: [call("bash", { command: "cat a.txt" })] }, "Done.");
      const program = await agent({ script, tools, speculate, mayAsk: () => asks });
      await program.speculate();
      const ahead = program.requests.filter(({ isSuggestion }) => !isSuggestion);
      expect(ahead.flatMap(({ toolResults }) => toolResults)).toEqual(sent);
      await program.say("fix it");
      expect([resultsIn(program.parts)[0].output, program.asked()]).toEqual(["old\n", [0, 1]]);
    },
  );

  test.skipIf(!inject("sandbox")).each([true, false])(
    "run a writing command once (sandbox: %s)",
    async (sandbox) => {
      const script = story({ calls: [call("bash", { command: "echo ran >> log; cat log" })] }, "Done.");
      const program = await agent({ script, tools, speculate, settings: { approvalMode: "yolo", sandbox } });
      expect((await program.speculate()).status).toBe(sandbox ? "completed" : "boundary");
      expect(existsSync(program.at("log"))).toBe(false);
      await program.say("fix it");
      expect([program.read("log"), resultsIn(program.parts)[0].output]).toEqual(["ran\n", "ran\n"]);
      expect(program.asked()).toEqual([0, 1]);
    },
  );

  test("read live from the cache that a discarded speculation warmed", async () => {
    const script = (request) =>
      request.prompt === "hello" || request.step > 0 ? story()(request) : { calls: [read("a.txt")] };
    const program = await agent({ script, tools, speculate });
    // The cache does not trust a file as young as the clock's tick.
    await until(async () => {
      await program.forerun.read("a.txt");
      expect(program.forerun.report().readHitRate).toBeGreaterThan(0);
    });
    program.forerun.configure({ readCache: false });
    program.forerun.configure({ readCache: true });
    await program.speculate();
    await program.say("something else");
    expect(program.forerun.report().lines.join("\n")).toMatch(/50% hit rate in 2 reads/);
  });

  test("have the files that a reply and a tool's output name fetched early", async () => {
    const script = ({ step }) => (step === 0 ? { calls: [read("a.txt")] } : "See c.txt.");
    const { say, forerun } = await agent({
      script,
      files: { "a.txt": "in b.txt" },
      settings: { suggestions: false },
    });
    const mention = vi.spyOn(forerun, "mention");
    await say("hello");
    expect(mention.mock.calls.flat()).toEqual(expect.arrayContaining(["in b.txt", "See c.txt."]));

    const structured = await probing({
      execute: () => ({ hits: [{ path: "d.txt" }], bytes: Buffer.alloc(99) }),
    });
    const heard = vi.spyOn(structured.forerun, "mention");
    await structured.say("fix it");
    expect(heard).toHaveBeenCalledWith("d.txt");
  });

  test("are told if they were not declared so", async () => {
    const { say, parts } = await agent({ script: story({ calls: [read("a.txt")] }, "Done."), tools });
    await say("fix it");
    expect(parts.find(({ type }) => type === "tool-error").error.message).toContain('files: "view"');
  });
});

describe("the live project", () => {
  const FILES = {
    ".gitignore": "dist\n",
    ".hidden.ts": "needle",
    "a.ts": "x\r\nNeedle\r\ny\r\n",
    "a/é b.ts": "needle",
    "a/z.md": "needle",
    "bin.dat": "needle\0",
    "dist/out.ts": "needle",
    link: "-> a.ts",
  };

  test.each([
    ["read", "link"],
    ["read", "missing"],
    ["read", "a"],
    ["stat", "link"],
    ["stat", "a"],
    ["stat", "a.ts/x"],
    ["list", "."],
    ["list", "a.ts"],
    ["glob", "*.ts"],
    ["glob", "a/**"],
    ["glob", "./*.ts"],
    ["glob", "!*.ts"],
    ["glob", "!a"],
    ["glob", "*", { path: "a" }],
    ["glob", "*", { path: "missing" }],
    ["grep", "needle"],
    ["grep", "needle", { ignoreCase: true, context: 1, glob: "*.ts" }],
    ["grep", "needle", { glob: "a/*.md" }],
    ["grep", "needle", { path: "bin.dat" }],
    ["grep", "needle", { path: "missing" }],
    ["grep", "("],
    ["write", "missing/x", "1"],
  ])("answers %s %j %j as the overlay does", async (method, ...args) => {
    const { root, step } = project(FILES);
    git(root, "init", "--quiet");
    const answer = (view) => view[method](...args).catch((error) => error.message);
    expect(await answer(liveProject(root, readFile).view)).toEqual(await answer(step().view));
  });

  test("reports a command's streams and how it ended", async () => {
    const { run } = liveProject(project({ "sub/": "" }).root, readFile);
    const { stdout, stderr, exitCode } = await run({
      script: 'basename "$PWD"; echo no >&2; exit 3',
      cwd: "sub",
    });
    expect([String(stdout), String(stderr), exitCode]).toEqual(["sub\n", "no\n", 3]);
    expect((await run({ script: "kill $$" })).exitCode).toBe(143);
    await expect(run({ argv: ["no-such-program"] })).rejects.toMatchObject({ code: "ENOENT" });
    await expect(run({ script: "sleep 60", timeoutMs: 20 })).rejects.toMatchObject({ name: "TimeoutError" });
  });

  test("stops what a command started when the turn is aborted", async () => {
    const server = createServer().listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const stop = new AbortController();
    const script = `sleep 600 3<>/dev/tcp/127.0.0.1/${server.address().port} & wait`;
    const running = liveProject(project().root, readFile, stop.signal).run({ script });
    const [socket] = await once(server, "connection");
    const gone = once(socket.resume(), "close");
    stop.abort();
    await expect(running).rejects.toMatchObject({ name: "AbortError" });
    await gone;
  });
});
