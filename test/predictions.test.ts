import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { askingHost, sh, write } from "./support/asking-host.ts";

/** A host that runs its own write tool. forerun predicts "Saved", and the real tool says `wording`. */
async function predicting(turns, wording = "Saved") {
  const agent = await askingHost(turns, { files: { "a.txt": "old\n" }, guess: "go", reportsRuns: true });
  agent.host.tools.write_file = {
    files: "view",
    async execute({ args }, context) {
      if (!context) writeFileSync(join(agent.host.cwd, args.file_path), args.content);
      await context?.view.write(args.file_path, args.content);
      return context ? { text: "Saved", provisional: true } : { text: wording };
    },
  };
  const run = (call) => agent.yes(call).finally(() => agent.forerun.ran(call));
  return { ...agent, run };
}

test.skipIf(!inject("sandbox"))(
  "a command is served after the sibling edit that the host runs itself",
  async () => {
    const agent = await predicting({ go: [[write("a.txt", "new\n"), sh("cat a.txt")]] });
    await agent.speculate();
    const calls = await agent.next("go");
    expect(await Promise.all(calls.map(agent.run))).toEqual(["Saved", "new\n"]);
    await agent.next();
    expect([agent.ranLive, agent.stepsAsked("go")]).toEqual([["write_file"], [0, 1]]);
  },
);

test("undo covers an edit that the host ran itself", async () => {
  const agent = await predicting({ go: [[write("a.txt", "new\n")]] });
  await agent.speculate();
  await agent.run((await agent.next("go"))[0]);
  await agent.next();
  const { lines, confirm } = await agent.forerun.undo();
  expect(lines.map(({ text }) => text).join()).not.toContain("live");
  await confirm();
  expect(agent.read("a.txt")).toBe("old\n");
});

test("where predictions keep missing, forerun stops spending and says so", async () => {
  const agent = await predicting({ go: [[write("a.txt", "new\n")]] }, "File written.");
  await agent.speculate();
  for (const turn of [1, 2, 3]) {
    await agent.stopped(turn);
    await agent.run((await agent.next("go"))[0]);
    await agent.next();
    expect(agent.params.history.at(-1).content).toBe("Saw: File written.");
    agent.forerun.turnEnded(agent.params);
  }
  expect(agent.forerun.status(100)).toMatch(/^forerun paused · .*otherwise than predicted/);
});
