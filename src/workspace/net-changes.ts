import { readFile, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, sep } from "node:path";
import { type StructuredPatch, structuredPatch } from "diff";
import type { Change, Entry } from "../base/files/change.ts";
import { isInside, shortPath } from "../base/files/inside.ts";
import { type Node, realNode } from "../base/files/node.ts";
import { timeSlicer } from "../base/files/slices.ts";
import { isUsersFile } from "../policy/users-files.ts";

/** Past these, files are counted but their lines are not. */
const MAX_DIFFED_FILES = 50;
const MAX_DIFFED_BYTES = 512 * 1024;
const MAX_DIFF_MS = 6;
const MAX_PLACES = 5;

export interface FileChange {
  /** Relative to the project. */
  path: string;
  kind: "added" | "removed" | "modified";
  added: number;
  removed: number;
  /** Unified diff hunks, or one line saying why there are none. */
  lines: string[];
}

/**
 * How the user's own files would differ after the changes `made`, which are in the order of their steps. They
 * are compared with the real tree, as the `earlier` changes will leave it.
 */
export async function netChanges(
  made: readonly Change[],
  root: string,
  earlier: readonly Change[] = [],
): Promise<FileChange[]> {
  const [entries, base] = [byPath(made), byPath(earlier)];
  const changes: FileChange[] = [];
  const pause = timeSlicer();
  for (const [absolute, after] of entries) {
    await pause();
    if (!isUsersFile(absolute, root)) continue;
    const path = shortPath(root, absolute);
    const before = base.get(absolute) ?? realNode(absolute);
    const [was, is] = [before, after].map(({ kind }) => kind === "file" || kind === "symlink");
    if (!was && !is) continue;
    const lines = changes.length < MAX_DIFFED_FILES ? await diffLines(before, after) : ["(not compared)"];
    if (was && is && lines.length === 0) continue;
    const count = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length;
    changes.push({
      path,
      kind: was && is ? "modified" : is ? "added" : "removed",
      added: count("+"),
      removed: count("-"),
      lines,
    });
  }
  return changes;
}

/** The places of the changes that `netChanges` leaves out, two levels deep, such as `.git/hooks` or `~/.cache/pip`. */
export async function otherPlaces(made: readonly Change[], root: string): Promise<string[]> {
  const places = new Set<string>();
  const pause = timeSlicer();
  for (const { path, entry } of made) {
    await pause();
    if (entry.kind === "dir" || isUsersFile(path, root)) continue;
    const [base, name] = isInside(root, path)
      ? [root, ""]
      : isInside(homedir(), path)
        ? [homedir(), "~"]
        : [sep, sep];
    const folders = dirname(path).slice(base.length).split(sep).filter(Boolean);
    places.add(join(name, ...folders.slice(0, 2)));
  }
  const all = [...places].sort();
  return all.length > MAX_PLACES
    ? [...all.slice(0, MAX_PLACES - 1), `${all.length - MAX_PLACES + 1} more places`]
    : all;
}

function byPath(changes: readonly Change[]): Map<string, Entry> {
  return new Map(changes.map(({ path, entry }) => [path, entry]));
}

async function diffLines(before: Node | Entry, after: Entry): Promise<string[]> {
  const [old, now] = await Promise.all([contentOf(before), contentOf(after)]);
  const modes = before.kind === "file" && after.kind === "file" && before.mode !== after.mode;
  const mode = modes ? [`mode ${before.mode.toString(8)} → ${after.mode.toString(8)}`] : [];
  if (old && now && old.equals(now)) return mode;
  if (old?.includes(0) || now?.includes(0)) return [...mode, "(binary)"];
  const patch: StructuredPatch | undefined =
    old &&
    now &&
    structuredPatch("", "", old.toString(), now.toString(), "", "", { context: 2, timeout: MAX_DIFF_MS });
  if (!patch)
    return [...mode, ...(old?.length === 0 && now ? prefixed("+", now) : ["(too large to compare)"])];
  return [...mode, ...patch.hunks.flatMap((hunk) => [`@@ line ${hunk.newStart}`, ...hunk.lines])];
}

function prefixed(sign: string, bytes: Buffer): string[] {
  return bytes
    .toString()
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => sign + line);
}

async function contentOf(node: Node | Entry): Promise<Buffer | undefined> {
  if (node.kind === "symlink") return Buffer.from(`link to ${node.target}\n`);
  if (node.kind !== "file") return Buffer.alloc(0);
  const path = "blob" in node ? node.blob : node.source;
  return (await stat(path)).size > MAX_DIFFED_BYTES ? undefined : readFile(path);
}
