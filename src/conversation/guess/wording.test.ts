import { expect, test } from "vitest";
import { mayComeToMean, meansTheSame } from "./wording.ts";

test.each([
  ["Commit this", "commit this"],
  ["COMMIT THIS.", "commit this"],
  ["  commit   this ", "commit this"],
  ["please commit this", "Commit this."],
  ["commit and push, please", "commit and push"],
  ["Yes, please fix parseDate.", "yes, fix parseDate"],
  ["open a pr for the parser", "Open a PR for the parser"],
  ["E\u0301cris les tests", "écris les tests"],
  ["提交。", "提交"],
  ["y", "yes"],
  ["Yes, please do!", "go ahead"],
  ["ok let’s do that", "yes please"],
])("%j means %j", (typed, guess) => {
  expect([meansTheSame(typed, guess), meansTheSame(guess, typed)]).toEqual([true, true]);
});

test.each([
  ["commit this?", "commit this"],
  ["yes?", "yes"],
  ["yes...", "yes"],
  ["yes, if the tests pass", "yes"],
  ["yes, but not the lockfile", "yes"],
  ["yes, commit", "yes"],
  ["ok", "yes, delete it"],
  ["no", "yes"],
  ["continue", "yes"],
  ["please don't", "please do"],
  ["please", "yes"],
  ["", "yes"],
  ["commit", "commit this"],
  ["rename it to Test", "rename it to test"],
  ["push to Main", "push to main"],
  ["open readme.md", "open README.md"],
  ["User is better", "user is better"],
  ["ParseDate too", "parseDate too"],
  ["run git add .", "run git add"],
  ["run git add .", "run git add .."],
  ['print "a  b"', 'print "a b"'],
  ["commit\nthis", "commit this"],
  ["make it say please", "make it say"],
  ["/Review", "/review"],
])("%j does not mean %j", (typed, guess) => {
  expect([meansTheSame(typed, guess), meansTheSame(guess, typed)]).toEqual([false, false]);
});

test.each([
  ["Please commit this", "commit this"],
  ["commit this, please", "commit this"],
  ["ok, go ahead please", "yes"],
])("every start of %j may come to mean %j", (typed, guess) => {
  const starts = Array.from(typed, (_, at) => typed.slice(0, at + 1));
  expect(starts.filter((start) => !mayComeToMean(start, guess))).toEqual([]);
});

test.each([
  ["yes, b", "yes"],
  ["n", "yes"],
  ["commit this a", "commit this"],
  ["ok", "commit this"],
])("%j cannot come to mean %j", (typed, guess) => {
  expect(mayComeToMean(typed, guess)).toBe(false);
});
