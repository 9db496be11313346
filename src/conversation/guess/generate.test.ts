import { expect, test } from "vitest";
import type { ModelCallOptions, Usage } from "../../base/host.ts";
import { generateSuggestions, MAX_GUESS_TOKENS } from "./generate.ts";

async function guess(reply: string, usage?: Usage, onUsage?: (usage: Usage) => void) {
  let sent: ModelCallOptions | undefined;
  const { candidates, withheld } = await generateSuggestions<string, undefined>(
    {
      async callModel(_, options) {
        sent = options;
        if (usage) options.onUsage?.(usage);
        return { message: reply, usage };
      },
      messages: {
        user: (text) => text,
        toolResults: () => [],
        read: (text) => ({ role: "assistant", text, calls: [] }),
      },
    },
    { model: "scripted", generationConfig: undefined, history: [] },
    { onUsage },
  );
  return { texts: candidates.map(({ text }) => text), withheld, sent };
}

const REPLY = "0.3 push it\n0.5 commit all but the";

test("the host is given the limit, and its usage reaches the caller", async () => {
  const seen: Usage[] = [];
  const { sent } = await guess(REPLY, { input: 9, output: 12 }, (usage) => seen.push(usage));
  expect(sent).toMatchObject({ purpose: "suggestion", maxOutputTokens: MAX_GUESS_TOKENS });
  expect(seen).toEqual([{ input: 9, output: 12 }]);
});

test("the line that the limit cut is dropped", async () => {
  const usage = { input: 9, output: MAX_GUESS_TOKENS };
  expect((await guess(REPLY, usage)).texts).toEqual(["push it"]);
  expect((await guess(`${REPLY} docs\n`, usage)).texts).toEqual(["commit all but the docs", "push it"]);
  expect((await guess("0.5 commit all", usage)).withheld).toBe("the reply was cut off before a guess");
});

test("with no usage, a long reply is taken to be cut", async () => {
  expect((await guess(`<think>${"hm ".repeat(MAX_GUESS_TOKENS)}</think>\n${REPLY}`)).texts).toEqual([
    "push it",
  ]);
  expect((await guess(REPLY)).texts).toHaveLength(2);
});

test("a reply that ran past the limit was not cut by it, unless it ends where a thinking model's limit does", async () => {
  expect((await guess(REPLY, { input: 9, output: 3 * MAX_GUESS_TOKENS + 70 })).texts).toHaveLength(2);
  expect((await guess(REPLY, { input: 9, output: 9 * MAX_GUESS_TOKENS })).texts).toHaveLength(1);
});
