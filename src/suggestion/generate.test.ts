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
  [" \n", "the model had no guess"],
  ["0.4", "the guess has no word"],
  ["0.9 thanks a lot", "the guess is thanks or praise"],
  ["```\nnpm test\n```", "the reply was not a list of guesses"],
  ["a line\n".repeat(7), "the reply was not a list of guesses"],
])("says why %j gives none", (reply, withheld) => {
  expect(parseReply(reply)).toEqual({ candidates: [], withheld });
});
