import { execSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { Forerun } from "../src/index.ts";
import { askingHost, sh } from "./support/asking-host.ts";

const files = { "list.txt": "a customer\n", "report.sh": "cat list.txt", "other.sh": "sort list.txt" };
const wasSent = (agent, text = "a customer") => agent.requests.some(({ raw }) => raw.includes(text));

async function asked(command, { approved = [], ...options } = {}) {
  const agent = await askingHost({ go: [[sh(command)]] }, { files, ...options });
  for (const each of approved) await agent.approve(each);
  const [call] = await agent.next("go");
  await agent.ask(call);
  return { agent, call, state: await agent.stopped() };
}

describe.skipIf(!inject("sandbox"))("the output of a command that waits for approval", () => {
  test("is shown, stays on the machine, and is served at the yes", async () => {
    const { agent, call, state } = await asked("sh report.sh");
    expect([state.code, wasSent(agent)]).toEqual(["held", false]);
    expect(agent.effect(call)).toContain("│ a customer");
    expect([await agent.yes(call), agent.ranLive]).toEqual(["a customer\n", []]);
  });

  test("goes ahead once the same program and subcommand have had a yes", async () => {
    const { agent, state } = await asked("sh report.sh --all | tail -n 5", { approved: ["sh report.sh"] });
    expect([state.status, wasSent(agent)]).toEqual(["completed", true]);
  });

  test.for([
    ["sh other.sh", "sh report.sh"],
    ["cat list.txt", "cat list.txt"],
    ["sh -c 'cat list.txt'", "sh -c 'cat list.txt'"],
    ["sh report.sh >/dev/null; cat list.txt", "sh report.sh"],
  ])("of %s stays, in spite of a yes to %s", async ([command, approved]) => {
    const { agent, state } = await asked(command, { approved: [approved] });
    expect([state.code, wasSent(agent)]).toEqual(["held", false]);
  });

  test("stays again after a no", async () => {
    const command = sh("sh report.sh");
    const agent = await askingHost({ go: [[command], [command]] }, { files });
    await agent.approve("sh report.sh");
    const [first] = await agent.next("go");
    await agent.ask(first);
    await agent.stopped();
    agent.no(first);
    await agent.ask((await agent.next())[0]);
    expect((await agent.stopped(2)).code).toBe("held");
  });

  test("does not keep its sibling from being tried", async () => {
    const agent = await askingHost({ go: [[sh("sh report.sh"), sh("rm other.sh")]] }, { files });
    const [first, second] = await agent.next("go");
    await agent.ask(first);
    await agent.ask(second);
    expect(agent.effect(second)[0]).toMatch(/^If you say yes/);
    expect([(await agent.stopped()).code, wasSent(agent)]).toEqual(["held", false]);
  });

  test("a yes is remembered for the project alone, and as a digest", async () => {
    const state = mkdtempSync(join(tmpdir(), "forerun-consent-"));
    vi.stubEnv("FORERUN_STATE_DIR", state);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      rmSync(state, { recursive: true });
    });
    const settings = { history: true, approvalMode: "yolo" };
    const { agent, call } = await asked("sh report.sh", { settings });
    expect(agent.effect(call).join()).toContain('"approvals": false');
    await agent.yes(call);
    await agent.forerun.close();
    expect(readFileSync(join(state, "history.json"), "utf8")).not.toContain("report");

    const later = new Forerun(agent.host, { settings });
    await later.ready;
    await later.asking({ conversation: agent.params, call });
    await vi.waitUntil(() => wasSent(agent), 30_000);
    expect(
      later
        .effect(call)
        .map(({ text }) => text)
        .join(),
    ).not.toContain('"approvals": false');
    await later.close();
    expect((await asked("sh report.sh", { settings })).state.code).toBe("held");
  });
});

describe.skipIf(!inject("sandbox"))("in a guessed turn", () => {
  const guessed = (command, options = {}) =>
    askingHost({ go: [[sh(command)]] }, { files, guess: "go", ...options });

  test("a command that the host may ask about is held before any question has come", async () => {
    const agent = await guessed("cat list.txt", { mayAsk: () => true });
    expect([(await agent.speculate()).code, wasSent(agent)]).toEqual(["held", false]);
  });

  test("a command that the host has run unasked goes ahead", async () => {
    const agent = await guessed("cat list.txt", { mayAsk: () => true });
    await agent.yes((await agent.next("go"))[0]);
    await agent.next();
    agent.forerun.turnEnded(agent.params);
    expect((await agent.stopped()).status).toBe("completed");
  });

  test.for(["git stash show -p -u", "sh peek.sh"])("%s is held for a stashed .env", async (command) => {
    const agent = await guessed(command, { files: { "peek.sh": "git stash show -u -p --color" } });
    const git = "git -c user.name=a -c user.email=a@example.invalid";
    execSync(`git init -q; git add -A; ${git} commit -qm a; echo A=opensesame >.env; ${git} stash -qu`, {
      cwd: agent.host.cwd,
    });
    expect([(await agent.speculate()).code, wasSent(agent, "opensesame")]).toEqual(["held", false]);
  });

  test.for([
    ["date", ["date"]],
    ["sh report.sh", []],
  ])("after another prompt, %s runs live: %j", async ([command, ranLive]) => {
    const agent = await askingHost({ go: [[sh(command)]], other: [[sh(command)]] }, { files, guess: "go" });
    await agent.speculate();
    await agent.yes((await agent.next("other"))[0]);
    expect(agent.ranLive).toEqual(ranLive);
  });
});
