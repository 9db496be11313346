import { readFile, stat } from "node:fs/promises";
import { type StructuredPatch, structuredPatch } from "diff";
import type { Change, Entry } from "../base/files/change.ts";
import { shortPath } from "../base/files/inside.ts";
import { type Node, realNode } from "../base/files/node.ts";
import { timeSlicer } from "../base/files/slices.ts";
import { isUsersFile } from "../policy/users-files.ts";

/** Past these, files are counted but their lines are not. */
const MAX_DIFFED_FILES = 50;
const MAX_DIFFED_BYTES = 512 * 1024;
const MAX_DIFF_MS = 6;

export interface FileChange {
  /** Relative to the project. */
  path: string;
  kind: "added" | "removed" | "modified";
  added: number;
  removed: number;
  /** Unified diff hunks, or one line saying why there are none. */
  lines: string[];
}

/** How the user's own files would differ after these changes, which are in the order of their steps. */
export async function netChanges(made: readonly Change[], root: string): Promise<FileChange[]> {
  const entries = new Map(made.map(({ path, entry }) => [path, entry]));
  const changes: FileChange[] = [];
  const pause = timeSlicer();
  for (const [absolute, after] of entries) {
    await pause();
    if (!isUsersFile(absolute, root)) continue;
    const path = shortPath(root, absolute);
    const before = realNode(absolute);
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

async function diffLines(before: Node, after: Entry): Promise<string[]> {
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
