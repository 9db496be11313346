import { describe, expect, it } from "vitest";
import { settledStatus } from "../src/cli/demo/stage.ts";
import { type Pi, type PiOptions, startPi } from "./support/pi.ts";
import {
  prefixOf,
  signatureOf,
  startWire,
  WIRE_FORMATS,
  type WireFormat,
  type WireReply,
  type WireRequest,
  type WireScript,
} from "./support/wire.ts";

interface Client {
  api: string;
  model: string;
  compat?: object;
  /** What every request on the main model must carry. */
  setup: object;
  /** What a guess carries instead, where the cache allows it. */
  guess?: object;
  /** Whether the format signs reasoning. */
  signs?: boolean;
}

const CACHE_KEY = { prompt_cache_key: expect.stringMatching(/^[\w-]{36}$/) };
const CLIENTS: Record<WireFormat, Client> = {
  "openai-chat": {
    api: "openai-completions",
    model: "gpt-5",
    compat: { promptCacheKeyMode: "enabled" },
    setup: { ...CACHE_KEY, reasoning_effort: "high" },
  },
  "openai-responses": {
    api: "openai-responses",
    model: "gpt-5",
    setup: { ...CACHE_KEY, reasoning: { effort: "high" } },
    signs: true,
  },
  anthropic: {
    api: "anthropic-messages",
    model: "claude-sonnet-4-5",
    setup: { thinking: { type: "enabled" } },
    signs: true,
  },
  gemini: {
    api: "google-generative-ai",
    model: "gemini-2.5-flash",
    setup: { generationConfig: { thinkingConfig: { includeThoughts: true } } },
    guess: { generationConfig: { thinkingConfig: { thinkingBudget: 0 } } },
    signs: true,
  },
  dashscope: {
    api: "openai-completions",
    model: "qwen-plus",
    compat: { thinkingFormat: "qwen", supportsReasoningEffort: false },
    setup: { enable_thinking: true },
    guess: { enable_thinking: false },
  },
};

/** An edit that left nothing of a file would ask for a second Tab. */
const REST = "and a line that stays\nand another\n";

const read = (reasoning: string): WireReply => ({
  reasoning,
  calls: [{ name: "read", args: { path: "a.txt" } }],
});
const change = (oldText: string, newText: string): WireReply[] => [
  read(`First I read ${oldText}.`),
  {
    reasoning: `Then I make it  ${newText} — "é".`,
    text: "Changing it.",
    calls: [
      { name: "edit", args: { path: "a.txt", edits: [{ oldText, newText }] } },
      { name: "read", args: { path: "b.txt" } },
    ],
  },
  { reasoning: `That leaves ${newText}.`, text: `It says ${newText} now.` },
];
const TURNS: Record<string, { steps: WireReply[]; next?: string }> = {
  "look around": {
    steps: [
      ...Array.from({ length: 22 }, (_, n) => read(`Look ${n}.`)),
      { reasoning: "Enough.", text: "Seen." },
    ],
    next: "make it two",
  },
  "make it two": { steps: change("one", "two") },
  "what now": { steps: [{ text: "Up to you." }], next: "make it three" },
  "make it three": { steps: change("two", "three") },
  "sum up": { steps: [{ text: "All done." }] },
};
const script: WireScript = ({ prompt, step, isSuggestion }) => {
  const turn = TURNS[prompt];
  if (isSuggestion) return turn?.next ? `0.9 ${turn.next}` : "0.9";
  return turn?.steps[step] ?? "Off script.";
};

/** A provider for models.json, named after its format, on a scripted model of its own. */
async function provide(format: WireFormat) {
  const wire = await startWire(format, script);
  const { api, model, compat } = CLIENTS[format];
  const models = [{ id: model, reasoning: true, contextWindow: 1_000_000, compat }];
  const baseUrl = format === "anthropic" ? wire.origin : wire.url;
  const config = { baseUrl, api, apiKey: `key-of-${format}`, headers: { "x-tenant": format }, models };
  return { format, model, config, requests: wire.requests };
}
type Provided = Awaited<ReturnType<typeof provide>>;

function start(providers: [Provided, ...Provided[]], forerun: object = {}, options: Partial<PiOptions> = {}) {
  const listed = Object.fromEntries(providers.map(({ format, config }) => [format, config]));
  const [{ format: defaultProvider, model: defaultModel }] = providers;
  return startPi({
    script: () => ({ status: 400 }),
    files: { "a.txt": `one\n${REST}`, "b.txt": "other\n" },
    agentFiles: { "models.json": JSON.stringify({ providers: listed }) },
    settings: {
      defaultProvider,
      defaultModel,
      defaultThinkingLevel: "high",
      forerun: { maxWasteShare: 10, ...forerun },
    },
    ...options,
  });
}

const answering = (requests: WireRequest[], prompt: string) =>
  requests.filter((request) => request.prompt === prompt && !request.isSuggestion);
const suggesting = (requests: WireRequest[], prompt: string) =>
  requests.filter((request) => request.prompt === prompt && request.isSuggestion);

/** Waits until pi has saved the turn's last answer, and takes input again. */
async function turnEnds(pi: Pi, prompt: string) {
  const text = TURNS[prompt]?.steps.at(-1)?.text;
  await pi.terminal.waitUntil(
    () => pi.sessionMessages().at(-1)?.content.at?.(-1)?.text === text,
    `"${text}"`,
  );
  await pi.ended(text ?? "");
}

async function runsAhead(pi: Pi, prompt: string) {
  pi.submit(prompt);
  await pi.waitForSuggestion(TURNS[prompt]?.next ?? "");
  await pi.terminal.waitUntil(
    () => settledStatus(pi.terminal)?.startsWith("ready"),
    "the speculation to finish",
  );
}

async function command(pi: Pi, text: string, sign: string | RegExp) {
  pi.terminal.paste(text);
  pi.terminal.press("enter");
  await pi.terminal.waitFor(sign);
}

function expectExtends(fork: WireRequest | undefined, main: WireRequest | undefined) {
  if (!fork || !main) return expect.fail("a request was never made");
  expect(fork.items.length).toBeGreaterThan(main.items.length);
  expect(prefixOf(fork, main)).toBe(prefixOf(main));
  expect(fork.answer?.usage.cached).toBeGreaterThanOrEqual(main.answer?.usage.input ?? Number.NaN);
}

/** The server numbers its answers, so two runs of a turn differ in the ids that come back. */
const asSent = ({ body, headers: { "content-length": _, ...headers } }: WireRequest) => ({
  headers,
  body: JSON.stringify(body, null, 1).replace(/"(rs|msg)_\d+"/g, "ID"),
});

it.for(WIRE_FORMATS)("forks share the main request's cache and replay exactly on %s", async (format) => {
  const provider = await provide(format);
  const { requests } = provider;
  const pi = await start([provider]);

  await runsAhead(pi, "look around");
  const main = answering(requests, "look around").at(-1);
  const speculated = answering(requests, "make it two");
  expect(main?.items.length).toBeGreaterThan(40);
  expect(speculated).toHaveLength(3);
  expectExtends(suggesting(requests, "look around")[0], main);
  for (const [at, request] of speculated.entries()) expectExtends(request, speculated[at - 1] ?? main);

  const counted = () => pi.sessionEntries().filter(({ kind }) => kind === "forerun_suggestion");
  // A guess that is aborted in flight would be booked as an estimate.
  await pi.terminal.waitUntil(() => counted().length === 2, "the guess after the speculation");
  await command(pi, "/forerun off", "forerun is off");
  pi.submit("make it two");
  await turnEnds(pi, "make it two");
  const live = answering(requests, "make it two").slice(speculated.length);
  expect(speculated.map(asSent)).toEqual(live.map(asSent));

  await command(pi, "/forerun on", "forerun is on");
  await runsAhead(pi, "what now");
  pi.terminal.press("tab");
  await turnEnds(pi, "make it three");
  pi.submit("sum up");
  await turnEnds(pi, "sum up");
  const replayed = answering(requests, "make it three");
  const [after] = answering(requests, "sum up");
  expect(replayed.map(({ step }) => step)).toEqual([0, 1, 2]);
  expect(pi.read("a.txt")).toBe(`three\n${REST}`);
  expectExtends(after, replayed.at(-1));
  for (const [at, next] of [...replayed.slice(1), after].entries()) {
    const reasoning = replayed[at]?.answer?.reasoning ?? expect.fail("no reasoning");
    expect(JSON.stringify(next?.items)).toContain(JSON.stringify(reasoning));
    if (CLIENTS[format].signs) expect(JSON.stringify(next?.items)).toContain(`"${signatureOf(reasoning)}"`);
  }

  for (const { body, headers, marked, items, isSuggestion } of requests) {
    expect(body).toMatchObject((isSuggestion && CLIENTS[format].guess) || CLIENTS[format].setup);
    expect(headers["x-dashscope-cachecontrol"]).toBe(format === "dashscope" ? "enable" : undefined);
    if (format === "dashscope") expect(marked).toEqual([0, items.length - (isSuggestion ? 2 : 1)]);
  }

  await pi.terminal.waitUntil(() => suggesting(requests, "sum up").length > 0);
  const suggestions = requests.filter(({ isSuggestion }) => isSuggestion);
  await pi.terminal.waitUntil(() => counted().length === suggestions.length);
  expect(counted().map(({ usage }) => usage.cacheRead)).toEqual(
    suggestions.map(({ answer }) => answer?.usage.cached),
  );
  const total = (key: "input" | "cached") =>
    [...suggestions, ...speculated, ...replayed].reduce(
      (sum, { answer }) => sum + (answer?.usage[key] ?? 0),
      0,
    );
  await command(
    pi,
    "/forerun",
    `${Math.round((100 * total("cached")) / total("input"))}% of background input`,
  );
});

it("asks another provider's fast model with its own key, no thinking and the newest 40 entries", async () => {
  const main = await provide("anthropic");
  const fast = await provide("dashscope");
  const pi = await start([main, fast], { fastModel: "dashscope/qwen-plus" });
  await runsAhead(pi, "look around");
  pi.terminal.press("tab");
  await turnEnds(pi, "make it two");
  await runsAhead(pi, "what now");

  expect(main.requests.filter(({ isSuggestion }) => isSuggestion)).toEqual([]);
  expect(answering(main.requests, "make it two")).toHaveLength(3);
  expectExtends(answering(main.requests, "make it two")[0], answering(main.requests, "look around").at(-1));
  expect(JSON.stringify(main.requests)).not.toContain("key-of-dashscope");
  for (const { isSuggestion, headers, body, model } of fast.requests) {
    expect({ isSuggestion, model }).toEqual({ isSuggestion: true, model: "qwen-plus" });
    expect(headers).toMatchObject({
      authorization: "Bearer key-of-dashscope",
      "x-tenant": "dashscope",
      "x-dashscope-cachecontrol": "enable",
    });
    expect(body).toMatchObject({ enable_thinking: false });
  }
  expect(JSON.stringify(fast.requests)).not.toContain("key-of-anthropic");

  // Between the system prompt and the question: of one long turn its prompt and its end, or else whole turns.
  const windowAfter = (prompt: string) => suggesting(fast.requests, prompt)[0]?.items.slice(1, -1) ?? [];
  expect(windowAfter("look around")).toHaveLength(40);
  expect(windowAfter("look around").slice(0, 2)).toMatchObject([
    { content: "look around" },
    { role: "assistant" },
  ]);
  expect(windowAfter("what now")[0]).toMatchObject({ content: "make it two" });
});

describe("a provider from another extension", () => {
  const preamble = (baseUrl: string) => `
    import { createProvider, openAICompletionsApi } from "@earendil-works/pi-ai";
    const api = "openai-completions";
    const baseUrl = "${baseUrl}";
    const client = openAICompletionsApi();
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
    const model = { id: "own", name: "Own", reasoning: false, input: ["text"], cost, contextWindow: 1e6, maxTokens: 8000 };
    const streamSimple = (model, context, options) =>
      client.streamSimple(model, context, { ...options, headers: { ...options.headers, "x-through": "acme" } });`;
  const REGISTRATIONS = {
    "a config": `pi.registerProvider("acme", { api, baseUrl, apiKey: "key-of-acme", models: [model], streamSimple })`,
    "a native provider": `pi.registerProvider(createProvider({
      id: "acme",
      auth: { apiKey: { name: "Acme", resolve: async () => ({ auth: { apiKey: "key-of-acme" } }) } },
      models: [{ ...model, api, baseUrl, provider: "acme" }],
      api: { stream: client.stream, streamSimple },
    }))`,
  };

  it.for(Object.entries(REGISTRATIONS))(
    "keeps working as %s, also after /reload and /new",
    async ([, registration]) => {
      const { url, requests } = await startWire("openai-chat", script);
      const pi = await startPi({
        script: () => ({ status: 400 }),
        files: { "b.txt": "other\n" },
        settings: { forerun: { maxWasteShare: 10 } },
        extensions: { "acme.ts": `${preamble(url)}\nexport default (pi) => ${registration};` },
        // Not as the default model: pi may pick that before it has checked a native provider's key.
        args: ["--model", "acme/own"],
      });
      async function expectReplay() {
        const from = requests.length;
        pi.write({ "a.txt": `two\n${REST}` });
        await runsAhead(pi, "what now");
        pi.terminal.press("tab");
        await turnEnds(pi, "make it three");
        const turn = requests.slice(from);
        expect(answering(turn, "make it three").map(({ step }) => step)).toEqual([0, 1, 2]);
        expectExtends(answering(turn, "make it three")[0], answering(turn, "what now")[0]);
        expect(pi.read("a.txt")).toBe(`three\n${REST}`);
      }
      await expectReplay();
      await command(pi, "/reload", /Reloaded/);
      await expectReplay();
      await command(pi, "/new", /New session/i);
      await expectReplay();

      expect(pi.requests).toEqual([]);
      for (const { headers } of requests)
        expect(headers).toMatchObject({ authorization: "Bearer key-of-acme", "x-through": "acme" });
    },
  );
});
