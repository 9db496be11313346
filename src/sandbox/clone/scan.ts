import { type BigIntStats, chmodSync, constants, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { kindOf, mayAccess, type NodeKind } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { stampOf } from "../../overlay/observation.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refusal } from "../causes.ts";

/** What a path held when it was scanned. A project has too many paths to keep each one's `stat`. */
export interface Seen {
  kind: NodeKind;
  mode: number;
  uid: number;
  /** Changes with any write to a file or symlink. Empty for a folder. */
  stamp: string;
  /** Stays the same through a rename. */
  identity: string;
  size: number;
  mtimeNs: bigint;
}

/** By real path, each folder before what it holds. */
export type Scan = Map<string, Seen>;

export function seenAt(path: string): Seen | undefined {
  const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && seenOf(stats);
}

function seenOf(stats: BigIntStats): Seen {
  const kind = kindOf(stats);
  return {
    kind,
    mode: Number(stats.mode) & 0o7777,
    uid: Number(stats.uid),
    stamp: kind === "dir" ? "" : stampOf(stats),
    identity: `${stats.ino}:${stats.birthtimeNs}`,
    size: Number(stats.size),
    mtimeNs: stats.mtimeNs,
  };
}

/** The trees as they lie below `prefix`. Leaves every folder open to its owner. */
export function scanClone(prefix: string, trees: readonly string[], signal: AbortSignal): Promise<Scan> {
  const namesIn = (folder: string, { mode }: Seen): string[] => {
    if ((mode & 0o700) !== 0o700) chmodSync(prefix + folder, mode | 0o700);
    return readdirSync(prefix + folder);
  };
  return scan(trees, signal, Infinity, (path) => seenAt(prefix + path), namesIn);
}

/** The trees as the speculation sees them. Stops once it has more than `most` paths. */
export function scanOverlay(
  overlay: Overlay,
  trees: readonly string[],
  signal: AbortSignal,
  most: number,
): Promise<Scan> {
  const see = (path: string): Seen | undefined => {
    const entry = overlay.entries.get(path);
    if (!entry) return seenAt(path);
    const made = { mode: 0o777, uid: process.getuid?.() ?? 0, stamp: "", identity: "", size: 0, mtimeNs: 0n };
    if (entry.kind === "absent") return undefined;
    if (entry.kind === "dir") return { ...made, ...entry };
    if (entry.kind === "symlink") return { ...made, kind: "symlink", stamp: `to ${entry.target}` };
    const blob = seenAt(entry.blob);
    return blob && { ...blob, mode: entry.mode, stamp: `${blob.stamp}:${entry.mode}` };
  };
  const namesIn = async (folder: string, seen: Seen): Promise<string[]> =>
    isShut(overlay, folder, seen) ? [] : [...(await overlay.list(folder)).keys()];
  return scan(trees, signal, most, see, namesIn);
}

/** Whether a real file or folder cannot be read, and so not copied, like the data of a database in Docker. */
export function isShut(overlay: Overlay, path: string, { kind, mode, uid }: Seen): boolean {
  const needed = kind === "dir" ? constants.R_OK | constants.X_OK : constants.R_OK;
  const isOpen = uid === process.getuid?.() && ((mode >> 6) & needed) === needed;
  return !isOpen && kind !== "symlink" && !overlay.entries.has(path) && !mayAccess(path, needed);
}

export function targetOf(overlay: Overlay, path: string): string {
  const entry = overlay.entries.get(path);
  return entry?.kind === "symlink" ? entry.target : readlinkSync(path);
}

async function scan(
  trees: readonly string[],
  signal: AbortSignal,
  most: number,
  see: (path: string) => Seen | undefined,
  namesIn: (folder: string, seen: Seen) => string[] | Promise<string[]>,
): Promise<Scan> {
  const found: Scan = new Map();
  const pause = timeSlicer();
  const paths = [...trees];
  for (let path = paths.pop(); path !== undefined && found.size <= most; path = paths.pop()) {
    // Node cannot open such a name.
    if (path.includes("\uFFFD")) throw refusal("name-not-utf8", path, trees[0] ?? "/");
    const seen = see(path);
    if (!seen) continue;
    found.set(path, seen);
    if (seen.kind === "dir") for (const name of await namesIn(path, seen)) paths.push(`${path}/${name}`);
    const turn = pause();
    if (turn) await turn.then(() => signal.throwIfAborted());
  }
  return found;
}
