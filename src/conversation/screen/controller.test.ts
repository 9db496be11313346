import { expect, test } from "vitest";
import { manualClock } from "../../../test/support/manual-clock.ts";
import { FollowupController } from "./controller.ts";

const CANDIDATES = ["commit this", "run the tests", "commit and push"].map((text) => ({
  text,
  confidence: 1,
}));

function offered() {
  const clock = manualClock();
  const changes = [];
  const input = new FollowupController({ clock, onChange: (change) => changes.push(change) });
  input.offer(CANDIDATES, { immediate: true });
  return { clock, input, changes };
}

test("a suggestion is neither shown nor accepted for 300 ms", () => {
  const { clock, input } = offered();
  input.offer(CANDIDATES);
  clock.advance(299);
  expect([input.ghost, input.accept(), input.current?.text]).toEqual([undefined, undefined, "commit this"]);
  clock.advance(1);
  expect(input.ghost).toEqual({ text: "commit this", rest: "commit this", position: 1, count: 3 });
});

test("an accept within 100 ms of another is ignored", () => {
  const { clock, input } = offered();
  expect(input.accept()).toBe("commit this");
  input.offer(CANDIDATES, { immediate: true });
  clock.advance(99);
  expect(input.accept()).toBeUndefined();
  clock.advance(1);
  expect(input.accept()).toBe("commit this");
});

test("typing narrows the candidates, and cycling stays among them", () => {
  const { input } = offered();
  input.type("Co");
  expect(input.ghost).toEqual({ text: "commit this", rest: "mmit this", position: 1, count: 2 });
  expect([1, 1, -1].map((step) => input.cycle(step) && input.ghost?.text)).toEqual([
    "commit and push",
    "commit this",
    "commit and push",
  ]);
  input.type("r");
  expect([input.ghost?.rest, input.cycle()]).toEqual(["un the tests", false]);
});

test("other text dismisses for good, also during the delay", () => {
  const { clock, input, changes } = offered();
  input.offer(CANDIDATES);
  input.type("x");
  input.type("");
  clock.advance(1000);
  expect([input.ghost, changes.at(-1)]).toEqual([undefined, "dismissed"]);
});

test("typing while a guess is on its way says so, and a box in use expects none", () => {
  const { input, changes } = offered();
  expect(input.expect()).toBe(true);
  input.type("c");
  expect([changes.at(-1), input.expect()]).toEqual(["dismissed", false]);
});
