import { expect, test } from "vitest";
import { parseReply } from "./generate.ts";

test.each([
  ["commit this", [["commit this", 1]]],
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
      ["do a", 1],
      ["do b", 1],
      ["do c", 1],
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

test("a probability needs no space before Chinese, and a version number is none", () => {
  expect(parseReply("0.1运行测试\n0.2.1 is the version\nbump it to 0.3").candidates).toEqual([
    { text: "运行测试", confidence: 0.1 },
    { text: "0.2.1 is the version", confidence: 1 },
    { text: "bump it to 0.3", confidence: 1 },
  ]);
});

test.each([
  [" \n", "the model had no guess"],
  ["0.4", "the guess has no word"],
  ["0.9 thanks a lot", "the guess is thanks or praise"],
  ["```\nnpm test\n```", "the reply was not a list of guesses"],
  ["a line\n".repeat(7), "the reply was not a list of guesses"],
])("says why %j gives none", (reply, withheld) => {
  expect(parseReply(reply)).toEqual({ candidates: [], withheld });
});
