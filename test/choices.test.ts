import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { likeliestOption } from "../src/hosts/kit/likeliest-option.ts";
import { askingHost, read, until, write } from "./support/asking-host.ts";

const ASK = { name: "ask_user", args: { question: "Which?" } };
const assumed = { label: "Tabs", result: { text: "tabs" } };

/** A turn that has stopped at a question, whose later steps depend on the answer. */
async function atQuestion(steps, options = {}) {
  const agent = await askingHost({ go: [[ASK], ...steps] }, { files: { "a.txt": "old\n" }, ...options });
  const [call] = await agent.next("go");
  await agent.ask(call, { assumed });
  await agent.stopped();
  const choose = (text) => {
    agent.host.tools.ask_user = { execute: async () => ({ text }) };
    return agent.yes(call);
  };
  return { ...agent, call, choose };
}
const writesAnswer = ({ toolResults }) => [write("a.txt", `${toolResults[0]}\n`)];

test("the likeliest answer is marked as ready, changes nothing until it is given, and is then served", async () => {
  const agent = await atQuestion([writesAnswer]);
  expect(agent.effect(agent.call)).toEqual([
    'Ready if you choose "Tabs": the rest of the turn · 1 file +1 −1',
    'Warning: with "Tabs" it destroys what was in a.txt',
  ]);
  await agent.choose("tabs");
  const [edit] = await agent.next();
  expect(agent.read("a.txt")).toBe("old\n");
  await agent.yes(edit);
  await agent.next();
  expect([agent.read("a.txt"), agent.stepsAsked("go"), agent.ranLive]).toEqual([
    "tabs\n",
    [0, 1, 2],
    ["ask_user"],
  ]);
  const { lines, confirm } = await agent.forerun.undo();
  await confirm();
  expect([agent.read("a.txt"), JSON.stringify(lines).includes("live")]).toEqual(["old\n", false]);
});

test("after another answer nothing of the work is served, and its cost is waste", async () => {
  const agent = await atQuestion([writesAnswer]);
  await agent.choose("spaces");
  await agent.yes((await agent.next())[0]);
  expect([agent.read("a.txt"), agent.stepsAsked("go")]).toEqual(["spaces\n", [0, 1, 2, 1]]);
  expect(agent.events.filter(({ account }) => account === "wasted")).toHaveLength(2);
  expect(agent.events.find(({ type }) => type === "replayed").reason).toBe("you gave another answer");
});

test("work that goes stale while the question is open is done again", async () => {
  const agent = await atQuestion([[read("a.txt")]]);
  writeFileSync(join(agent.host.cwd, "a.txt"), "saved\n");
  await agent.later(() => agent.events.filter(({ type }) => type === "stopped").length > 1);
  await agent.choose("tabs");
  await agent.yes((await agent.next())[0]);
  await agent.next();
  expect([agent.params.history.at(-1).content, agent.ranLive]).toEqual(["Saw: saved\n", ["ask_user"]]);
});

test("over the budget, no model call is made for an answer", async () => {
  const agent = await atQuestion([writesAnswer], { settings: { maxWasteShare: 0 } });
  await agent.choose("spaces");
  const [again] = await agent.next();
  agent.no(again);
  await agent.next();
  const [call] = await agent.next("go");
  const before = agent.requests.length;
  await agent.ask(call, { assumed });
  await until(() => /^Not run ahead/.test(agent.effect(call)[0]));
  expect(agent.requests).toHaveLength(before);
});

test("a guess stops at a question, and the answer is run ahead once that is asked", async () => {
  const agent = await askingHost({ go: [[ASK], writesAnswer] }, { guess: "go" });
  expect((await agent.speculate()).reason).toBe("ask_user needs your answer");
  const [call] = await agent.next("go");
  await agent.ask(call, { assumed });
  expect((await agent.stopped(2)).status).toBe("completed");
});

test.for([
  [["A", "B (Recommended)"], "B (Recommended)"],
  [["A", "B (not recommended)"], "A"],
  [[], undefined],
])("of %j the likeliest is %s", ([labels, likeliest]) => {
  expect(likeliestOption(labels.map((label) => ({ label })))?.label).toBe(likeliest);
});
