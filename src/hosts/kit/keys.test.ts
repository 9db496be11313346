import { expect, test } from "vitest";
import { manualClock } from "../../../test/support/manual-clock.ts";
import { FollowupController } from "../../conversation/screen/controller.ts";
import { KEY_REPEAT_MS, Keys, perform } from "./keys.ts";

/** A prompt box with nothing of a host in it. */
function box({ guesses = ["fix it"], destroys = false, dropsEarlyTab = false, ...shown } = {}) {
  const clock = manualClock();
  const input = new FollowupController({
    clock,
    needsConfirming: () => destroys,
    hasWork: () => shown.canPreview === true,
    onAdd: ({ rest }) => others.push(rest),
  });
  const offer = (texts) =>
    input.offer(
      texts.map((text) => ({ text, confidence: 0.5 })),
      { immediate: true },
    );
  offer(guesses);
  const sent: string[] = [];
  const others: string[] = [];
  const act = (intent) => {
    if (["guess", "preview", "turn-page", "close"].includes(intent.type))
      return void others.push(intent.type);
    const fill = perform(intent, input);
    if (fill?.send) sent.push(fill.text);
    else if (fill) input.type(fill.text);
  };
  const keys = new Keys({ act, clock, dropsEarlyTab });
  const press = (key) =>
    keys.press(key, {
      typed: input.typed,
      ghost: input.ghost,
      addition: input.addition,
      confirming: input.confirming,
      ...shown,
    });
  return { clock, input, offer, sent, others, press };
}

test("Tab sends the suggestion at once, and Enter does only with acceptOnEnter", () => {
  const plain = box();
  expect([plain.press("return"), plain.sent]).toEqual([false, []]);
  expect([plain.press("tab"), plain.sent]).toEqual([true, ["fix it"]]);
  const eager = box({ acceptOnEnter: true });
  expect([eager.press("return"), eager.sent]).toEqual([true, ["fix it"]]);
});

test("Tab held down neither confirms destructive work nor takes the next suggestion", () => {
  for (const destroys of [true, false]) {
    const { clock, offer, sent, press } = box({ destroys });
    press("tab");
    clock.advance(destroys ? 500 : 30);
    for (let repeat = 0; repeat < 20; repeat++) {
      if (!destroys) offer(["push it"]);
      expect(press("tab")).toBe(true);
      clock.advance(30);
    }
    clock.advance(1000);
    expect(sent).toEqual(destroys ? [] : ["fix it"]);
  }
});

test.each([
  [undefined, ["fix it"]],
  ["other", []],
])("a second Tab confirms after a moment, unless a key (%s) comes first", (key, expected) => {
  const { clock, sent, press } = box({ destroys: true });
  press("tab");
  clock.advance(500);
  press("tab");
  expect(sent).toEqual([]);
  if (key) press(key);
  clock.advance(KEY_REPEAT_MS);
  expect(sent).toEqual(expected);
});

test("a confirmation does not send a suggestion that has replaced the one on show", () => {
  const { clock, offer, sent, press, input } = box({ destroys: true });
  press("tab");
  clock.advance(500);
  press("tab");
  offer(["push it"]);
  clock.advance(KEY_REPEAT_MS);
  expect([sent, input.confirming]).toEqual([[], false]);
});

test("Tab completes a typed start, and another Tab sends it", () => {
  const { clock, input, sent, press } = box();
  input.type("fi");
  press("tab");
  expect([input.typed, sent]).toEqual(["fix it", []]);
  clock.advance(500);
  press("tab");
  clock.advance(KEY_REPEAT_MS);
  expect(sent).toEqual(["fix it"]);
});

test.each([true, false])(
  "with dropsEarlyTab %s, a Tab before the next suggestion is kept or not",
  (drops) => {
    const { clock, press } = box({ dropsEarlyTab: drops });
    press("tab");
    clock.advance(500);
    expect(press("tab")).toBe(drops);
    press("other");
    expect(press("tab")).toBe(false);
  },
);

test("Down cycles, Right fills the box, and Esc dismisses without taking the key", () => {
  const { input, sent, press } = box({ guesses: ["fix it", "push it"] });
  expect([press("down"), press("right"), input.typed]).toEqual([true, true, "push it"]);
  expect([press("right"), press("escape"), input.ghost, sent]).toEqual([false, false, undefined, []]);
});

test("Left opens the preview and turns its pages, and Esc closes it and keeps the suggestion", () => {
  const closed = box({ canPreview: true });
  expect([closed.press("left"), closed.others]).toEqual([true, ["preview"]]);
  const open = box({ canPreview: true, panelOpen: true });
  expect([open.press("left"), open.press("escape"), open.others]).toEqual([
    true,
    true,
    ["turn-page", "close"],
  ]);
  expect(open.input.ghost?.text).toBe("fix it");
  expect(box().press("left")).toBe(false);
});

test("Down on an empty line with no suggestion asks for one", () => {
  const { others, press } = box({ guesses: [] });
  expect([press("down"), others]).toEqual([false, ["guess"]]);
});

test("Tab takes a guess that has work and passes on the added step, and Enter is left to the host", () => {
  const idle = box();
  idle.input.type("fix it and push");
  expect(idle.press("tab")).toBe(false);

  const { input, press, clock, sent, others } = box({ canPreview: true, destroys: true });
  input.type("fix it and push");
  expect([press("return"), press("tab"), input.confirming, sent]).toEqual([false, true, true, []]);
  clock.advance(KEY_REPEAT_MS);
  press("tab");
  clock.advance(KEY_REPEAT_MS);
  expect([sent, others]).toEqual([["fix it"], ["push"]]);
});

test.for([
  ["tab", ["fix it"]],
  ["return", []],
] as const)(
  "Enter on a whole word of a guess with work makes the offer once, which %s answers",
  ([key, taken]) => {
    const { input, press, sent } = box({ canPreview: true });
    input.type("fi");
    expect(press("return")).toBe(false);
    input.type("fix");
    expect([press("return"), input.addition]).toEqual([true, { guess: "fix it", rest: "" }]);
    expect([press(key), sent]).toEqual([key === "tab", taken]);
  },
);
