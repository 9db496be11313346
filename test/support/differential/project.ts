import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { Edit, Project } from "./cases.ts";

export interface Place {
  root: string;
  env: Record<string, string | undefined>;
}

/** With fixed names and dates, the same commit gets the same id in both twins. */
export function placeIn(base: string): Place {
  const root = join(base, "mon projet é");
  const env: Place["env"] = {
    PATH: "/usr/bin:/bin",
    HOME: join(base, "home"),
    ROOT: root,
    LC_ALL: "C",
    GIT_CONFIG_NOSYSTEM: "1",
  };
  for (const role of ["AUTHOR", "COMMITTER"]) {
    env[`GIT_${role}_NAME`] = "Test";
    env[`GIT_${role}_EMAIL`] = "test@example.com";
    env[`GIT_${role}_DATE`] = "1700000000 +0000";
  }
  return { root, env };
}

export function build(place: Place, { files, script, links }: Project, withGit: boolean) {
  const { root } = place;
  fs.mkdirSync(root);
  const runnable = { content: "#!/bin/sh\ncat a.txt >> src/c.txt\n", executable: true };
  for (const [name, file] of Object.entries({ ...files, "run.sh": script ? runnable : undefined })) {
    if (!file) continue;
    fs.mkdirSync(dirname(join(root, name)), { recursive: true });
    fs.writeFileSync(join(root, name), file.content, {
      encoding: "latin1",
      mode: file.executable ? 0o755 : 0o644,
    });
  }
  for (const [name, target] of Object.entries(links)) {
    if (target) fs.symlinkSync(target.replace("$ROOT", root), join(root, name));
  }
  if (!withGit) return;
  git(place, "init -q -b main --template=");
  fs.appendFileSync(join(root, ".git/config"), "[maintenance]\nauto = false\n");
  git(place, "add -A");
  git(place, "commit -q --allow-empty -m first");
}

/** An edit that the tree does not allow fails in both twins alike. */
export function makeEdit(place: Place, edit: Edit) {
  if (edit.kind === "git") {
    if (fs.existsSync(join(place.root, ".git"))) git(place, edit.args);
    return;
  }
  try {
    editPath(place.root, join(place.root, edit.path), edit);
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
  }
}

function editPath(root: string, path: string, edit: Exclude<Edit, { kind: "git" }>) {
  switch (edit.kind) {
    case "write":
      return fs.writeFileSync(path, edit.content, "latin1");
    case "save by rename":
      fs.writeFileSync(`${path}~`, edit.content, "latin1");
      return fs.renameSync(`${path}~`, path);
    case "keep size and mtime": {
      const flipped = fs
        .readFileSync(path, "latin1")
        .replace(/[ab]/g, (letter) => (letter === "a" ? "b" : "a"));
      // `utimes` takes a float, which cannot hold every nanosecond.
      const { mtimeNs } = fs.statSync(path, { bigint: true });
      fs.writeFileSync(path, flipped, "latin1");
      const time = `@${mtimeNs / 1_000_000_000n}.${String(mtimeNs % 1_000_000_000n).padStart(9, "0")}`;
      return spawnSync("touch", ["-m", "-d", time, path]);
    }
    case "chmod":
      return fs.chmodSync(path, edit.mode);
    case "mkdir":
      return fs.mkdirSync(path);
    case "delete":
      return fs.rmSync(path, { recursive: true });
    case "rename":
      return fs.renameSync(path, join(root, edit.to));
    case "link":
      fs.symlinkSync(edit.target.replace("$ROOT", root), `${path}~`);
      return fs.renameSync(`${path}~`, path);
  }
}

function git({ root, env }: Place, args: string) {
  return spawnSync("git", args.split(" "), { cwd: root, env, encoding: "utf8" }).stdout;
}

function walk(root: string, describe: (path: string, stats: fs.BigIntStats) => string) {
  const found: Record<string, string> = {};
  const visit = (name: string) => {
    const path = join(root, name);
    const stats = fs.lstatSync(path, { bigint: true });
    found[name] = describe(path, stats);
    if (stats.isDirectory()) for (const child of fs.readdirSync(path)) visit(join(name, child));
  };
  visit(".");
  return found;
}

/** Every name with its mode, link count and bytes. Git's index holds inode numbers, so what it stages stands for it. */
export function treeOf(place: Place) {
  return walk(place.root, (path, stats) => {
    if (stats.isSymbolicLink()) return `-> ${fs.readlinkSync(path)}`;
    if (stats.isDirectory()) return stats.mode.toString(8);
    if (path.endsWith("/.git/index")) return git(place, "ls-files --stage");
    return `${stats.mode.toString(8)} ${stats.nlink} ${fs.readFileSync(path, "latin1")}`;
  });
}

/** Changes with any write, even one that is taken back. */
export function stampsOf(root: string) {
  return walk(root, (_, { ino, mode, size, mtimeNs, ctimeNs }) => [ino, mode, size, mtimeNs, ctimeNs].join());
}

/** Returns once a write would get a later ctime than any write before the call. */
export function passClockTick(probe: string) {
  const now = () => {
    fs.writeFileSync(probe, "");
    return fs.statSync(probe, { bigint: true }).ctimeNs;
  };
  for (const start = now(); now() === start; )
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
}
