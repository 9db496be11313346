import * as fs from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import {
  absent,
  dir,
  journals,
  recoverAfter,
  STEPS,
  setUp,
  was,
} from "../../../test/support/overlay-crashes.ts";
import type { Job } from "../../../test/support/overlay-faults.ts";
import { git, snapshot } from "../../../test/support/overlay-project.ts";
import { undo } from "../../conversation/undo.ts";
import { UndoLog } from "../undo/log.ts";

describe.each(Object.entries(STEPS))("%s", (_, step) => {
  it("is wholly there or wholly absent after a crash at any write", async () => {
    const { clean, crashedAtEach } = setUp(step);
    const { before, after, writes } = await clean();
    const said = new Set<string>();
    for (const [write, job] of await crashedAtEach(writes)) {
      const word = (await recoverAfter(job))[0]?.split(" ")[0] ?? "nothing";
      said.add(word);
      const allowed = { Finished: [after], Undid: [before], nothing: [before, after] }[word];
      expect(allowed, write).toContainEqual(snapshot(job.root));
      expect(journals(job), write).toEqual([]);
    }
    expect([...said].sort()).toEqual(["Finished", "Undid", "nothing"]);
  });

  it.each(["once", "full"] as const)(
    "is as its result says when any write meets ENOSPC (%s)",
    async (kind) => {
      const { job, run, clean } = setUp(step);
      const { before, after, writes } = await clean();
      const jobs = writes.map((_, at) => job({ kind, at }));
      const outcomes = await run(jobs);
      for (const [at, each] of jobs.entries()) {
        const { result } = outcomes[at];
        const expected = result.kind === "applied" ? after : before;
        if (result.kind !== "applied") {
          expect(result).toEqual({
            kind: "failed",
            reason: "could not apply the changes: ENOSPC: no space left on device",
          });
        }
        if (kind === "once") expect(snapshot(each.root), writes[at]).toEqual(expected);
        await recoverAfter(each);
        expect(snapshot(each.root), writes[at]).toEqual(expected);
        expect(journals(each)).toEqual([]);
      }
      expect(new Set(outcomes.map(({ result }) => result.kind))).toEqual(new Set(["applied", "failed"]));
    },
  );
});

describe("with an undo log", () => {
  it.each(["keep", "undo"] as const)("a crash at any write of the %s phase loses nothing", async (log) => {
    const { job, run, clean, crashedAtEach } = setUp((file) => ({
      "a.txt": file("new a"),
      "log.txt": { ...file("new log"), ...was("log.txt") },
      "was-folder": absent,
      "was-folder/inner": absent,
    }));
    const { before, after } = await clean();
    const [{ writes }] = await run([{ ...job(), log }]);
    const outcomes = new Set<boolean>();
    for (const [write, each] of await crashedAtEach(writes, (plain) => ({ ...plain, log }))) {
      await recoverAfter(each);
      expect([before, after], write).toContainEqual(snapshot(each.root));
      const { confirm } = await undo(new UndoLog(each.root));
      outcomes.add(confirm !== undefined);
      await confirm?.();
      expect(snapshot(each.root), write).toEqual(before);
    }
    expect(outcomes.size).toBe(2);
  });
});

describe("before any recovery, git finds no temporary file", () => {
  it.for([
    ["in the state folder", false, "."],
    ["in git's folder, where the state folder is on another mount", true, "."],
    ["in the project, where git's folder is above it too", true, ".."],
  ] as const)("when they are staged %s", async ([, isElsewhere, gitAt], { skip }) => {
    skip(isElsewhere && process.platform !== "linux");
    const { job, run, crashedAtEach } = setUp((file) => ({
      "a.txt": file("new a"),
      "gone.txt": absent,
      "kept/made": dir(),
      "kept/made/inner": file(""),
    }));
    const elsewhere = isElsewhere && fs.mkdtempSync("/dev/shm/forerun-test-");
    if (elsewhere) onTestFinished(() => fs.rmSync(elsewhere, { recursive: true }));
    const place = (each: Job) => {
      if (gitAt === "..") fs.rmSync(join(each.root, ".git"), { recursive: true });
      return elsewhere ? { ...each, state: join(elsewhere, basename(each.state)) } : each;
    };
    const sample = place(job());
    const [{ writes }] = await run([sample]);
    const gitFolder = join(sample.root, "../repository");
    git(sample.root, "init", "--bare", gitFolder);
    for (const [write, { root }] of await crashedAtEach(writes, place)) {
      const added = git(root, `--git-dir=${gitFolder}`, "--work-tree=.", "add", "-Af", "--dry-run");
      expect(added, write).toContain("b.txt");
      expect(added, write).not.toContain("forerun");
    }
  });
});

it("recovery can itself crash at any write", async () => {
  const { clean, job, run } = setUp();
  const { before, moveTo } = await clean();
  const halfApplied = () => job({ kind: "full", at: moveTo("main") });
  const recovery = ({ root, state }: Job, fault?: Job["fault"]) => ({ root, state, fault });
  const sample = halfApplied();
  await run([sample]);
  const [{ writes }] = await run([recovery(sample)]);
  expect(writes.length).toBeGreaterThan(10);
  const jobs = writes.map(halfApplied);
  await run(jobs);
  await run(jobs.map((each, at) => recovery(each, { kind: "dead", at })));
  for (const [at, each] of jobs.entries()) {
    await recoverAfter(each);
    expect(snapshot(each.root), writes[at]).toEqual(before);
  }
});
