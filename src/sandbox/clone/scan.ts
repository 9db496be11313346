import { type BigIntStats, constants, lstatSync, readlinkSync } from "node:fs";
import { kindOf, mayAccess, type NodeKind } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refusal } from "../causes.ts";

/** What a path held when it was looked at. A project has too many paths to keep each one's `stat`. */
export interface Seen {
  kind: NodeKind;
  mode: number;
  uid: number;
  /** Changes with any write to a file or symlink. 0 for a folder. */
  stamp: bigint;
  /** Stays the same through a rename. */
  identity: bigint;
  size: number;
  mtimeNs: bigint;
}

/** By real path. */
export type Scan = ReadonlyMap<string, Seen>;

const OWN_UID = process.getuid?.() ?? 0;

export function seenAt(path: string): Seen | undefined {
  const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && seenOf(stats);
}

function seenOf(stats: BigIntStats): Seen {
  const { dev, ino, size, mtimeNs, ctimeNs, birthtimeNs } = stats;
  const kind = kindOf(stats);
  return {
    kind,
    mode: Number(stats.mode) & 0o7777,
    uid: Number(stats.uid),
    stamp: kind === "dir" ? 0n : packed(dev, ino, size, mtimeNs, ctimeNs),
    identity: packed(ino, birthtimeNs),
    size: Number(size),
    mtimeNs,
  };
}

/** Several numbers as one, which takes a tenth of the memory that a template string does. */
function packed(...numbers: bigint[]): bigint {
  return numbers.reduce((all, number) => (all << 64n) + number);
}

/** A path as the speculation sees it. */
export function seenThrough(overlay: Overlay, path: string): Seen | undefined {
  const entry = overlay.entries.get(path);
  if (!entry) return seenAt(path);
  const made = { mode: 0o777, uid: OWN_UID, stamp: 0n, identity: 0n, size: 0, mtimeNs: 0n };
  if (entry.kind === "absent") return undefined;
  if (entry.kind === "dir") return { ...made, ...entry };
  if (entry.kind === "symlink")
    return { ...made, kind: "symlink", stamp: BigInt(`0x0${Buffer.from(entry.target).toString("hex")}`) };
  const blob = seenAt(entry.blob);
  return blob && { ...blob, mode: entry.mode, stamp: packed(blob.stamp, BigInt(entry.mode)) };
}

/** Whether a real file or folder cannot be read, and so not copied, like the data of a database in Docker. */
export function isShut(overlay: Overlay, path: string, { kind, mode, uid }: Seen): boolean {
  const needed = kind === "dir" ? constants.R_OK | constants.X_OK : constants.R_OK;
  const isOpen = uid === OWN_UID && ((mode >> 6) & needed) === needed;
  return !isOpen && kind !== "symlink" && !overlay.entries.has(path) && !mayAccess(path, needed);
}

export function targetOf(overlay: Overlay, path: string): string {
  const entry = overlay.entries.get(path);
  return entry?.kind === "symlink" ? entry.target : readlinkSync(path);
}

type Names = Iterable<string> | undefined;

/** Visits each folder before what it holds, a slice at a time. `visit` gives the names to go on to. */
export async function walk(
  trees: readonly string[],
  signal: AbortSignal,
  visit: (path: string) => Names | Promise<Names>,
): Promise<void> {
  const pause = timeSlicer();
  const paths = [...trees];
  for (let path = paths.pop(); path !== undefined; path = paths.pop()) {
    // Node cannot open such a name.
    if (path.includes("\uFFFD")) throw refusal("name-not-utf8", path, trees[0] ?? "/");
    const names = visit(path);
    // `join` makes one flat string, where a template would keep both parts as well.
    for (const name of (names instanceof Promise ? await names : names) ?? [])
      paths.push([path, name].join("/"));
    const turn = pause();
    if (turn) await turn.then(() => signal.throwIfAborted());
  }
}
