import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import type { Job } from "../../../test/support/overlay-faults.ts";
import { git, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import type { Entry } from "../../base/files/change.ts";
import { digestOfFile } from "../../overlay/observation.ts";
import { applyEffects } from "./apply.ts";
import { recover } from "./recover.ts";

const SCRIPT = join(import.meta.dirname, "../../../test/support/overlay-faults.ts");
const absent = { kind: "absent" } as const;
const dir = (mode = 0o755) => ({ kind: "dir", mode }) as const;

const FILES = {
  "a.txt": "old a",
  "b.txt": "old b",
  "gone.txt": "gone",
  "from.txt": "to be moved",
  "log.txt": "a long old log",
  "was-folder/inner": "inner",
  "kept/": "",
  ".git/HEAD": "ref: refs/heads/main",
  ".git/objects/": "",
  ".git/refs/heads/main": "old commit",
};

type File = ReturnType<typeof project>["file"];

/** Until a job has its root, the path is relative. */
const was = (path: string) => ({ origin: { path, real: path } });

const STEPS = {
  "a replaced file": (file: File) => ({ "a.txt": file("new a") }),
  "an edit in place": (file: File) => ({ "a.txt": { ...file("a longer, new a"), ...was("a.txt") } }),
  "a command's changes": (file: File) => ({
    ".git/refs/heads/main": file("new commit"),
    "a.txt": file("new a", 0o755, true),
    "b.txt": file("new b"),
    "from.txt": absent,
    "to.txt": { ...file("to be moved, and more"), ...was("from.txt") },
    "log.txt": { ...file("new log", 0o600), ...was("log.txt") },
    "gone.txt": absent,
    kept: dir(0o700),
    made: dir(),
    "made/link": { kind: "symlink", target: "../a.txt" } as const,
    "was-folder": file("now a file"),
    "was-folder/inner": absent,
  }),
  // The large file makes it worth building ahead.
  "a step that was built ahead": (file: File) => ({
    "a.txt": file("new a"),
    made: dir(),
    "made/large": file(Buffer.alloc(3 << 20, "x")),
  }),
};

function setUp(step: (file: File) => Record<string, Entry> = STEPS["a command's changes"]) {
  const { base, file } = project();
  const entries = Object.entries(step(file));
  let count = 0;
  const job = (fault?: Job["fault"]) => {
    const root = join(base, `p${count++}`);
    put(root, FILES);
    const changes = entries.map(([name, entry]) => ({
      path: join(root, name),
      entry: entry.origin ? { ...entry, ...was(join(root, entry.origin.path)) } : entry,
    }));
    return { root, state: `${root}-state`, effects: { observations: [], changes }, fault };
  };
  const start = (jobs: Job[]) => {
    const list = join(base, `jobs${count++}.json`);
    fs.writeFileSync(list, JSON.stringify(jobs));
    const child = spawn(process.execPath, ["--no-warnings", SCRIPT, list]);
    onTestFinished(() => void child.kill());
    const done = Promise.all([text(child.stdout), once(child, "close")]).then(([output, [, signal]]) =>
      signal === "SIGKILL" ? "killed" : JSON.parse(output),
    );
    return { child, done, resume: () => fs.rmSync(list) };
  };
  const run = (jobs: Job[]) => start(jobs).done;
  const clean = async () => {
    const first = job();
    const before = snapshot(first.root);
    const [{ result, writes }] = await run([first]);
    expect(result).toEqual({ kind: "applied" });
    const after = snapshot(first.root);
    expect(after).not.toEqual(before);
    const moveTo = (name: string) =>
      writes.findIndex((write) => /^rename/.test(write) && write.endsWith(`/${name}`));
    return { before, after, writes: writes as string[], moveTo };
  };
  const killedAt = async (at: number) => {
    const killed = job({ kind: "kill", at });
    expect(await run([killed])).toBe("killed");
    return killed;
  };
  return { job, start, run, clean, killedAt };
}

function recoverAfter({ state }: Job) {
  vi.stubEnv("FORERUN_STATE_DIR", state);
  return recover();
}

function journals({ state }: Job) {
  const folder = join(state, "journals");
  return fs.existsSync(folder) ? fs.readdirSync(folder).map((name) => join(folder, name)) : [];
}

describe.each(Object.entries(STEPS))("%s", (_, step) => {
  it("is wholly there or wholly absent after a kill at any write", { timeout: 240_000 }, async () => {
    const { clean, killedAt } = setUp(step);
    const { before, after, writes } = await clean();
    const said = new Set<string>();
    for (const [at, write] of writes.entries()) {
      const job = await killedAt(at);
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

describe("recover", () => {
  it("can itself be killed at any write", { timeout: 240_000 }, async () => {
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
    for (const [at, each] of jobs.entries()) {
      expect(await run([recovery(each, { kind: "kill", at })])).toBe("killed");
      await recoverAfter(each);
      expect(snapshot(each.root), writes[at]).toEqual(before);
    }
  });

  it.each([
    ["an edit of a file that was replaced", "a.txt"],
    ["an edit of a file that was written in place", "log.txt"],
    ["an edit of a file that was not reached", ".git/refs/heads/main"],
    ["a file in place of one that was removed", "gone.txt"],
    ["a file in a folder that was made", "made/mine"],
    ["a commit", ".git/logs/HEAD"],
  ])("leaves a half-applied step as it is after %s, and says so", async (_, name) => {
    const { clean, killedAt } = setUp();
    const job = await killedAt((await clean()).moveTo("main"));
    put(job.root, { [name]: "mine!" });
    const theirs = Object.entries(snapshot(job.root)).filter(([path]) => !/forerun|\.lock$/.test(path));
    const lines = await recoverAfter(job);
    expect(snapshot(job.root)).toEqual(Object.fromEntries(theirs));
    expect(journals(job)).toEqual([]);
    expect(lines).toEqual([
      expect.stringMatching(/^Left an interrupted change to .* as it is: you have edited or committed since/),
      "It did not reach .git/refs/heads/main.",
      expect.stringContaining(`What it replaced is in ${job.state}`),
    ]);
    const saved = join(lines[2].slice(lines[2].indexOf("/"), -1), job.root);
    expect(fs.readFileSync(join(saved, "was-folder/inner"), "utf8")).toBe("inner");
  });

  it("leaves a half-applied step that real git has committed", async () => {
    const { clean, job, run } = setUp((file) => ({
      "a.txt": { ...file("new a"), ...was("a.txt") },
      "b.txt": file("new b"),
    }));
    const killed = job({ kind: "kill", at: (await clean()).moveTo("b.txt") });
    fs.rmSync(join(killed.root, ".git"), { recursive: true });
    git(killed.root, "init");
    git(killed.root, "add", ".");
    git(killed.root, "commit", "-m", "first");
    expect(await run([killed])).toBe("killed");
    git(killed.root, "commit", "-am", "on top");
    expect((await recoverAfter(killed))[1]).toBe("It did not reach b.txt.");
    expect(git(killed.root, "status", "--porcelain")).toBe("");
    expect(git(killed.root, "show", "HEAD:a.txt")).toBe("new a");
  });

  it("undoes a step from a version 1 journal", async () => {
    const { job, killedAt } = setUp();
    const { root } = job();
    const before = snapshot(root);
    const dead = await killedAt(8);
    const [file] = journals(dead);
    fs.rmSync(file);
    // As version 1 left things when it was killed after the first of two overwrites.
    const id = "0123456789ab";
    fs.renameSync(join(root, "a.txt"), join(root, `.forerun-${id}-0.old`));
    put(root, { "a.txt": "new a", [`.forerun-${id}-1.new`]: "new b" });
    fs.chmodSync(join(root, "a.txt"), 0o644);
    const sha = (text: string) => createHash("sha256").update(text).digest("hex");
    const moves = ["a", "b"].map((name) => {
      const path = join(root, `${name}.txt`);
      const fingerprint = sha(JSON.stringify([path, "file", 0o644, false, sha(`new ${name}`)]));
      return { path, displaces: true, places: true, overwrites: true, fingerprint, isGitObject: false };
    });
    const record = { version: 1, id, root, moves, modes: [], locks: [] };
    fs.writeFileSync(file.replace(/\w+\.\w+$/, `${id}.moving`), JSON.stringify(record));
    expect(await recoverAfter(dead)).toEqual([`Undid an interrupted change to a.txt, b.txt in ${root}.`]);
    expect(snapshot(root)).toEqual(before);
  });

  it("keeps git objects, which git may have used since, and a lock that is git's own", async () => {
    const { clean, killedAt } = setUp((file) => ({
      ".git/objects/ab": file("x"),
      ".git/refs/heads/main": file("y"),
    }));
    const job = await killedAt((await clean()).moveTo("main"));
    fs.rmSync(join(job.root, ".git/refs/heads/main.lock"));
    put(job.root, { ".git/refs/heads/main.lock": "git's" });
    await recoverAfter(job);
    expect(Object.keys(snapshot(job.root))).toEqual(
      expect.arrayContaining([".git/objects/ab", ".git/refs/heads/main.lock"]),
    );
  });

  it.each([
    ['{"version":1,"id":', "it is damaged"],
    ['{"version":1}', "it is damaged"],
    ['{"version":4}', "a newer forerun wrote it"],
  ])("reports and leaves the journal %s", async (content, why) => {
    const { killedAt } = setUp();
    const job = await killedAt(8);
    const [file] = journals(job);
    fs.writeFileSync(file, content);
    const tree = snapshot(job.root);
    expect(await recoverAfter(job)).toEqual([`Left the journal ${file} alone: ${why}.`]);
    expect(journals(job)).toEqual([file]);
    expect(snapshot(job.root)).toEqual(tree);
  });

  it("acts once when two processes start together", async () => {
    const { clean, killedAt } = setUp();
    const { before, moveTo } = await clean();
    const job = await killedAt(moveTo("main"));
    expect((await Promise.all([recoverAfter(job), recoverAfter(job)])).flat()).toHaveLength(1);
    expect(snapshot(job.root)).toEqual(before);
  });

  it("says nothing and makes nothing where forerun has never run", async () => {
    const { base } = project();
    expect(await recover()).toEqual([]);
    expect(Object.keys(snapshot(base)).sort()).toEqual(["home", "mon projet é", "scratch"]);
  });
});

it("neither recovers nor applies over another process that is in the middle of an apply", async () => {
  const { job, start, clean } = setUp();
  const { after, moveTo } = await clean();
  const theirs = job({ kind: "wait", at: moveTo("a.txt") });
  const path = join(theirs.root, "b.txt");
  const observations = [
    { path, kind: "file", mode: fs.statSync(path).mode & 0o777, digest: await digestOfFile(path) } as const,
  ];
  const applyMine = () => applyEffects({ observations, changes: [{ path, entry: absent }] }, theirs);
  const { child, done, resume } = start([theirs]);
  await once(child.stderr, "data");
  expect(await recoverAfter(theirs)).toEqual([]);
  expect(await applyMine()).toMatchObject({
    reason: "the project folder is being changed by another forerun",
  });
  resume();
  expect((await done)[0].result).toEqual({ kind: "applied" });
  expect(await applyMine()).toEqual({
    kind: "conflict",
    cause: "changed",
    path,
    reason: "b.txt has changed",
  });
  expect(snapshot(theirs.root)).toEqual(after);
});

it("undoes its moves when the user saves a file in the middle of an apply", async () => {
  const { job, start, clean } = setUp();
  const { before, moveTo } = await clean();
  const theirs = job({ kind: "wait", at: moveTo("a.txt") });
  const { child, done, resume } = start([theirs]);
  await once(child.stderr, "data");
  put(theirs.root, { "b.txt": "saved by the user" });
  resume();
  expect((await done)[0].result).toMatchObject({ kind: "conflict", reason: "b.txt has changed" });
  expect(snapshot(theirs.root)).toEqual({ ...before, "b.txt": expect.stringContaining("saved by the user") });
});
