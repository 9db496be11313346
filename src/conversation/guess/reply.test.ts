import * as fc from "fast-check";
import { expect, test } from "vitest";
import { SUGGESTION_PROMPT } from "./prompt.ts";
import { parseReply, WRAPPERS } from "./reply.ts";

test.each([
  ["commit this", [["commit this", 1]]],
  ["Next prompt: commit this", [["commit this", 1]]],
  ["```\ncommit this\n```", [["commit this", 1]]],
  ["0.3 lint src/**/*.ts and __init__.py", [["lint src/**/*.ts and __init__.py", 0.3]]],
  ["100% /compact", [["/compact", 1]]],
  ["0.3 ./run the script", [["./run the script", 0.3]]],
  ["1 more test", [["1 more test", 1]]],
  [
    '0.4 "commit this"\r\n\r\n.25 push it\n',
    [
      ["commit this", 0.4],
      ["push it", 0.25],
    ],
  ],
  ["0.5 force push it\n0.3 push it\n0.1 Push it", [["push it", 0.3]]],
  [
    "do a\ndo b\ndo c\ndo d",
    [
      ["do a", 0.25],
      ["do b", 0.25],
      ["do c", 0.25],
    ],
  ],
])("reads the candidates of %j", (reply, expected) => {
  expect(parseReply(reply).candidates.map(({ text, confidence }) => [text, confidence])).toEqual(expected);
});

test.each([
  "0.1: commit this",
  "(0.1) commit this",
  "0.1 - commit this",
  "10% commit this",
  "0,1 commit this",
  "commit this (0.1)",
  "0.1\u3000commit this",
])("keeps the probability out of %j", (reply) => {
  expect(parseReply(reply).candidates).toEqual([{ text: "commit this", confidence: 0.1 }]);
});

test("a probability needs no space before Chinese", () => {
  expect(parseReply("0.1运行测试").candidates).toEqual([{ text: "运行测试", confidence: 0.1 }]);
});

test.each(["0.2.1 is the version", "bump it to 0.3"])("the number in %j is no probability", (text) => {
  expect(parseReply(text).candidates).toEqual([{ text, confidence: 1 }]);
});

test.each(WRAPPERS)("unwraps $example", ({ example }) => {
  expect(parseReply(example).candidates).toEqual([{ text: "push it", confidence: 1 }]);
});

test("guesses come out whole and sorted, however they are dressed", () => {
  const guesses = [
    { text: "fix the build", confidence: 0.6 },
    { text: "push it", confidence: 0.25 },
  ];
  const dress = fc.record({
    order: fc.shuffledSubarray(guesses, { minLength: 2 }),
    marker: fc.constantFrom("", "- ", "* ", "2. ", "1) ", "Guess 1: ", "- **Prediction:** "),
    words: fc.constantFrom("T", "**T**", '"T"', "`T`", "*T*"),
    line: fc.constantFrom(
      "P W",
      "**P** W",
      "P: W",
      "[P] W",
      "W (P)",
      "W - P",
      "W P",
      "W (probability: P)",
      "| P | W |",
      "W\n  Confidence: P",
    ),
    percent: fc.boolean(),
    around: fc.constantFrom(
      "L",
      "```\nL\n```",
      "```text\nL",
      "<think>\n0.9 deploy it\n</think>\n\nL",
      "0.9 deploy it\n</think>\nL",
      "L\n<thinking>\n0.9 deploy it",
      "Here are my guesses:\n\nL",
      "<answer>\nL\n</answer>",
    ),
  });
  fc.assert(
    fc.property(dress, ({ order, marker, words, line, percent, around }) => {
      const lines = order.map(({ text, confidence }) =>
        line
          .replace("P", percent ? `${confidence * 100}%` : `${confidence}`)
          .replace("W", words.replace("T", text))
          .replace(/^(?!\|)/, marker),
      );
      expect(parseReply(around.replace("L", lines.join("\n")))).toEqual({ candidates: guesses });
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("beside a rated guess, no other line is one", () => {
  const reply = `Now that it builds\n${"and so on\n".repeat(9)}0.3 push it\nhope that helps`;
  expect(parseReply(reply).candidates).toEqual([{ text: "push it", confidence: 0.3 }]);
});

test.each([
  "A commit seems likely",
  "The tests pass now.",
  "I fixed the typo in the parser",
  "To fix it:\n1. Open the file\n2. Change the limit",
  "50% of the tests fail\nIt is the parser",
  "```sh\nnpm test\n```",
  "a line\n".repeat(7),
])("%j is prose", (reply) => {
  expect(parseReply(reply)).toEqual({ candidates: [], withheld: "the reply was not a list of guesses" });
});

test.each([
  [" \n", "the model had no guess"],
  ["<think>\n0.5 push it", "the model had no guess"],
  [SUGGESTION_PROMPT, "the model repeated the request for a guess"],
  ["0.4 run the tests\n0.1 commit this\n", "the model repeated the request for a guess"],
  ["0.4", "the guess has no word"],
  ["0.9 thanks a lot", "the guess is thanks or praise"],
  ["0.9 **`!make install`**", "the guess is a shell escape"],
])("says why %j gives none", (reply, withheld) => {
  expect(parseReply(reply)).toEqual({ candidates: [], withheld });
});
