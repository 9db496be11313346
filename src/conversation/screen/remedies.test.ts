import { expect, test } from "vitest";
import { REMEDIES, remedyFor } from "./remedies.ts";

test.each(REMEDIES)("no earlier row takes $example", ({ example, remedy }) => {
  expect(remedyFor("withheld", example)).toBe(remedy);
});

test("a reason in a host's own words has a remedy too", () => {
  expect(remedyFor("withheld", "a dialog was open")).toBe("You can still ask for a guess.");
});
