import { describe, expect, test } from "vitest";
import { Forks } from "../src/hosts/ai-sdk/forks.ts";
import { sdkMessages } from "../src/hosts/ai-sdk/messages.ts";
import { asError, resolveModel } from "../src/hosts/ai-sdk/model.ts";
import { StepSetups } from "../src/hosts/ai-sdk/step-setups.ts";
import type { Usage } from "../src/index.ts";
import { limitOf, prefixOf, startWire } from "./support/wire.ts";
import { agent, call, clientFor, story, until } from "./support/wire-agent.ts";

const READ = { calls: [call("read_file", { path: "a.txt" })] };
const guesses = ({ requests }) => requests.filter(({ isSuggestion }) => isSuggestion);

describe("a guess", () => {
  test.for([
    ["openai-chat", 2304, { reasoning_effort: "high" }],
    ["openai-responses", 2304, { reasoning: { effort: "high" } }],
    ["anthropic", 2304, { thinking: { type: "enabled" } }],
    ["gemini", 256, { generationConfig: { thinkingConfig: { thinkingLevel: "low" } } }],
    ["dashscope", 256, { enable_thinking: false }],
  ] as const)(
    "on %s gets %i tokens, and the least thinking that keeps the cache",
    async ([format, limit, body]) => {
      const program = await agent({
        script: story("Done."),
        format,
        sdk: { reasoning: "high", maxOutputTokens: 30_000 },
      });
      await program.speculate();
      const [main, guess, ahead] = program.requests;
      expect(limitOf(guess) - (guess.body.thinking?.budget_tokens ?? 0)).toBe(limit);
      expect(guess.body).toMatchObject(body);
      expect(prefixOf(guess, main)).toBe(prefixOf(main));
      expect(limitOf(ahead)).toBe(limitOf(main));
    },
  );

  test.for([
    ["does not think", "Hi.", { maxOutputTokens: 9000 }, 256],
    ["thinks unasked", { reasoning: "Hm.", text: "Hi." }, { maxOutputTokens: 9000 }, 2304],
    ["has no limit of the program's", "Hi.", {}, undefined],
    ["has a lower limit of the program's", "Hi.", { maxOutputTokens: 100 }, 100],
  ] as const)("of a model that %s has the limit that fits", async ([, hello, sdk, limit]) => {
    const script = ({ isSuggestion }) => (isSuggestion ? "0.9 fix it" : hello);
    const program = await agent({ script, format: "openai-responses", sdk });
    await program.speculate();
    expect(limitOf(guesses(program)[0])).toBe(limit);
  });

  test("on Anthropic, whose client always sends a limit, is limited although the program gave none", async () => {
    const program = await agent({ script: story("Done."), format: "anthropic" });
    await program.speculate();
    const [main, guess, ahead] = program.requests;
    expect([limitOf(guess), limitOf(ahead)]).toEqual([256, limitOf(main)]);
  });

  test("leaves thinking on once the model has refused to go without", async () => {
    const script = (request) =>
      request.body.enable_thinking === false ? { status: 400 } : story("Done.")(request);
    const program = await agent({ script, format: "dashscope", sdk: { maxOutputTokens: 9000 } });
    await program.say("first");
    await program.eventOf("withheld");
    await program.speculate();
    expect(guesses(program).slice(0, 2).map(limitOf)).toEqual([256, 2304]);
  });
});

describe("Anthropic's cache marker", () => {
  const providerOptions = { anthropic: { cacheControl: { type: "ephemeral" } } };
  const onLast = (mark) => ({
    prepareStep: ({ messages }) => ({
      messages: [
        ...messages.slice(0, -1).map((each) => ({ ...each, providerOptions: undefined })),
        mark(messages.at(-1)),
      ],
    }),
  });

  test.for([
    ["message", (last) => ({ ...last, providerOptions })],
    ["part", (last) => ({ ...last, content: [{ type: "text", text: last.content, providerOptions }] })],
  ] as const)("on the last %s moves to the end of what the next request shares", async ([, mark]) => {
    const program = await agent({ script: story(READ, "Done."), format: "anthropic", sdk: onLast(mark) });
    await program.speculate();
    await until(() => expect(guesses(program)).toHaveLength(2));
    expect(program.requests.map(({ marked }) => marked)).toEqual([[0], [1], [2], [4], [5]]);
    const [, , first, second] = program.requests;
    expect(second.answer.usage.cached).toBe(first.answer.usage.input);
  });

  test("for the whole request does not land on a guess's question", async () => {
    const program = await agent({ script: story("Done."), format: "anthropic", sdk: { providerOptions } });
    await program.speculate();
    const sent = program.requests
      .slice(0, 3)
      .map(({ body, marked }) => [Boolean(body.cache_control), marked]);
    expect(sent).toEqual([
      [true, []],
      [false, [1]],
      [true, []],
    ]);
  });
});

describe("a prepareStep that goes by step number", () => {
  const script = (request) =>
    request.isSuggestion
      ? story()(request)
      : request.step < (request.prompt === "hello" ? 1 : 2)
        ? READ
        : "Done.";
  const sent = ({ requests }, prompt) =>
    requests
      .filter((each) => each.prompt === prompt && !each.isSuggestion)
      .map(({ body }) => [body.tool_choice, body.tools.length, body.messages[0].content]);
  const FIRST = { toolChoice: "required", activeTools: ["read_file"], instructions: "Look first." };

  test("sets each step up ahead as it does live, and the whole turn is served", async () => {
    const prepareStep = ({ stepNumber }) => (stepNumber === 0 ? FIRST : { instructions: "Go on." });
    const program = await agent({ script, sdk: { prepareStep } });
    await program.speculate();
    expect((await program.say("fix it")).text).toBe("Done.");
    expect(sent(program, "fix it")).toEqual([
      ["required", 1, "Look first."],
      ["auto", 2, "Go on."],
      ["auto", 2, "Go on."],
    ]);
  });

  test("goes live at a step that it sets up in a way not seen before", async () => {
    const prepareStep = ({ stepNumber }) => (stepNumber === 1 ? { activeTools: ["read_file"] } : {});
    const program = await agent({ script, sdk: { prepareStep } });
    await program.speculate();
    await program.say("fix it");
    expect(program.asked()).toEqual([0, 1, 2, 2]);
    expect(sent(program, "fix it").map(([, tools]) => tools)).toEqual([2, 1, 1, 2]);
  });
});

test("X-Initiator says user for the prompt that runs ahead, and agent for a guess and after a tool", async () => {
  const program = await agent({ script: story(READ, "Done."), sdk: { headers: { "X-Initiator": "user" } } });
  await program.speculate();
  const sent = program.requests.slice(0, 4).map(({ headers }) => headers["x-initiator"]);
  expect(sent).toEqual(["user", "agent", "user", "agent"]);
});

test.for([
  ["anthropic", { anthropic: { thread: { type: "create" } } }],
  ["openai-responses", { openai: { conversation: "conv_1" } }],
] as const)("no fork is sent where %s keeps the conversation", async ([format, providerOptions]) => {
  const { answer, requests } = await fork(format, "Yes.", {}, { providerOptions });
  await expect(answer).rejects.toThrow("the provider would add it to the conversation");
  expect(requests).toEqual([]);
});

test("a fast model whose client refuses a late system message guesses without it", async () => {
  const fast = await startWire("gemini", () => "0.9 fix it");
  const program = await agent({
    script: story("Done."),
    fastModel: clientFor("gemini", fast.url),
    sdk: { allowSystemInMessages: true },
  });
  program.messages.push({ role: "user", content: "first" }, { role: "system", content: "It is late." });
  await program.speculate();
  const sent = JSON.stringify(fast.requests[0].body);
  expect([sent.includes("Be brief."), sent.includes("It is late.")]).toEqual([true, false]);
});

async function fork(format, reply, options = {}, more = {}) {
  const { url, requests } = await startWire(format, () => reply);
  const steps = new StepSetups();
  const params = { prompt: [sdkMessages.user("hello")], ...more };
  const request = steps.began({ model: resolveModel(clientFor(format, url)), params, streams: true });
  const call = { signal: new AbortController().signal, purpose: "suggestion", light: false, onChunk() {} };
  return { requests, answer: new Forks({}, undefined, steps).call(request, { ...call, ...options }) };
}

test("an aborted fork has reported the usage that it was told of, and recorded no raw event", async () => {
  const abort = new AbortController();
  const reported = [] as Usage[];
  const chunks = [];
  const { requests, answer } = await fork(
    "anthropic",
    { text: "One two three four.", midGate: new Promise(() => {}) },
    {
      signal: abort.signal,
      onUsage: (usage) => reported.push(usage),
      onChunk: ({ piece }) => chunks.push(piece?.type),
    },
  );
  await until(() => expect(chunks).toContain("text-delta"));
  abort.abort();
  await expect(answer).rejects.toThrow();
  expect(reported).toEqual([requests[0].answer.usage]);
  expect(chunks).not.toContain("raw");
});

test("a failed fork keeps its status and its message, also for an error inside a stream", async () => {
  const { answer } = await fork("anthropic", { status: 529 });
  await expect(answer).rejects.toMatchObject({ statusCode: 529, message: "scripted error 529" });
  const error = asError({ type: "overloaded_error", message: "Overloaded", statusCode: 529 });
  expect([String(error), error.statusCode]).toEqual(["Error: Overloaded", 529]);
});
