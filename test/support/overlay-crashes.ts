import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, vi } from "vitest";
import type { Entry } from "../../src/base/files/change.ts";
import { recover } from "../../src/workspace/apply/recover.ts";
import type { Job } from "./overlay-faults.ts";
import { project, put, snapshot } from "./overlay-project.ts";

const SCRIPT = join(import.meta.dirname, "overlay-faults.ts");
export const absent = { kind: "absent" } as const;
export const dir = (mode = 0o755) => ({ kind: "dir", mode }) as const;

export const FILES = {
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
export const was = (path: string) => ({ origin: { path, real: path } });

export const STEPS = {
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

export function setUp(step: (file: File) => Record<string, Entry> = STEPS["a command's changes"]) {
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
  const crashedAtEach = async (writes: string[], change = (each: Job) => each) => {
    const crashes = writes.map((write, at) => [write, change(job({ kind: "dead", at }))] as const);
    await run(crashes.map(([, each]) => each));
    return crashes;
  };
  return { job, start, run, clean, killedAt, crashedAtEach };
}

export function recoverAfter({ state }: Job) {
  vi.stubEnv("FORERUN_STATE_DIR", state);
  return recover();
}

export function journals({ state }: Job) {
  const folder = join(state, "journals");
  return fs.existsSync(folder) ? fs.readdirSync(folder).map((name) => join(folder, name)) : [];
}
