// biome-ignore-all lint/suspicious/noExplicitAny: two clients' messages pass through here unread.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { ai, tool as openCodeTool } from "@opencode/ai";
import { Alibaba, Anthropic, Google, OpenAI } from "@opencode/ai/providers";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { project } from "./support/overlay-project.ts";
import { limitOf, prefixOf, signatureOf, startWire, type WireFormat } from "./support/wire.ts";
import { call, clientFor, story, until } from "./support/wire-agent.ts";
import { wireHost } from "./support/wire-host.ts";

const FIX = story(
  { reasoning: "Read it first.", text: "Looking, déjà.", calls: [call("read_file", { path: "a.txt" })] },
  { reasoning: "Both.", calls: [call("read_file", { path: "b.txt" }), call("read_file", { path: "a.txt" })] },
  { reasoning: "All is well.", text: "It is fixed now." },
);
const script = (request) =>
  request.prompt === "hello" && !request.isSuggestion
    ? { reasoning: "A greeting.", text: "Hi." }
    : FIX(request);

/** Runs one turn with the client's own loop, adds it to `messages`, and gives its last text. */
type Client = (url: string, messages: any[], read: (args: any) => Promise<string>) => Promise<string>;

const aiSdk =
  (model: (url: string) => any, options: object = {}, run: any = streamText): Client =>
  async (url, messages, execute) => {
    vi.stubGlobal("AI_SDK_LOG_WARNINGS", false);
    const tools = { read_file: tool({ inputSchema: z.object({ path: z.string() }), execute }) };
    const settings = { tools, instructions: "Be brief.", reasoning: "high", stopWhen: stepCountIs(9) };
    const result = await run({ model: model(url), messages, ...settings, ...options });
    messages.push(...(await result.responseMessages));
    return result.text;
  };

const openCode =
  (provider: any, model: (configured: any) => any): Client =>
  async (baseURL, messages, execute) => {
    const input = { type: "object", properties: { path: { type: "string" } } };
    const result = await ai.collect(
      ai.loop({
        model: model(provider.configure({ baseURL, apiKey: "scripted" })),
        system: "Be brief.",
        maxTokens: 32_000,
        messages,
        tools: [openCodeTool({ name: "read_file", description: "Reads.", input, execute } as any)],
      }),
    );
    messages.push(...result.messages);
    return result.text;
  };

const MARKER = { anthropic: { cacheControl: { type: "ephemeral" } } };
const sdk = (format: WireFormat, options?: object, run?: unknown) =>
  [format, aiSdk((url) => clientFor(format, url), options, run)] as const;
const compatible = (baseURL) =>
  createOpenAICompatible({ name: "local", baseURL, includeUsage: true })("qwen");
const unstored = { providerOptions: { openai: { store: false } } };
const markLast = ({ messages }) => ({
  messages: messages.map((each, at) => ({
    ...each,
    providerOptions: at === messages.length - 1 ? MARKER : undefined,
  })),
});

const CLIENTS: Record<string, readonly [WireFormat, Client]> = {
  "AI SDK, compatible chat": ["openai-chat", aiSdk(compatible)],
  "AI SDK, compatible chat, not streamed": ["openai-chat", aiSdk(compatible, {}, generateText)],
  "AI SDK, responses": sdk("openai-responses", unstored),
  "AI SDK, responses, not streamed": sdk("openai-responses", unstored, generateText),
  "AI SDK, Anthropic": sdk("anthropic", { prepareStep: markLast }),
  "AI SDK, Anthropic, not streamed": sdk("anthropic", { prepareStep: markLast }, generateText),
  "AI SDK, Gemini": sdk("gemini"),
  "AI SDK, Gemini, not streamed": sdk("gemini", {}, generateText),
  "OpenCode, chat": ["openai-chat", openCode(OpenAI, (it) => it.chat("gpt-5"))],
  "OpenCode, chat with markers": ["dashscope", openCode(Alibaba, (it) => it.chat("qwen3-max"))],
  "OpenCode, responses": ["openai-responses", openCode(OpenAI, (it) => it.responses("gpt-5"))],
  "OpenCode, Anthropic": ["anthropic", openCode(Anthropic, (it) => it.model("claude-sonnet-4-5"))],
  "OpenCode, Gemini": ["gemini", openCode(Google, (it) => it.model("gemini-2.5-pro"))],
};
/** These send an answer back in another form than a fork has it: without its reasoning, or as an id. */
const ABRIDGING: typeof CLIENTS = {
  "AI SDK, OpenAI chat": sdk("openai-chat"),
  "AI SDK, stored responses": sdk("openai-responses"),
};

async function play(format: WireFormat, client: Client, suggestions = true) {
  const { root } = project({ "a.txt": "one\r\n", "b.txt": "two" });
  const { origin, url, requests } = await startWire(format, script);
  const host = await wireHost(root, origin, { suggestions });
  const messages: any[] = [];
  let ranLive = 0;
  let calls = 0;
  const read = async (args) => {
    const recorded = requests.flatMap(({ answer }) => answer?.calls ?? [])[calls++];
    const id = format === "gemini" ? undefined : recorded?.id;
    const served = await host.forerun.retire({ id, name: "read_file", args });
    if (!served) ranLive++;
    return served?.text ?? readFile(join(root, args.path), "utf8");
  };
  const say = async (content: string) => {
    messages.push({ role: "user", content });
    const text = await client(url.replace(origin, host.origin), messages, read);
    await host.turnEnded();
    return text;
  };
  await say("hello");
  const guesses = () => host.events.filter((each) => each.type === "spent" && each.account === "suggestion");
  if (suggestions) await until(() => expect(guesses()).toHaveLength(2));
  const ahead = [...requests];
  const text = await say("fix it");
  const asked = requests.filter((each) => each.prompt === "fix it" && !each.isSuggestion);
  return { ...host, ahead, asked, text, ranLive, say, requests };
}

test.each(Object.entries({ ...CLIENTS, ...ABRIDGING }))(
  "%s: a whole turn is served, and the model is asked each step once",
  async (_, [format, client]) => {
    const { asked, ahead, text, ranLive, events } = await play(format, client);
    expect(events).toContainEqual(expect.objectContaining({ type: "replayed", retired: 6 }));
    expect({ text, ranLive }).toEqual({ text: "It is fixed now.", ranLive: 0 });
    expect(asked).toEqual(ahead.slice(2, 5));
  },
);

describe.each(Object.entries(CLIENTS))("%s", (_, [format, client]) => {
  test("forks read the cache, and say what the client says in a live turn", async () => {
    const { ahead, asked, events } = await play(format, client);
    const [main, guess, first, second, third, nextGuess] = ahead;
    for (const [before, fork] of [
      [main, guess],
      [main, first],
      [first, second],
      [second, third],
      [third, nextGuess],
    ]) {
      expect(prefixOf(fork, before)).toBe(prefixOf(before));
      expect(fork.answer?.usage.cached).toBeGreaterThanOrEqual(before.answer?.usage.input ?? Number.NaN);
      expect(fork.marked).toHaveLength(main.marked.length);
    }
    expect(guess.marked).not.toContain(guess.items.length - 1);
    if (limitOf(main) === undefined) expect(limitOf(guess)).toBeUndefined();
    else {
      expect(limitOf(guess)).toBeLessThan(limitOf(main));
      expect(limitOf(guess)).toBeGreaterThan(guess.body.thinking?.budget_tokens ?? 0);
    }
    expect(events).toContainEqual(
      expect.objectContaining({ account: "suggestion", usage: guess.answer?.usage }),
    );
    expect(JSON.stringify(third.items)).toContain(/chat|dash/.test(format) ? "Both." : signatureOf("Both."));

    const live = await play(format, client, false);
    expect(asked.map(asSeen)).toEqual(live.asked.map(asSeen));
  });
});

/** Leaves out what the model does not see: ids, defaults, and whether a lone text is in a block. */
const asSeen = ({ setup, items, marked }) =>
  JSON.parse(JSON.stringify({ setup, items, marked }), (key, value) => {
    if (key === "content" && value?.length === 1 && value[0].type === "output_text") return value[0].text;
    return /^(id|status|annotations)$/.test(key) || value === "message" ? undefined : value;
  });
