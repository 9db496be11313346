import { expect, test } from "vitest";
import { askingHost, until, write } from "./support/asking-host.ts";

const turns = { go: [[write("a.txt", "new\n")]] };

test("a guess of the host's own is run ahead, with no call to make one", async () => {
  const agent = await askingHost(turns);
  await agent.next("hello");
  agent.forerun.turnEnded(agent.params, { withhold: "the host will guess" });
  agent.forerun.suggest({ text: "go", confidence: 0.5 });
  await until(() => agent.stepsAsked("go").length > 0);
  expect(agent.requests.slice(0, 2).map(({ isSuggestion }) => isSuggestion)).toEqual([false, false]);
  expect([(await agent.stopped()).status, agent.forerun.input.accept()]).toEqual(["completed", "go"]);
});

test("a host that allows no forks still gets previews", async () => {
  const agent = await askingHost(turns, { guess: "go", cannotFork: () => "predictions have not held yet" });
  await agent.next("hello");
  agent.forerun.turnEnded(agent.params);
  const [call] = await agent.next("go");
  await agent.ask(call);
  expect(await agent.stopped()).toMatchObject({ reason: "predictions have not held yet" });
  expect([agent.effect(call).includes("+new"), agent.requests.length]).toEqual([true, 2]);
});
