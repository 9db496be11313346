import { join } from "node:path";
import { ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { describe, expect, test } from "vitest";
import { Forks, mainCall } from "../src/hosts/pi/model/forks.ts";
import { fromPiUsage, piMessages, toPiUsage } from "../src/hosts/pi/model/messages.ts";
import { markedBeforeQuestion } from "../src/hosts/pi/model/payload.ts";
import { generateSuggestions, type Usage } from "../src/index.ts";
import { project } from "./support/overlay-project.ts";
import {
  limitOf,
  prefixOf,
  startWire,
  WIRE_FORMATS,
  type WireFormat,
  type WireScript,
} from "./support/wire.ts";
import { until } from "./support/wire-agent.ts";

const APIS: Record<WireFormat, object> = {
  "openai-chat": { api: "openai-completions", id: "gpt-5", compat: { promptCacheKeyMode: "enabled" } },
  "openai-responses": { api: "openai-responses", id: "gpt-5" },
  anthropic: { api: "anthropic-messages", id: "claude-sonnet-4-5" },
  gemini: { api: "google-generative-ai", id: "gemini-2.5-flash" },
  dashscope: {
    api: "openai-completions",
    id: "qwen-plus",
    compat: { thinkingFormat: "qwen", supportsReasoningEffort: false },
  },
};
const messages = piMessages(({ id, name, arguments: args }) => ({ id, name, args }));

/** pi's real registry and client after one request, "hello", with forks to make from it. */
async function afterTurn(
  format: WireFormat,
  { provider = format as string, model: more = {}, options = {}, script = (() => "Hi.") as WireScript } = {},
) {
  const { url, origin, requests } = await startWire(format, script);
  const listed = { reasoning: true, contextWindow: 1e6, maxTokens: 64_000, ...APIS[format], ...more };
  const baseUrl = format === "anthropic" ? origin : url;
  const config = { baseUrl, apiKey: "scripted", models: [listed, { ...listed, id: "fast" }] };
  const { root } = project({ "models.json": JSON.stringify({ providers: { [provider]: config } }) });
  const registry = new ModelRegistry(
    await ModelRuntime.create({ modelsPath: join(root, "models.json"), authPath: join(root, "auth.json") }),
  );
  const model = registry.find(provider, listed.id);
  expect(model.baseUrl).toBe(baseUrl);
  const main = mainCall(model, [messages.user("hello")], {
    reasoning: "high",
    sessionId: "session-1",
    ...options,
  });
  const answer = await registry
    .streamSimple(model, { messages: [...main.request.history] }, main.options)
    .result();
  const forks = Object.assign(new Forks(registry), { main });
  const host = { messages, callModel: forks.call.bind(forks) };
  const params = { ...main.request, history: [...main.request.history, answer] };
  const call = { signal: new AbortController().signal, purpose: "speculation", light: false, onChunk() {} };
  return {
    requests,
    guess: (given = {}) => generateSuggestions(host, params, given).then(() => requests.at(-1)),
    speculate: (given = {}) =>
      forks
        .call({ ...params, history: [...params.history, messages.user("fix it")] }, { ...call, ...given })
        .then(() => requests.at(-1)),
  };
}

describe("a guess", () => {
  test.for([
    ["openai-chat", 2304],
    ["openai-responses", 2304],
    ["anthropic", 2304 + 16_384],
    ["gemini", 256],
    ["dashscope", 256],
  ] as const)(
    "on %s is limited to %i tokens at a high thinking level, and keeps the cache",
    async ([format, limit]) => {
      const { guess, speculate, requests } = await afterTurn(format);
      const sent = await guess();
      const main = requests[0];
      expect(limitOf(sent)).toBe(limit);
      expect(prefixOf(sent, main)).toBe(prefixOf(main));
      expect(limitOf(await speculate())).toBe(64_000);
    },
  );

  test.for(WIRE_FORMATS)("on %s has no room for thinking where that is off", async (format) => {
    const { guess } = await afterTurn(format, { options: { reasoning: undefined } });
    expect(limitOf(await guess())).toBe(256);
  });

  test("keeps Qwen's thinking where pi sends an effort with it", async () => {
    const { guess } = await afterTurn("dashscope", { model: { compat: { thinkingFormat: "qwen" } } });
    expect((await guess()).body).toMatchObject({ enable_thinking: true, reasoning_effort: "high" });
  });

  test("gets room once a model has thought although it was told not to", async () => {
    const script = ({ isSuggestion }) => (isSuggestion ? { reasoning: "Let me see" } : "Hi.");
    const { guess } = await afterTurn("openai-chat", { options: { reasoning: undefined }, script });
    expect([limitOf(await guess()), limitOf(await guess())]).toEqual([256, 2304]);
  });

  test.for(["anthropic", "openai-responses"] as const)(
    "lowers the effort on %s where it follows the cached messages",
    async (format) => {
      const compat = {
        supportsMidConvoEffort: true,
        ...(format === "anthropic" && { forceAdaptiveThinking: true }),
      };
      const { guess, requests } = await afterTurn(format, { model: { compat } });
      const sent = await guess();
      const main = requests[0];
      expect(JSON.stringify(sent.items.slice(main.items.length))).toContain('"effort":"low"');
      expect(prefixOf(sent, main)).toBe(prefixOf(main));
    },
  );

  test.for(["anthropic", "dashscope"] as const)(
    "on %s caches the answer for the next request",
    async (format) => {
      const { guess, speculate, requests } = await afterTurn(format);
      expect((await guess()).marked).toEqual([1]);
      const next = await speculate();
      expect(next.marked).toEqual([2]);
      expect(next.answer.usage.cached).toBeGreaterThan(requests[0].answer.usage.input);
    },
  );

  test("moves Bedrock's cache point, and never puts a marker on thinking", () => {
    const point = { cachePoint: { type: "default" } };
    const thought = { reasoningContent: {} };
    const user = { role: "user", content: [{ text: "Guess" }, point] };
    const answer = { role: "assistant", content: [{ text: "Hi." }, thought] };
    expect(markedBeforeQuestion({ messages: [answer, user] }).messages.map(({ content }) => content)).toEqual(
      [[{ text: "Hi." }, point, thought], [{ text: "Guess" }]],
    );
  });

  test("has no output limit where pi's own request had none", async () => {
    const { guess, requests } = await afterTurn("openai-responses", {
      model: { compat: { supportsMaxOutputTokens: false } },
    });
    expect([limitOf(requests[0]), limitOf(await guess())]).toEqual([undefined, undefined]);
  });

  test("on a fast model keeps the session's id", async () => {
    const { guess } = await afterTurn("openai-chat");
    expect((await guess({ model: "openai-chat/fast" })).body).toMatchObject({
      model: "fast",
      prompt_cache_key: "session-1",
    });
  });
});

test.for(["openai-chat", "openai-responses", "anthropic"] as const)(
  "Copilot is told on %s that a guess is the agent's, and a prompt that runs ahead the user's",
  async (format) => {
    const { guess, speculate, requests } = await afterTurn(format, { provider: "github-copilot" });
    await guess();
    await guess({ model: "github-copilot/fast" });
    await speculate();
    expect(requests.map(({ headers }) => headers["x-initiator"])).toEqual(["user", "agent", "agent", "user"]);
  },
);

test.for(WIRE_FORMATS)("a failed fork on %s keeps its status and its message", async (format) => {
  const { speculate } = await afterTurn(format, {
    script: ({ prompt }) => (prompt === "hello" ? "Hi." : { status: 529 }),
  });
  await expect(speculate()).rejects.toMatchObject({
    status: 529,
    message: expect.stringContaining("scripted error"),
  });
});

test("an aborted fork has reported the usage that it was told of", async () => {
  const script = ({ prompt }) => ({
    text: "One two three four.",
    midGate: prompt !== "hello" && new Promise(() => {}),
  });
  const { speculate, requests } = await afterTurn("anthropic", { script });
  const abort = new AbortController();
  const reported = [] as Usage[];
  const fork = speculate({ signal: abort.signal, onUsage: (usage) => reported.push(usage) });
  await until(() => expect(reported).not.toEqual([]));
  abort.abort();
  await expect(fork).rejects.toThrow();
  expect(reported.at(-1)).toMatchObject(requests[1].answer.usage);
});

test("cache writes keep their count on the way to pi's footer", () => {
  const counts = { input: 5, output: 7, cacheRead: 20, cacheWrite: 100 };
  expect(toPiUsage(fromPiUsage({ ...counts, cost: { total: 0.5 } }))).toMatchObject({
    ...counts,
    cost: { total: 0.5 },
  });
});
