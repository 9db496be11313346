import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, test } from "vitest";
import { writeFiles } from "../src/cli/demo/tree.ts";
import { PromptBox } from "../src/hosts/claude/prompt-box.ts";
import { askingHost, read, sh, until, write } from "./support/asking-host.ts";

const files = { "a.txt": "one\n", "tidy.sh": "rm -rf ./*.md" };
const COMMIT = { files, guess: "commit this", settings: { looseMatch: true } };
const WORK = { "draft.md": "hours of work\n" };

/** A guess that is on show, with its work done. */
async function ready(steps) {
  const agent = await askingHost({ go: steps }, { files, guess: "go" });
  await agent.speculate();
  await agent.later(() => agent.forerun.status()?.startsWith("ready"));
  const heard = (type) => agent.events.some((event) => event.type === type);
  return { ...agent, heard, save: (changes) => writeFiles(agent.host.cwd, changes) };
}

describe.skipIf(!inject("sandbox"))("work that a change makes destructive", () => {
  test("is taken down at an open question, and tried again", async () => {
    const agent = await askingHost({ go: [[sh("sh tidy.sh")]] }, { files });
    const [call] = await agent.next("go");
    await agent.ask(call);
    expect(agent.effect(call).join()).not.toContain("Warning");
    writeFiles(agent.host.cwd, WORK);
    agent.clock.advance(1000);
    await until(() => agent.effect(call).join().includes("Warning"));
    await agent.yes(call);
    expect([existsSync(join(agent.host.cwd, "draft.md")), agent.ranLive]).toEqual([false, []]);
  });

  test("gets its warning under a guess, also after an edit in the same folder", async () => {
    const agent = await ready([[write("b.txt", "b")], [sh("sh tidy.sh")]]);
    agent.save(WORK);
    agent.clock.advance(1000);
    await until(() => agent.forerun.status().startsWith("Tab twice"));
    await agent.stopped(2);
    // The command printed the same, so the answer after it still holds.
    expect(agent.stepsAsked("go")).toEqual([0, 1, 2]);
  });

  test("is not set off by a Tab that comes before the next check", async () => {
    const agent = await ready([[sh("sh tidy.sh")]]);
    agent.save(WORK);
    expect(agent.forerun.input.accept()).toBeUndefined();
    await agent.stopped(2);
    expect([agent.forerun.status(), agent.heard("cleared")]).toEqual([
      expect.stringMatching(/^Tab again to destroy/),
      false,
    ]);
  });

  test("asks for one more Enter in Claude Code, also if the box is heard to empty only after the first", async () => {
    const agent = await ready([[sh("sh tidy.sh")]]);
    agent.save(WORK);
    agent.clock.advance(1000);
    await until(() => agent.forerun.status().startsWith("Tab twice"));
    const box = new PromptBox(agent.forerun);
    const entered = box.entered("go");
    box.typed("");
    expect((await entered).hold).toMatch(/^Enter again to destroy/);
  });

  test("is not sent in place of typed words", async () => {
    const agent = await askingHost({ "commit this": [[sh("sh tidy.sh")]] }, COMMIT);
    await agent.speculate();
    agent.forerun.input.type("please commit this");
    expect(agent.forerun.input.wording).toBe("commit this");
    writeFiles(agent.host.cwd, WORK);
    expect(agent.forerun.input.reword()).toBeUndefined();
  });

  test("a Tab on stale work that turns out harmless goes ahead by itself", async () => {
    const agent = await ready([[sh("sh tidy.sh")]]);
    agent.save({ "b.txt": "b" });
    expect(agent.forerun.input.accept()).toBeUndefined();
    await until(() => agent.heard("cleared"));
    expect(agent.forerun.input.accept()).toBe("go");
    await agent.yes((await agent.next("go"))[0]);
    expect(agent.ranLive).toEqual([]);
  });
});

test("typed words are not swapped for a guess whose work is unfinished", async () => {
  const answer = Promise.withResolvers();
  const agent = await askingHost({ "commit this": [() => answer.promise] }, COMMIT);
  await agent.next("hello");
  agent.forerun.turnEnded(agent.params);
  await until(() => agent.stepsAsked("commit this").length > 0);
  agent.forerun.input.type("please commit this");
  expect(agent.forerun.input.wording).toBeUndefined();
  answer.resolve();
  await until(() => agent.forerun.input.wording === "commit this");
});

test("stale work that only reads is run again, and a Tab never waits for that", async () => {
  const agent = await ready([[read("a.txt")]]);
  agent.save({ "a.txt": "two\n" });
  agent.clock.advance(1000);
  await agent.stopped(2);
  expect(agent.requests.at(-1).raw).toContain("two");
  agent.save({ "a.txt": "three\n" });
  expect(agent.forerun.input.accept()).toBe("go");
});

test("a file that keeps changing costs only a few model calls", async () => {
  const agent = await ready([[read("a.txt")]]);
  let saves = 0;
  await agent.later(() => {
    agent.save({ "a.txt": `version ${saves++}\n` });
    return agent.forerun.status().startsWith("not run ahead");
  });
  expect([agent.forerun.status(), agent.stepsAsked("go").length <= 4]).toEqual([
    "not run ahead · a.txt changed",
    true,
  ]);
});
