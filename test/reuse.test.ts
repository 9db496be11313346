import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, test } from "vitest";
import { askingHost, read, sh, write } from "./support/asking-host.ts";

const files = { "a.txt": "one bug\n" };
const FIX = write("a.txt", "no bug\n");
const CHECK = sh("cat a.txt | tee -a log.txt");
const options = { files, guess: "run the tests" };

describe.skipIf(!inject("sandbox"))("after another prompt, a finished command", () => {
  const parted = async (ahead, live) => {
    const agent = await askingHost({ "run the tests": ahead, "run the tests and push": live }, options);
    await agent.speculate();
    return Object.assign(agent, { calls: await agent.next("run the tests and push") });
  };

  test("is served to the same call, once", async () => {
    const agent = await parted([[CHECK]], [[CHECK], [CHECK]]);
    expect([await agent.yes(agent.calls[0]), agent.ranLive]).toEqual(["one bug\n", []]);
    await agent.yes((await agent.next())[0]);
    expect([agent.read("log.txt"), agent.ranLive.length]).toEqual(["one bug\none bug\n", 1]);
    expect(agent.events.filter(({ type }) => type === "reused")).toHaveLength(1);
  });

  test.for([
    ["no bug\n", []],
    ["two bugs\n", [CHECK.args.command]],
  ])("that saw an edit is served only if the live turn made the same one: %j", async ([content, live]) => {
    const agent = await parted([[FIX], [CHECK]], [[write("a.txt", content)], [CHECK]]);
    await agent.yes(agent.calls[0]);
    expect([await agent.yes((await agent.next())[0]), agent.ranLive]).toEqual([
      content,
      ["write_file", ...live],
    ]);
  });

  test("is not served if it saw a file as newer than it is", async () => {
    const newer = sh("find . -name a.txt -mmin -5");
    const agent = await askingHost(
      {
        "run the tests": [[write("a.txt", "one bug\n")], [sh(`cat a.txt; ${newer.args.command}`)]],
        other: [[sh(`cat a.txt; ${newer.args.command}`)]],
      },
      options,
    );
    utimesSync(join(agent.host.cwd, "a.txt"), 1000, 1000);
    await agent.speculate();
    expect(await agent.yes((await agent.next("other"))[0])).toBe("one bug\n");
  });

  test.for([FIX, read("log.txt")])("does not overtake a $name that runs live", async (sibling) => {
    const agent = await parted([[CHECK]], [[sibling, CHECK]]);
    expect(await Promise.all(agent.calls.map((call) => agent.forerun.retire(call)))).toEqual([
      undefined,
      undefined,
    ]);
  });

  test.for(["expired", "from the turn before", "stale"])("is not served when it is %s", async (why) => {
    const agent = await parted([[CHECK]], [[CHECK]]);
    if (why === "expired") agent.clock.advance(31 * 60_000);
    else if (why === "stale") writeFileSync(join(agent.host.cwd, "a.txt"), "by hand\n");
    else {
      agent.forerun.turnEnded(undefined);
      agent.forerun.submit("again");
    }
    expect(await agent.forerun.retire(agent.calls[0])).toBeUndefined();
  });
});

describe.skipIf(!inject("sandbox"))("past the expiry", () => {
  const late = async (command) => {
    const agent = await askingHost({ "run the tests": [[FIX], [sh(command)], [read("a.txt")]] }, options);
    await agent.speculate();
    agent.clock.advance(31 * 60_000);
    for (let calls = await agent.next("run the tests"); calls.length > 0; calls = await agent.next())
      await agent.yes(calls[0]);
    return [agent.ranLive, agent.stepsAsked("run the tests")];
  };

  test("only a command runs again, and the trace goes on if its output is the same", async () => {
    expect(await late(CHECK.args.command)).toEqual([[CHECK.args.command], [0, 1, 2, 3]]);
  });

  test("the rest is live if the output differs", async () => {
    expect(await late("date +%N")).toEqual([
      ["date +%N", "read_file"],
      [0, 1, 2, 3, 2, 3],
    ]);
  });
});
