import { describe, expect, test } from "vitest";
import { prefixOf, signatureOf, WIRE_FORMATS, type WireFormat } from "./support/wire.ts";
import { agent, call, story, until } from "./support/wire-agent.ts";

const THOUGHTS = ["A greeting, déjà vu.", "Read it first.", "Now write it.", "All is well."];
const FIX = story(
  { reasoning: THOUGHTS[1], text: "Looking.", calls: [call("read_file", { path: "a.txt" })] },
  {
    reasoning: THOUGHTS[2],
    // Live, siblings run at once, so these two must not depend on each other.
    calls: [call("write_file", { path: "b.txt", content: "new\n" }), call("read_file", { path: "a.txt" })],
  },
  { reasoning: THOUGHTS[3], text: "It is fixed now." },
);
const script = (request) =>
  request.prompt === "hello" && !request.isSuggestion
    ? { reasoning: THOUGHTS[0], text: "Hi." }
    : FIX(request);

const MARKER = { anthropic: { cacheControl: { type: "ephemeral" } } };

/** What a program that cares for its cache passes to each provider. */
const SDK: Record<WireFormat, object> = {
  "openai-chat": { providerOptions: { openai: { promptCacheKey: "chat-1" } } },
  "openai-responses": { providerOptions: { openai: { promptCacheKey: "chat-1", store: false } } },
  anthropic: {
    prepareStep: ({ messages }) => ({
      messages: messages.map((each, at) => ({
        ...each,
        providerOptions: at === messages.length - 1 ? MARKER : undefined,
      })),
    }),
  },
  gemini: { providerOptions: { google: { thinkingConfig: { includeThoughts: true } } } },
  dashscope: { providerOptions: { alibaba: { preserveThinking: true } } },
};

/** OpenAI's chat format has no place for reasoning, and DashScope does not sign it. */
const SENT_BACK: Record<WireFormat, (thought: string) => string[]> = {
  "openai-chat": () => [],
  "openai-responses": (thought) => [thought, signatureOf(thought)],
  anthropic: (thought) => [thought, signatureOf(thought)],
  gemini: (thought) => [thought, signatureOf(thought)],
  dashscope: (thought) => [thought],
};

async function play(format: WireFormat, driver, suggestions = true, sdk = SDK[format]) {
  const program = await agent({
    script,
    format,
    driver,
    sdk: { reasoning: "high", ...sdk },
    settings: { suggestions },
  });
  await (suggestions ? program.speculate() : program.say("hello"));
  // The pipelined suggestion.
  if (suggestions) await until(() => expect(program.events.filter(isSuggestionSpend)).toHaveLength(2));
  await program.say("fix it");
  await program.say("thanks");
  return program;
}

const isSuggestionSpend = (event) => event.type === "spent" && event.account === "suggestion";

describe.each(WIRE_FORMATS)("%s", (format) => {
  describe.each(["streamText", "generateText"])("through %s", (driver) => {
    test("each fork extends the request before it, and its cached tokens are read", async () => {
      const { requests, events } = await play(format, driver);
      const [main, guess, first, second, third, nextGuess] = requests;
      const pairs = [
        [guess, main],
        [first, main],
        [second, first],
        [third, second],
        [nextGuess, third],
      ];
      for (const [fork, before] of pairs) {
        expect(prefixOf(fork, before)).toBe(prefixOf(before));
        expect(fork.answer.usage.cached).toBeGreaterThanOrEqual(main.answer.usage.input);
      }
      const spent = (account) =>
        events
          .filter((event) => event.type === "spent" && event.account === account)
          .map(({ usage }) => usage);
      expect(spent("used")).toEqual([first, second, third].map(({ answer }) => answer.usage));
      expect(spent("suggestion")[0]).toEqual(guess.answer.usage);
    });

    test("a replayed turn with reasoning repeats no call, and sends what a live turn sends", async () => {
      const sent = ({ requests, root }) =>
        requests
          .filter(({ isSuggestion, prompt }) => !isSuggestion && prompt !== "commit this")
          .map((request) =>
            prefixOf(request)
              .replaceAll(root, "ROOT")
              // Made up by the client, or numbered by the server.
              .replace(/"id": "(\w{16}|(rs|msg)_\d+)"/g, "ID"),
          );
      const ahead = await play(format, driver);
      expect(ahead.asked()).toEqual([0, 1, 2]);
      expect(sent(ahead)).toEqual(sent(await play(format, driver, false)));
      for (const piece of THOUGHTS.flatMap(SENT_BACK[format])) expect(sent(ahead).at(-1)).toContain(piece);
    });
  });
});

test("OpenAI's stored items are referred to ahead as they are live", async () => {
  const { asked, requests } = await play("openai-responses", "streamText", true, {});
  expect(asked()).toEqual([0, 1, 2]);
  expect(requests[4].items).toContainEqual({ type: "item_reference", id: "rs_3" });
});

describe("on DashScope", () => {
  test("main and forked requests alike carry the header and the markers", async () => {
    const { requests } = await play("dashscope", "streamText");
    expect(requests.filter(({ isSuggestion }) => isSuggestion)).not.toEqual([]);
    for (const { headers, marked, items, isSuggestion } of requests.filter(({ answer }) => answer)) {
      expect(headers["x-dashscope-cachecontrol"]).toBe("enable");
      expect([marked[0], marked.at(-1)]).toEqual([0, items.length - (isSuggestion ? 2 : 1)]);
      expect(marked.length).toBeLessThanOrEqual(4);
    }
  });

  test("a program's own markers are the only ones", async () => {
    const providerOptions = { alibaba: { cacheControl: { type: "ephemeral" } } };
    const instructions = { role: "system", content: "Be brief.", providerOptions };
    const { requests } = await play("dashscope", "streamText", true, { instructions });
    expect(new Set(requests.map(({ marked }) => marked.join()))).toEqual(new Set(["0"]));
  });
});

test("other providers get neither", async () => {
  const { requests } = await play("openai-chat", "streamText");
  expect(requests.flatMap(({ headers, marked }) => headers["x-dashscope-cachecontrol"] ?? marked)).toEqual(
    [],
  );
});
