import { expect, inject, test } from "vitest";
import { call, EDIT, stepsAsked, suggesting } from "./support/fix-story.ts";

const READY = /^ready/m;
const settings = { forerun: { maxWasteShare: 10 }, compaction: { keepRecentTokens: 1 } };
const prompts = (pi) =>
  pi.sessionMessages().flatMap(({ role, content }) => (role === "user" ? content[0].text : []));
const guesses = (pi) => pi.requests.filter(({ isSuggestion }) => isSuggestion);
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
  await pi.terminal.waitFor("OK.");
  expect([prompts(pi), stepsAsked(pi)]).toEqual([
    ["hi", "fix it", "ok"],
    [0, 1],
  ]);

  await pi.terminal.waitForGone("Working");
  pi.submit("/forerun log 2");
  await pi.terminal.waitFor(/Turn 3: "ok".*Not served: you sent other words/s);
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

test("after a command, a model switch and a compaction the guess is run again on what pi then sends", async () => {
  const pi = await suggesting([EDIT, "Fixed."], { settings });
  for (const [round, command] of ["!echo marker", "/model scripted-fast", "/compact"].entries()) {
    await pi.terminal.waitUntil(() => stepsAsked(pi).length === 2 * (round + 1));
    await pi.terminal.waitFor(READY);
    enter(pi, command);
  }
  await pi.terminal.waitUntil(() => stepsAsked(pi).length === 8);
  await isServed(pi);
  const [, afterCommand, afterSwitch] = pi.requestsFor("fix it").filter(({ step }) => step === 0);
  expect([afterCommand.raw.includes("echo marker"), afterSwitch.model]).toEqual([true, "scripted-fast"]);
});

test.skipIf(!inject("sandbox"))("over the budget, a finished command outlasts the user's own", async () => {
  const steps = [call("bash", { command: "echo once >> log.txt" }), "Fixed."];
  const pi = await suggesting(steps, { git: true });
  await pi.terminal.waitFor(READY);
  enter(pi, "!git status");
  await pi.terminal.waitFor("1 command kept · waste is");
  await pi.waitForSuggestion("fix it");
  pi.terminal.press("tab");
  await pi.terminal.waitFor("Fixed.");
  pi.submit("/forerun log");
  await pi.terminal.waitFor(/you ran a command\s+→ Start it with !!.*Served bash: echo once/s);
  expect(pi.read("log.txt")).toBe("once\n");
});

test("what the user's command read from a denied file is not sent ahead", async () => {
  const pi = await suggesting(["Fixed."], { settings, files: { ".env": "WORD=swordfish\n" } });
  enter(pi, "!cat .env");
  await pi.terminal.waitFor("not run ahead · your command's output may hold a secret");
  expect(pi.requests.filter(({ raw }) => raw.includes("swordfish"))).toEqual([]);
});

test("a resumed conversation gets a guess, whose work is served", async () => {
  const pi = await suggesting([EDIT, "Fixed."], { settings });
  await pi.restart({ args: ["--continue"] });
  await isServed(pi);
});

test.each([
  [
    "context",
    `({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("Hello", "***")) })`,
  ],
  [
    "before_provider_request",
    `({ payload }) => JSON.parse(JSON.stringify(payload).replaceAll("Hello", "***"))`,
  ],
])("a resumed conversation that a %s hook filters is not sent without it", async (event, hook) => {
  const extensions = { "filter.ts": `export default (pi) => pi.on("${event}", ${hook});` };
  const turns = { "fix it": { steps: ["Fixed."], next: "say bye" } };
  const pi = await suggesting([], { settings, extensions, turns });
  pi.terminal.press("tab");
  await pi.waitForSuggestion("say bye");
  await pi.restart({ args: ["--continue"] });
  const before = guesses(pi).length;
  pi.submit("/forerun guess");
  await pi.terminal.waitFor("no guess · pi's next request cannot be rebuilt");
  expect(guesses(pi)).toHaveLength(before);
});
