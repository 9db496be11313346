import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { snapshotTree } from "../src/cli/demo/tree.ts";
import { askingHost, read, sh, until, write } from "./support/asking-host.ts";

const files = { "a.txt": "one bug\n", "notes.txt": "private notes\n" };
const FIX = write("a.txt", "no bug\n");
const sandboxed = test.skipIf(!inject("sandbox"));

describe("at an approval prompt", () => {
  test.runIf(process.platform === "linux")(
    "a trial from the clone warns, and a yes runs it live",
    async () => {
      vi.stubEnv("FORERUN_SANDBOX", "clone");
      onTestFinished(() => void vi.unstubAllEnvs());
      const agent = await askingHost({ tidy: [[sh("rm notes.txt; pwd > where")]] }, { files });
      const [run] = await agent.next("tidy");
      await agent.ask(run);
      await agent.stopped();
      await until(() => agent.effect(run).length > 3);
      expect(agent.effect(run).slice(0, 2)).toEqual([
        expect.stringMatching(/^If you say yes \(a trial on a copy\): .* changes 2 files$/),
        expect.stringMatching(/^Warning: it destroys .*notes\.txt/),
      ]);
      expect(agent.read("notes.txt")).toBe("private notes\n");
      await agent.yes(run);
      expect([agent.read("where"), agent.ranLive.length]).toEqual([`${agent.host.cwd}\n`, 1]);
    },
  );

  sandboxed("the turn is carried on, and each yes applies that one call", async () => {
    const agent = await askingHost(
      { fix: [[FIX], [sh("sh check.sh")]] },
      { files: { ...files, "check.sh": "cat a.txt | tee log.txt; exit 3" } },
    );
    await agent.approve("sh check.sh");
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    expect(await agent.stopped()).toEqual({ status: "completed" });
    expect(agent.effect(edit)).toEqual([
      "If you say yes: write_file changes 1 file",
      "a.txt (modified, +1 −1)",
      "@@ line 1",
      "-one bug",
      "+no bug",
      "Ready after it: the rest of the turn",
      expect.stringContaining("private copy"),
      expect.stringContaining('"approvals": false'),
    ]);
    expect(agent.read("a.txt")).toBe("one bug\n");

    await agent.yes(edit);
    expect([agent.read("a.txt"), existsSync(join(agent.host.cwd, "log.txt"))]).toEqual(["no bug\n", false]);
    const [run] = await agent.next();
    await agent.ask(run);
    expect(agent.effect(run)).toEqual([
      "If you say yes: sh check.sh exits with 3 and changes 1 file",
      "│ no bug",
      "log.txt (added, +1 −0)",
      "Ready after it: the rest of the turn",
    ]);
    await agent.yes(run);
    await agent.next();
    expect([agent.read("log.txt"), agent.ranLive, agent.stepsAsked("fix")]).toEqual([
      "no bug\n",
      [],
      [0, 1, 2],
    ]);
  });

  sandboxed("the effect warns of what is destroyed, and names writes in git's folder", async () => {
    const command = sh("rm notes.txt; echo x > .git/hooks/pre-commit");
    const agent = await askingHost({ go: [[command]] }, { files: { ...files, ".git/hooks/other": "" } });
    const [call] = await agent.next("go");
    await agent.ask(call);
    expect(agent.effect(call)).toEqual(
      expect.arrayContaining([
        "Warning: it destroys the untracked file notes.txt",
        "Also writes in .git/hooks",
      ]),
    );
  });

  test("a quick yes makes no model call twice, and the tail grows meanwhile", async () => {
    const answering = Promise.withResolvers();
    const second = () => answering.promise.then(() => [write("b.txt", "b"), write("c.txt", "c")]);
    const agent = await askingHost({ fix: [[FIX], second] }, { files });
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    await until(() => agent.stepsAsked("fix").length === 2);
    await agent.yes(edit);
    const next = agent.next();
    answering.resolve();
    const calls = await next;
    await agent.ask(calls[0]);
    await until(() => agent.stepsAsked("fix").length === 3);
    await Promise.all(calls.map(agent.yes));
    await agent.next();
    expect([agent.ranLive, agent.stepsAsked("fix")]).toEqual([[], [0, 1, 2]]);
  });

  sandboxed(
    "a yes is applied at once under a running command, which still gives the live result",
    async () => {
      const waiting = sh("sh slow.sh");
      const slow = { "slow.sh": "echo begun; sleep 1; ls; cat new.txt" };
      const agent = await askingHost(
        { go: [[write("new.txt", "new\n")], [waiting]] },
        { files: { ...files, ...slow } },
      );
      const [add] = await agent.next("go");
      await agent.ask(add);
      const ended = () =>
        agent.events.some(({ call, state }) => call?.name === "bash" && state !== "running");
      await until(() => agent.events.some(({ call }) => call?.name === "bash"));
      await agent.yes(add);
      expect([agent.read("new.txt"), ended()]).toEqual(["new\n", false]);
      const [run] = await agent.next();
      await agent.ask(run);
      expect(await agent.yes(run)).toBe("begun\na.txt\nnew.txt\nnotes.txt\nslow.sh\nnew\n");
      expect(agent.ranLive).toEqual([]);
    },
  );

  test("a no leaves no trace, is booked as waste, and the next question is run ahead again", async () => {
    const retry = ({ toolResults }) =>
      toolResults.at(-1) === "Refused." ? [write("a.txt", "better\n")] : undefined;
    const agent = await askingHost({ fix: [[FIX], retry] }, { files });
    const before = snapshotTree(agent.host.cwd);
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    await agent.stopped();
    agent.no(edit);
    expect([agent.effect(edit), snapshotTree(agent.host.cwd)]).toEqual([undefined, before]);
    expect(agent.forerun.report().tally.wastedTokens).toBeGreaterThan(0);
    const [again] = await agent.next();
    await agent.ask(again);
    await agent.yes(again);
    expect([agent.read("a.txt"), agent.ranLive]).toEqual(["better\n", []]);
  });

  test("a no to one call keeps the sibling before it, whose effect the next one's builds on", async () => {
    const agent = await askingHost({ fix: [[FIX, write("a.txt", "none\n")]] }, { files });
    const [first, second] = await agent.next("fix");
    await agent.ask(first);
    await agent.ask(second);
    expect(agent.effect(second)).toEqual(expect.arrayContaining(["-no bug", "+none"]));
    agent.no(second);
    await agent.yes(first);
    expect([agent.read("a.txt"), agent.ranLive]).toEqual(["no bug\n", []]);
  });

  test("after a no to the first call, its sibling is run past with that refusal", async () => {
    const agent = await askingHost({ fix: [[FIX, write("b.txt", "b")]] }, { files });
    const [first, second] = await agent.next("fix");
    await agent.ask(first);
    await agent.stopped();
    agent.no(first);
    await agent.ask(second);
    await agent.stopped(2);
    await agent.yes(second);
    await agent.next();
    expect([agent.read("a.txt"), agent.ranLive, agent.stepsAsked("fix")]).toEqual([
      "one bug\n",
      [],
      [0, 1, 1],
    ]);
  });

  test.for(["edited", "changed"])("a call runs live if it or its file was %s meanwhile", async (what) => {
    const agent = await askingHost({ fix: [[FIX]] }, { files });
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    if (what === "changed") writeFileSync(join(agent.host.cwd, "a.txt"), "by hand\n");
    await agent.yes(what === "edited" ? { ...edit, args: { ...edit.args, content: "mine\n" } } : edit);
    expect([agent.read("a.txt"), agent.ranLive]).toEqual([
      what === "edited" ? "mine\n" : "no bug\n",
      ["write_file"],
    ]);
  });

  test("a step that went stale before its question is run again, so that its effect is true", async () => {
    const agent = await askingHost({ fix: [[write("b.txt", "b")], [FIX]] }, { files });
    const [first] = await agent.next("fix");
    await agent.ask(first);
    await agent.stopped();
    writeFileSync(join(agent.host.cwd, "a.txt"), "by hand\n");
    await agent.yes(first);
    const [edit] = await agent.next();
    await agent.ask(edit);
    expect(agent.effect(edit)).toContain("-by hand");
  });

  /** A no has wasted work, and the next call is about to be asked about. */
  async function overBudget() {
    const agent = await askingHost({ fix: [[FIX], [FIX]] }, { files, settings: { maxWasteShare: 0 } });
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    await agent.stopped();
    agent.no(edit);
    const [again] = await agent.next();
    return { agent, again };
  }

  test("over the budget the effect is shown, but the model is not called", async () => {
    const { agent, again } = await overBudget();
    const asked = agent.requests.length;
    await agent.ask(again);
    expect((await agent.stopped(2)).reason).toMatch(/reached the 0% budget/);
    expect([agent.effect(again)?.includes("+no bug"), agent.requests.length]).toEqual([true, asked]);
  });

  test("over the budget, one no does not stop it, and two do", async () => {
    const long = [[FIX], ...Array.from({ length: 12 }, () => [read("a.txt")])];
    const agent = await askingHost({ fix: long }, { files, settings: { maxWasteShare: 0.25 } });
    const ends = [];
    for (const round of [1, 2, 3]) {
      const [edit] = await agent.next("fix");
      await agent.ask(edit);
      ends.push(await agent.stopped(round));
      agent.no(edit);
    }
    expect(ends.map(({ status, reason }) => reason ?? status)).toEqual([
      "completed",
      "completed",
      "waste has reached the 25% budget",
    ]);
  });

  test("what guesses have wasted does not stop it", async () => {
    const options = { files, guess: "run the tests", settings: { maxWasteShare: 0.25 } };
    const agent = await askingHost(
      { "run the tests": [[read("a.txt")], [read("a.txt")]], fix: [[FIX]] },
      options,
    );
    await agent.speculate();
    const [edit] = await agent.next("fix");
    expect(agent.forerun.report().wasteShare).toBeGreaterThan(0.25);
    await agent.ask(edit);
    expect(await agent.stopped(2)).toEqual({ status: "completed" });
  });

  test.for([{ approvals: false }, { speculation: false }])("nothing starts with %o", async (settings) => {
    const agent = await askingHost({ fix: [[FIX]] }, { files, settings });
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    expect([agent.effect(edit), agent.events.some(({ type }) => type === "started")]).toEqual([
      undefined,
      false,
    ]);
  });

  test("the gate applies, unless the host names a freer mode for its question; plan mode always holds", async () => {
    const headingIn = async (approvalMode, more) => {
      const agent = await askingHost({ fix: [[FIX]] }, { files, settings: { approvalMode } });
      const [edit] = await agent.next("fix");
      await agent.ask(edit, more);
      return agent.effect(edit)?.[0];
    };
    expect(await headingIn("default", {})).toMatch(/^Not run ahead: .*needs your approval/);
    expect(await headingIn("default", { approvalMode: "yolo" })).toMatch(/^If you say yes/);
    expect(await headingIn("plan", { approvalMode: "yolo" })).toMatch(
      /^Not run ahead: .*needs your approval/,
    );
  });
});

describe("a question that the trace cannot answer", () => {
  sandboxed("starts afresh after a no to a sibling, and warns of a loss that takes two calls", async () => {
    const calls = [sh("mv notes.txt moved.txt"), FIX, sh("rm moved.txt")];
    const agent = await askingHost({ go: [calls] }, { files });
    const [move, edit, remove] = await agent.next("go");
    await agent.ask(move);
    await agent.ask(edit);
    agent.no(edit);
    await agent.ask(remove);
    expect(agent.effect(remove)).toContain("Warning: it destroys the untracked file notes.txt");
  });

  test("takes the freer mode after a guess stopped at the gate", async () => {
    const turns = { fix: [[read("a.txt"), FIX]] };
    const agent = await askingHost(turns, { files, guess: "fix", settings: { approvalMode: "default" } });
    await agent.speculate();
    const [, edit] = await agent.next("fix");
    await agent.ask(edit, { approvalMode: "auto-edit" });
    expect(agent.effect(edit)).toContain("+no bug");
  });

  sandboxed("keeps the later steps of a command that is only too old", async () => {
    const agent = await askingHost(
      { fix: [[FIX], [sh("sh show.sh")]] },
      { files: { ...files, "show.sh": "cat a.txt" } },
    );
    await agent.approve("sh show.sh");
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    await agent.stopped();
    agent.clock.advance(31 * 60_000);
    await agent.yes(edit);
    const [run] = await agent.next();
    await agent.ask(run);
    await agent.yes(run);
    await agent.next();
    expect([agent.ranLive, agent.stepsAsked("fix")]).toEqual([["sh show.sh"], [0, 1, 2]]);
  });
});

describe("before a yes", () => {
  const leaked = (agent) => agent.requests.some(({ raw }) => raw.includes("private notes"));

  test("the result of a read that is asked about does not reach the model", async () => {
    const agent = await askingHost({ go: [[read("notes.txt")]] }, { files });
    const [call] = await agent.next("go");
    await agent.ask(call);
    expect(await agent.stopped()).toMatchObject({ code: "held" });
    expect(leaked(agent)).toBe(false);
    expect([await agent.yes(call), agent.ranLive]).toEqual(["private notes\n", []]);
  });

  sandboxed.for([0, 1])(
    "a command that reads outside the project runs live, %i answers on",
    async (after) => {
      const other = mkdtempSync(join(tmpdir(), "forerun-other-"));
      onTestFinished(() => rmSync(other, { recursive: true }));
      writeFileSync(join(other, "notes.txt"), "private notes\n");
      const agent = await askingHost(
        { go: [...(after ? [[FIX]] : []), [sh(`cat ${other}/notes.txt`)]] },
        { files },
      );
      const [call] = await agent.next("go");
      await agent.ask(call);
      expect(await agent.stopped()).toMatchObject({ reason: expect.stringMatching(/sandbox hides.*notes/) });
      expect(leaked(agent)).toBe(false);
    },
  );

  sandboxed("a guess's command is held too, once the host has asked about one", async () => {
    const turns = { first: [[sh("echo hi")]], go: [[sh("cat notes.txt")]] };
    const agent = await askingHost(turns, { files, guess: "go" });
    const [call] = await agent.next("first");
    await agent.ask(call);
    await agent.stopped();
    await agent.yes(call);
    await agent.next();
    agent.forerun.turnEnded(agent.params);
    expect([(await agent.stopped(2)).code, leaked(agent)]).toEqual(["held", false]);
  });

  test("not even a read-only command runs without a sandbox", async () => {
    const agent = await askingHost({ go: [[sh("cat notes.txt")]] }, { files, settings: { sandbox: false } });
    const [call] = await agent.next("go");
    await agent.ask(call);
    expect(await agent.stopped()).toMatchObject({ code: "no-sandbox" });
    expect(agent.effect(call)).toEqual([expect.stringMatching(/^Not run ahead: an unapproved command/)]);
  });

  test("a later call that a rule denies does not run", async () => {
    const veto = ({ name }) => (name === "read_file" ? { reason: "a rule denies it" } : undefined);
    const agent = await askingHost({ go: [[FIX], [read("notes.txt")]] }, { files, veto });
    await agent.ask((await agent.next("go"))[0]);
    expect([(await agent.stopped()).reason, leaked(agent)]).toEqual(["a rule denies it", false]);
  });

  test("inject applies no call that the host asks about", async () => {
    const veto = () => ({ reason: "edits need a yes", asks: true });
    const agent = await askingHost({ fix: [[FIX]] }, { files, veto, guess: "fix" });
    expect(await agent.speculate()).toEqual({ status: "completed" });
    const { pendingCalls } = await agent.forerun.inject("fix");
    expect([pendingCalls.length, agent.read("a.txt")]).toEqual([1, "one bug\n"]);
  });
});

describe("after Tab", () => {
  test("the trace grows while the host waits at a question", async () => {
    const answering = Promise.withResolvers();
    const second = () => answering.promise.then(() => [write("b.txt", "b")]);
    const agent = await askingHost({ fix: [[FIX], second] }, { files, guess: "fix" });
    await agent.next("hello");
    agent.forerun.turnEnded(agent.params);
    await until(() => agent.stepsAsked("fix").length === 2);
    const [edit] = await agent.next("fix");
    await agent.ask(edit);
    answering.resolve();
    expect(await agent.stopped()).toEqual({ status: "completed" });
    await agent.yes(edit);
    await agent.yes((await agent.next())[0]);
    await agent.next();
    expect([agent.ranLive, agent.stepsAsked("fix")]).toEqual([[], [0, 1, 2]]);
    expect(readdirSync(agent.host.cwd)).toContain("b.txt");
  });
});
