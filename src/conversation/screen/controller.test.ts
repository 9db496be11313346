import { expect, test } from "vitest";
import { manualClock } from "../../../test/support/manual-clock.ts";
import { FollowupController } from "./controller.ts";

const CANDIDATES = ["commit this", "run the tests", "commit and push"].map((text) => ({
  text,
  confidence: 1,
}));

function offered(candidates = CANDIDATES, options = {}) {
  const clock = manualClock();
  const changes = [];
  const input = new FollowupController({ clock, onChange: (change) => changes.push(change), ...options });
  input.offer(candidates, { immediate: true });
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

test("other text dismisses, also during the delay, until the box is empty again", () => {
  const { clock, input, changes } = offered();
  input.offer(CANDIDATES);
  input.type("x");
  clock.advance(1000);
  expect([input.ghost, input.current, changes.at(-1)]).toEqual([undefined, undefined, "dismissed"]);
  input.type("");
  expect(input.ghost).toBeUndefined();
  clock.advance(300);
  expect(input.ghost?.text).toBe("commit this");
});

test("a typo that is taken back shows the suggestion at once", () => {
  const { input } = offered();
  for (const text of ["ru", "rux", "ru"]) input.type(text);
  expect(input.ghost?.rest).toBe("n the tests");
});

test("what was dismissed by hand waits for an emptied box or a recall, and never outlives a prompt", () => {
  const { clock, input } = offered();
  input.dismiss();
  input.type("co");
  expect(input.ghost).toBeUndefined();
  expect([input.recall(), input.ghost?.rest]).toEqual([true, "mmit this"]);
  input.dismiss();
  input.type("");
  input.clear();
  clock.advance(300);
  expect([input.ghost, input.recall()]).toEqual([undefined, false]);
});

test("only a start that was typed is completed", () => {
  const { input } = offered();
  expect(input.complete()).toBeUndefined();
  input.type("Co");
  expect([input.complete(), input.complete(), input.accept()]).toEqual([
    "commit this",
    undefined,
    "commit this",
  ]);
});

test("other words for a suggestion never dismiss it, and give its wording only to a host that asks", () => {
  const { input, changes } = offered([{ text: "yes", confidence: 1 }], { mayStandIn: () => true });
  const typed = "Ok, go ahead.";
  for (let length = 1; length <= typed.length; length++) input.type(typed.slice(0, length));
  expect(changes).not.toContain("dismissed");
  expect([input.ghost, input.accept(), input.wording]).toEqual([undefined, undefined, "yes"]);
  input.type("Ok, go ahead?");
  expect([input.wording, input.reword(), changes.at(-1)]).toEqual([undefined, undefined, "dismissed"]);
  input.type("y");
  expect([input.reword(), changes.at(-1)]).toEqual(["yes", "accepted"]);
});

test("there is no other wording after a dismissal, or for a suggestion that may not stand in", () => {
  const [dismissed, plain] = [offered(CANDIDATES, { mayStandIn: () => true }), offered()];
  for (const { input } of [dismissed, plain]) input.type("Commit this.");
  expect([dismissed.input.wording, plain.input.wording]).toEqual(["commit this", undefined]);
  dismissed.input.dismiss();
  expect(dismissed.input.wording).toBeUndefined();
});

test("typing while a guess is on its way says so, and a box in use expects none", () => {
  const { input, changes } = offered();
  expect(input.expect()).toBe(true);
  input.type("c");
  expect([changes.at(-1), input.expect()]).toEqual(["dismissed", false]);
});
