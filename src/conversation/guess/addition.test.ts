import { expect, test } from "vitest";
import { additionTo, mayAddTo, NO_STEP } from "./addition.ts";

test.for([
  ["commit this", "commit this and push it", "push it"],
  ["commit this", "Commit this, then open a PR", "open a PR"],
  ["commit this", "commit this. Also update the docs ", "update the docs"],
  ["commit and push", "commit and push and then tag it", "tag it"],
  ["yes", "ok, and run the tests", "run the tests"],
  ["commit this", "commit this to main", undefined],
  ["commit this", "commit this but push later", undefined],
  ["commit this", "commit this, if it builds", undefined],
  ["commit this", "commit this and push only the tag", undefined],
  ["yes", "yes, and don't touch the lockfile", undefined],
  ["commit this", "commit this and then", undefined],
  ["commit", "commits and tags are mixed up", undefined],
])("after the guess %j, %j adds %j", ([guess, typed, rest]) => {
  expect(additionTo(guess, typed)).toBe(rest);
});

test.for(NO_STEP)("nothing is added where $why", ({ pattern, example }) => {
  expect(pattern.test(example)).toBe(true);
  expect(additionTo("commit this", `commit this, ${example}`)).toBeUndefined();
});

test("every start of an addition may yet be one, and other words may not", () => {
  const typed = "commit this, and then push it";
  for (let length = "commit this".length; length <= typed.length; length++)
    expect([length, mayAddTo("commit this", typed.slice(0, length))]).toEqual([length, true]);
  expect(["commit this to", "commit that"].some((text) => mayAddTo("commit this", text))).toBe(false);
});
