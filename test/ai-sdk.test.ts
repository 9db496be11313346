import { writeFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import {
  convertToModelMessages,
  extractReasoningMiddleware,
  hasToolCall,
  Output,
  readUIMessageStream,
  stepCountIs,
  streamText,
  tool,
  wrapLanguageModel,
} from "ai";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { withForerun } from "../src/hosts/ai-sdk/index.ts";
import { snapshot } from "./support/overlay-project.ts";
import { startWire, type WireReply } from "./support/wire.ts";
import { agent, call, clientFor, plainTools, story, until } from "./support/wire-agent.ts";

const READ = { text: "Looking.", calls: [call("read_file", { path: "a.txt" })] };
const WRITE = { calls: [call("write_file", { path: "a.txt", content: "new\n" })] };
const FIX = story(READ, WRITE, READ, "It is fixed now.");
const LONG = "one two three four five six seven eight nine ten";

const shown = (parts) => parts.map((part) => (part.type === "text-delta" ? part.text : "")).join("");

/** The first request for "fix it" gets `first`, and any later one the whole answer. */
function once(first: WireReply) {
  const replies = [first];
  return (request) =>
    request.prompt === "fix it" && !request.isSuggestion ? (replies.pop() ?? LONG) : story()(request);
}

describe.each(["streamText", "generateText", "ToolLoopAgent"] as const)("with %s", (driver) => {
  test("an accepted turn is the live turn, with no model call repeated", async () => {
    const live = await agent({ script: FIX, driver, settings: { suggestions: false } });
    await live.say("hello");
    await live.say("fix it");

    const ahead = await agent({ script: FIX, driver });
    expect(await ahead.speculate()).toEqual({ status: "completed" });
    expect(ahead.read("a.txt")).toBe("old\n");
    await until(() => expect(ahead.forerun.input.ghost?.text).toBe("fix it"));
    // The write replaces a file that git cannot bring back, so the first accept only asks for a second.
    expect(ahead.forerun.input.accept()).toBeUndefined();
    await ahead.say(await vi.waitUntil(() => ahead.forerun.input.accept(), 30_000));

    expect(ahead.asked()).toEqual([0, 1, 2, 3]);
    expect(snapshot(ahead.root)).toEqual(snapshot(live.root));
    const history = ({ messages, root }) => JSON.stringify(messages).replaceAll(root, "ROOT");
    expect(history(ahead)).toBe(history(live));
    expect(ahead.parts.map(({ type }) => type)).toEqual(live.parts.map(({ type }) => type));
    await until(() => expect(ahead.forerun.input.ghost?.text).toBe("commit this"));
    expect(ahead.requests.filter((each) => each.isSuggestion && each.prompt === "fix it")).toHaveLength(1);
  });

  test("another prompt leaves no trace", async () => {
    const { speculate, say, read, requests, asked } = await agent({ script: FIX, driver });
    await speculate();
    expect((await say("never mind")).text).toBe("Heard never mind.");
    expect(read("a.txt")).toBe("old\n");
    expect(asked("never mind")).toEqual([0]);
    expect(JSON.stringify(requests.find(({ prompt }) => prompt === "never mind")?.body)).not.toContain(
      "fix it",
    );
  });
});

test.each([
  ["streamText", "generateText"],
  ["generateText", "streamText"],
] as const)("work done after %s is served to %s", async (driver, other) => {
  const { speculate, say, asked, read, requests } = await agent({ script: FIX, driver });
  await speculate();
  expect(new Set(requests.map(({ stream }) => stream))).toEqual(new Set([driver === "streamText"]));
  expect((await say("fix it", { driver: other })).text).toBe("It is fixed now.");
  expect([asked(), read("a.txt")]).toEqual([[0, 1, 2, 3], "new\n"]);
});

test("a file that the user changed meanwhile is read again, and the turn goes on live", async () => {
  const { speculate, say, at, asked, requests } = await agent({ script: FIX });
  await speculate();
  writeFileSync(at("a.txt"), "mine\n");
  await say("fix it");
  expect(asked()).toEqual([0, 1, 2, 3, 1, 2, 3]);
  expect(requests.findLast(({ prompt, step }) => prompt === "fix it" && step === 1)?.toolResults).toEqual([
    "mine\n",
  ]);
});

test("a changed option or model is not served", async () => {
  const warmer = await agent({ script: story("Done.") });
  await warmer.speculate();
  await warmer.say("fix it", { providerOptions: { openai: { reasoningEffort: "high" } } });
  expect(warmer.asked()).toEqual([0, 0]);

  const { speculate, say, url, middleware, requests, eventOf } = await agent({ script: story("Done.") });
  await speculate();
  await say("fix it", {
    model: wrapLanguageModel({ model: clientFor("openai-chat", url, "o3"), middleware }),
  });
  await eventOf("replayed", { reason: "the model changed" });
  await eventOf("stopped", { prompt: "commit this" });
  expect(requests.find(({ prompt }) => prompt === "commit this")?.model).toBe("o3");
});

test.each(["openai-responses", "anthropic", "gemini"] as const)(
  "a history kept as UI messages is served on %s",
  async (format) => {
    const script = async (request) =>
      request.prompt === "hello" && !request.isSuggestion
        ? [
            { ...READ, reasoning: "Look first." },
            { text: "Hi.", reasoning: "Greet." },
          ][request.step]
        : FIX(request);
    const { model, tools, eventOf, asked, read } = await agent({ script, format });
    const chat = [];
    const say = async (text: string) => {
      chat.push({ role: "user", parts: [{ type: "text", text }] });
      const messages = await convertToModelMessages(chat, { tools });
      const stream = streamText({ model, tools, messages, stopWhen: stepCountIs(9) }).toUIMessageStream();
      chat.push(JSON.parse(JSON.stringify((await Array.fromAsync(readUIMessageStream({ stream }))).at(-1))));
    };
    await say("hello");
    await eventOf("stopped");
    await say("fix it");
    expect([asked(), read("a.txt")]).toEqual([[0, 1, 2, 3], "new\n"]);
  },
);

test("the program's own middleware, inside forerun's, applies to forks too", async () => {
  const script = story({ ...READ, text: "<think>Hm.</think>Looking." }, "Done.");
  const { url, middleware, say, eventOf, asked } = await agent({ script });
  const model = wrapLanguageModel({
    model: clientFor("openai-chat", url),
    middleware: [middleware, extractReasoningMiddleware({ tagName: "think" })],
  });
  await say("hello", { model });
  await eventOf("stopped");
  const { steps } = await say("fix it", { model });
  expect([steps[0].reasoningText, steps[0].text, asked()]).toEqual(["Hm.", "Looking.", [0, 1]]);
});

describe("a call that is still running on accept", () => {
  async function joined(first: WireReply, options = {}) {
    const program = await agent({ script: once(first), ...options });
    await program.say("hello");
    await until(() => expect(program.asked()).toEqual([0]));
    return program;
  }

  test("is joined, and its stream forwarded as it comes", async () => {
    const rest = Promise.withResolvers<void>();
    const { say, parts, asked } = await joined({ text: LONG, midGate: rest.promise });
    const turn = say("fix it");
    await until(() => expect(shown(parts)).toContain("one two"));
    expect(shown(parts)).not.toContain("ten");
    rest.resolve();
    expect([(await turn).text, shown(parts), asked()]).toEqual([LONG, LONG, [0]]);
  });

  test.each([
    ["streamText", { status: 500 }],
    ["generateText", { status: 500 }],
    ["streamText", { cut: true }],
  ] as const)("is made again live by %s if it fails before any output: %o", async (driver, failure) => {
    const gate = Promise.withResolvers<void>();
    const { say, asked, forerun, parts } = await joined({ ...failure, gate: gate.promise }, { driver });
    await until(() => expect(forerun.input.ghost).toBeDefined());
    const turn = say("fix it", { maxRetries: 0 });
    await until(() => expect(forerun.input.ghost).toBeUndefined());
    gate.resolve();
    expect([(await turn).text, asked()]).toEqual([LONG, [0, 0]]);
    expect(parts.filter(({ type }) => type === "error")).toEqual([]);
  });

  test("fails as a live stream does if it breaks after output, and the prompt can be sent again", async () => {
    const breaks = async (program, rest) => {
      const turn = program.say("fix it").catch((error) => error);
      await until(() => expect(shown(program.parts)).toContain("one two"));
      rest.resolve();
      const outcome = [String(await turn), program.parts.map(({ type }) => type)];
      program.messages.length = 2;
      return [...outcome, (await program.say("fix it")).text];
    };
    const a = Promise.withResolvers<void>();
    const b = Promise.withResolvers<void>();
    const script = once({ text: LONG, cut: true, midGate: a.promise });
    const live = await agent({ script, settings: { suggestions: false } });
    await live.say("hello");
    const expected = await breaks(live, a);
    expect(expected).toEqual([expect.stringContaining("Error"), expect.anything(), LONG]);
    expect(await breaks(await joined({ text: LONG, cut: true, midGate: b.promise }), b)).toEqual(expected);
  });

  test("is waited for through a long silence once its output is on screen", async () => {
    const rest = Promise.withResolvers<void>();
    const timers = new Set<{ at: number; callback(): void }>();
    let now = 0;
    const clock = {
      now: () => now,
      after(ms, callback) {
        const timer = { at: now + ms, callback };
        timers.add(timer);
        return () => void timers.delete(timer);
      },
    };
    const { say, parts, asked } = await joined({ text: LONG, midGate: rest.promise }, { clock });
    const turn = say("fix it");
    await until(() => expect(shown(parts)).toContain("one two"));
    now = 10 * 60_000;
    for (const { at, callback } of [...timers]) if (at <= now) callback();
    rest.resolve();
    expect([(await turn).text, asked()]).toEqual([LONG, [0]]);
  });

  test.each(["streamText", "generateText"] as const)(
    "is aborted with the %s that joined it",
    async (driver) => {
      const never = new Promise(() => {});
      const first = driver === "streamText" ? { text: LONG, midGate: never } : { gate: never };
      const { say, requests, asked, forerun, parts, endTurn, eventOf } = await joined(first, { driver });
      await until(() => expect(forerun.input.ghost).toBeDefined());
      const stop = new AbortController();
      const turn = say("fix it", { abortSignal: stop.signal });
      await until(() => expect(driver === "streamText" ? shown(parts) : !forerun.input.ghost).toBeTruthy());
      stop.abort();
      await expect(turn).rejects.toMatchObject({ name: "AbortError" });
      await until(() => expect(requests.at(-1)?.aborted).toBe(true));
      expect(asked()).toEqual([0]);
      await endTurn();
      await eventOf("withheld", { reason: "the turn failed or was interrupted" });
    },
  );
});

describe("a turn that stopWhen cuts short", () => {
  test("gets none of the work past the stop, and the next turn is whole", async () => {
    const { speculate, say, read, eventOf } = await agent({ script: FIX });
    await speculate();
    expect((await say("fix it", { stopWhen: stepCountIs(1) })).steps).toHaveLength(1);
    expect((await say("thanks")).text).toBe("Heard thanks.");
    await eventOf("replayed", { retired: 2 });
    await eventOf("started", { prompt: "commit this" });
    expect(read("a.txt")).toBe("old\n");
  });

  test("is followed by a suggestion and a speculation once endTurn is called", async () => {
    const script = (request) =>
      request.prompt === "hello" && !request.isSuggestion ? READ : story("Done.")(request);
    const { say, endTurn, eventOf, asked } = await agent({ script });
    await say("hello", { stopWhen: hasToolCall("read_file") });
    await endTurn();
    await eventOf("stopped");
    await endTurn();
    expect([(await say("fix it")).text, asked()]).toEqual(["Done.", [0]]);
  });
});

describe("background calls", () => {
  test("are not retried, though the program's own are", async () => {
    let refusals = 1;
    const script = (request) =>
      request.prompt === "fix it" || refusals-- > 0 ? { status: 500 } : story()(request);
    const { speculate, asked } = await agent({ script });
    expect(await speculate()).toMatchObject({ status: "boundary", error: { statusCode: 500 } });
    expect([asked("hello"), asked()]).toEqual([[0, 0], [0]]);
  });

  test("never offer a tool that the provider runs", async () => {
    const tools = () => ({ web_search: createAnthropic({ apiKey: "unused" }).tools.webSearch_20250305() });
    const { speculate, requests } = await agent({ script: FIX, format: "anthropic", tools });
    expect(await speculate()).toMatchObject({ reason: "the provider runs web_search itself" });
    expect(requests.map(({ body }) => body.tools.some(({ name }) => name === "web_search"))).toEqual([
      true,
      false,
    ]);
  });

  test("may offer a provider's tool that the program runs", async () => {
    const tools = () => ({ shell: createOpenAI({ apiKey: "unused" }).tools.localShell({}) });
    const { speculate } = await agent({ script: story("Done."), format: "openai-responses", tools });
    expect(await speculate()).toEqual({ status: "completed" });
  });

  test("are not made into a conversation that the provider stores", async () => {
    const sdk = { providerOptions: { openai: { conversation: "conv_1" } } };
    const { say, eventOf, requests } = await agent({ script: FIX, format: "openai-responses", sdk });
    await say("hello");
    expect((await eventOf("withheld")).reason).toContain("the provider would add it to the conversation");
    expect(requests).toHaveLength(1);
  });

  test("ask for a guess in plain text where the program asks for JSON", async () => {
    const script = (request) => (request.isSuggestion ? "fix it" : '{"done":true}');
    const sdk = { output: Output.object({ schema: z.object({ done: z.boolean() }) }) };
    const { speculate, requests } = await agent({ script, sdk });
    await speculate();
    expect(requests.slice(0, 3).map(({ body }) => "response_format" in body)).toEqual([true, false, true]);
  });
});

describe("a fast model of another provider", () => {
  test("suggests without thinking or the main provider's headers, and the main model speculates", async () => {
    const fast = await startWire("dashscope", story());
    const sdk = { reasoning: "high", headers: { "x-team": "secret" } };
    const fastModel = clientFor("dashscope", fast.url, "qwen-flash");
    const { speculate, say, asked, requests } = await agent({
      script: FIX,
      format: "anthropic",
      fastModel,
      sdk,
    });
    await speculate();
    await say("fix it");
    expect(asked()).toEqual([0, 1, 2, 3]);
    expect(requests.every(({ isSuggestion, headers }) => !isSuggestion && headers["x-team"])).toBe(true);
    expect(fast.requests[0]).toMatchObject({ isSuggestion: true, body: { enable_thinking: false } });
    expect(fast.requests[0].headers).not.toHaveProperty("x-team");
  });

  test("is left to think once it has refused not to", async () => {
    const fast = await startWire("openai-chat", ({ body }) =>
      body.reasoning_effort ? { status: 400 } : "fix it",
    );
    const fastModel = clientFor("openai-chat", fast.url, "gpt-5.1");
    const { say, eventOf } = await agent({ script: FIX, format: "gemini", fastModel });
    await say("hello");
    await eventOf("withheld");
    await say("hello");
    await eventOf("suggested");
  });

  test("speculates too when asked to", async () => {
    const fast = await startWire("gemini", FIX);
    const fastModel = clientFor("gemini", fast.url);
    const { speculate, say, asked, read } = await agent({
      script: FIX,
      fastModel,
      settings: { speculateOn: "fast" },
    });
    await speculate();
    expect([(await say("fix it")).text, asked(), read("a.txt")]).toEqual(["It is fixed now.", [], "new\n"]);
  });
});

test("a tool with a name of its own and no kind runs ahead on the overlay, if the call names a path", async () => {
  let rung = 0;
  const { speculate, say, asked, read } = await agent({
    script: story(
      { calls: [call("save", { path: "a.txt", content: "new\n" }), call("peek", { path: "a.txt" })] },
      { calls: [call("ring")] },
      "Done.",
    ),
    tools: (root) => ({
      save: plainTools(root).write_file,
      peek: plainTools(root).read_file,
      ring: tool({ inputSchema: z.object({}), execute: async () => ++rung }),
    }),
    speculate: { save: true, peek: true, ring: true },
  });
  expect(await speculate()).toMatchObject({ code: "blind-tool", call: { name: "ring" } });
  expect([read("a.txt"), rung]).toEqual(["old\n", 0]);
  const { steps } = await say("fix it");
  expect([steps[0].toolResults[1].output, asked(), rung]).toEqual(["new\n", [0, 1, 2], 1]);
});

test.each([
  ["veto", { veto: ({ name }) => (name === "read_file" ? { reason: "it is private" } : undefined) }],
  ["veto that holds", { veto: () => ({ reason: "it is private", hold: true }) }],
  ["denies", { denies: (path) => (path.endsWith("a.txt") ? "it is private" : undefined) }],
])("the program's %s keeps a file from the model until the accept", async (_, rules) => {
  const script = story({ calls: [call("read_file", { path: "a.txt" })] }, "Done.");
  const { speculate, say, asked, requests } = await agent({ script, ...rules });
  expect((await speculate()).reason).toContain("it is private");
  expect(asked()).toEqual([0]);
  await say("fix it");
  expect([asked(), requests.flatMap(({ toolResults }) => toolResults)[0]]).toEqual([[0, 1], "old\n"]);
});

test.each([
  [{ speculate: { raed_file: true } }, "speculate.raed_file is not a tool with an execute function"],
  [{ speculate: { peek: { kind: "readonly" } } }, "speculate.peek needs a kind"],
  [{ speculate: { read_file: "read" } }, "speculate.read_file must be true or an object"],
  [{ speculate: { read_file: { files: "overlay" } } }, 'files: "view" or "paths"'],
  [{ settings: { approvalMode: "always" } }, "approvalMode must be one of"],
  [{ settings: { fastModel: "small" } }, "give fastModel beside model"],
  [{ model: undefined }, "needs a model"],
])("the mistake %j is refused by name", async (mistake, message) => {
  const { url } = await startWire("openai-chat", story());
  const tools = { ...plainTools("."), peek: plainTools(".").read_file };
  expect(() => withForerun({ model: clientFor("openai-chat", url), tools, ...mistake })).toThrow(
    expect.objectContaining({ code: "invalid-argument", message: expect.stringContaining(message) }),
  );
});
