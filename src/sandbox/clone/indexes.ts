import { type BigIntStats, lstatSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isSameTime } from "../../base/files/times.ts";
import { refreshEntries } from "../../overlay/git-index.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refusal } from "../causes.ts";
import type { Seen } from "./scan.ts";

/** A work tree's file as it is on one side of the clone. */
type Side = (path: string) => BigIntStats | undefined;

export function statsAt(path: string | undefined): BigIntStats | undefined {
  return path === undefined ? undefined : lstatSync(path, { bigint: true, throwIfNoEntry: false });
}

/** The work tree that the file at `path` describes, if it is a git index. */
export function workTreeOfIndex(path: string, overlay: Overlay): string | undefined {
  if (basename(path) !== "index") return undefined;
  const folder = dirname(path);
  const read = (name: string): string | undefined => {
    const node = overlay.lookup(join(folder, name));
    return node.kind === "file" ? readFileSync(node.source, "utf8") : undefined;
  };
  if (basename(folder) === ".git") return dirname(folder);
  if (read("HEAD") === undefined) return undefined;
  // A linked worktree's folder names its `.git` file. A submodule's settings name its work tree.
  const dotGit = read("gitdir")?.trimEnd();
  const workTree = dotGit ? dirname(dotGit) : /^\s*worktree = (.+)$/m.exec(read("config") ?? "")?.[1];
  return workTree && resolve(folder, workTree);
}

/**
 * Git's index holds each file's inode number and ctime, which a copy does not share. Git would read every file
 * again, and `merge --abort` or `diff-files` would call them modified. So an entry that is fresh on one side is
 * made fresh on the other, and a stale one stays stale.
 */
export async function carryIndex(file: string, workTree: string, from: Side, to: Side): Promise<Buffer> {
  const bytes = readFileSync(file);
  if (bytes.toString("latin1", 0, 4) !== "DIRC") return bytes;
  const isKnown = await refreshEntries(bytes, (entry) => {
    const path = join(workTree, entry.name);
    const here = from(path);
    const there = here && entry.describes(here) ? to(path) : undefined;
    return void (there && entry.refresh(there));
  });
  if (!isKnown) throw refusal("stale-index");
  return bytes;
}

/**
 * Whether only its ctime tells git of a change to a file. Git compares whole seconds, so in a copy that was just made
 * it may miss what it would see in the project.
 */
export function showsOnlyInCtime(before: Seen, after: BigIntStats): boolean {
  const keepsExecutable = ((before.mode ^ Number(after.mode)) & 0o100) === 0;
  return keepsExecutable && before.size === Number(after.size) && isSameTime(before.mtimeNs, after.mtimeNs);
}
