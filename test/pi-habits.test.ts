import { expect, inject, test } from "vitest";
import { call, EDIT, stepsAsked, suggesting } from "./support/fix-story.ts";

const READY = /^ready/m;
const prompts = (pi) =>
  pi.sessionMessages().flatMap(({ role, content }) => (role === "user" ? content[0].text : []));
const enter = (pi, text) => {
  pi.terminal.paste(text);
  pi.terminal.press("enter");
};
/** Takes the suggestion, and checks that its turn costs no more model calls. */
async function isServed(pi) {
  await pi.waitForSuggestion("fix it");
  await pi.terminal.waitFor(READY);
  const before = stepsAsked(pi);
  pi.terminal.press("tab");
  await pi.terminal.waitFor("Fixed.");
  expect([stepsAsked(pi), pi.read("a.txt")]).toEqual([before, "one fix\n"]);
}

test("other words for a guess send its wording, which the screen says first, unless Esc is pressed", async () => {
  const turns = { "fix it": { steps: [EDIT, "Fixed."], next: "yes" }, yes: { steps: ["Agreed."] } };
  const pi = await suggesting([], { turns, columns: 60 });
  await pi.terminal.waitFor(READY);
  pi.terminal.type("Please fix it.");
  await pi.terminal.waitFor('Please fix it.  Enter sends "fix it"');
  pi.terminal.press("enter");
  await pi.waitForSuggestion("yes");
  pi.terminal.type("ok");
  await pi.terminal.waitFor('Enter sends "yes"');
  pi.terminal.press("escape");
  await pi.terminal.waitForGone("Enter sends");
  pi.terminal.press("enter");
  await pi.ended("OK.");
  expect([prompts(pi), stepsAsked(pi)]).toEqual([
    ["hi", "fix it", "ok"],
    [0, 1],
  ]);

  pi.submit("/forerun log 2");
  await pi.terminal.waitFor(/Turn 3: "ok".*Not served: you sent other words/s);
});

test("Tab takes a guess and then sends what was added, and Enter on its first word offers it", async () => {
  const turns = {
    "fix it": { steps: [EDIT, "Fixed."] },
    "push it": { steps: ["Pushed."], next: "tag it" },
    "tag it": { steps: ["Tagged."] },
  };
  const pi = await suggesting([], { turns, columns: 80 });
  await pi.terminal.waitFor(READY);
  pi.terminal.type("fix it and push it");
  await pi.terminal.waitFor('Tab takes "fix it", then sends "push it"');
  pi.terminal.press("tab");
  await pi.waitForSuggestion("tag it");
  await pi.terminal.waitFor(READY);
  pi.terminal.type("tag");
  await pi.terminal.waitFor("Tab complete");
  pi.terminal.press("enter");
  await pi.terminal.waitFor('Tab takes "tag it" · Enter sends your words');
  pi.terminal.press("tab");
  await pi.terminal.waitFor("Tagged.");
  expect([prompts(pi), stepsAsked(pi)]).toEqual([
    ["hi", "fix it", "push it", "tag it"],
    [0, 1],
  ]);
});

test("Down brings back a dismissed guess, and `!!` leaves its work alone", async () => {
  const pi = await suggesting([EDIT, "Fixed."]);
  await pi.terminal.waitFor(READY);
  pi.terminal.press("escape");
  await pi.terminal.waitForGone(READY);
  pi.terminal.press("down");
  await pi.waitForSuggestion("fix it");
  enter(pi, "!!echo $((6 * 7))");
  await pi.terminal.waitFor(/^ *42/m);
  await isServed(pi);
  expect(stepsAsked(pi)).toEqual([0, 1]);
});

test.skipIf(!inject("sandbox"))(
  "a finished command outlasts the user's own, and the guess runs live",
  async () => {
    const steps = [call("bash", { command: "echo once >> log.txt" }), "Fixed."];
    const pi = await suggesting(steps, { git: true });
    await pi.terminal.waitFor(READY);
    enter(pi, "!echo $((6 * 7))");
    await pi.terminal.waitFor(/^ *42/m);
    await pi.terminal.waitFor("1 command kept");
    await pi.waitForSuggestion("fix it");
    pi.terminal.press("tab");
    await pi.ended("Fixed.");
    pi.submit("/forerun log");
    await pi.terminal.waitFor(/you ran a command.*Served bash: echo once/s);
    expect([pi.read("log.txt"), stepsAsked(pi)]).toEqual(["once\n", [0, 1, 0, 1]]);
  },
);

test("a resumed conversation is sent nowhere before its next turn, and has its log", async () => {
  const pi = await suggesting(["Fixed."]);
  await pi.terminal.waitFor(READY);
  await pi.restart({ args: ["--continue"] });
  const before = pi.requests.length;
  pi.submit("/forerun guess");
  await pi.terminal.waitFor("no guess · there is no finished turn");
  expect(pi.requests).toHaveLength(before);
  pi.submit("/forerun log");
  await pi.terminal.waitFor(/Turn 1: "hi".*Guessed "fix it"/s);
});
