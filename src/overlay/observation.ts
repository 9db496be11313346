import { createHash } from "node:crypto";
import { type BigIntStats, createReadStream, readdirSync, readFileSync, statSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { Locks } from "../base/files/locks.ts";
import { type FileNode, kindOf, type NodeKind, realNode } from "../base/files/node.ts";
import { SMALL_FILE_BYTES, timeSlicer } from "../base/files/slices.ts";
import { mtimeOf } from "../base/files/times.ts";
import { digestOfStaged } from "./git-index.ts";

export type Listing = ReadonlyMap<string, NodeKind>;

/**
 * A fact that a step relied on. It is checked against the real tree when the step retires, which is
 * after the changes of all earlier steps have been applied.
 */
export type Observation = { path: string } & (
  | { kind: "absent" }
  | ({ kind: "dir"; mode: number } & FolderTerms)
  | { kind: "symlink"; target: string }
  | { kind: "special" }
  | { kind: "listing"; entries: Listing }
  /** Holds if the stamp or the digest still matches. With neither, only the file's presence mattered. */
  | ({ kind: "file"; mode: number; stamp?: string; digest?: string } & FileTerms)
);

/** Present only if the folder's time mattered. */
export interface FolderTerms {
  mtimeNs?: bigint;
  /** The time was one that an earlier step had given it, so the real one is not known yet. */
  datedByStep?: boolean;
}

/** Further conditions on a file that a sandboxed command used. */
export interface FileTerms {
  /** Must match along with the digest: build tools go by times. */
  mtimeNs?: bigint;
  /** For git's index, a digest of what it stages. If that matches, the content may differ. */
  staged?: string;
  /** No process may hold a lock on the file: live, the command might have met it, but not on the overlay. */
  unlocked?: boolean;
}

/** A folder up to this size is listed within one slice, and sooner than another thread could be woken for it. */
const SMALL_FOLDER_BYTES = 16 << 10;

/** ctime cannot be set back, so this also catches a rewrite that keeps size and mtime. */
export function stampOf(stats: BigIntStats): string {
  // `join` makes one flat string, where a template would keep all of its parts as well.
  return [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join(":");
}

export async function digestOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  if (statSync(path).size <= SMALL_FILE_BYTES) return hash.update(readFileSync(path)).digest("hex");
  for await (const chunk of createReadStream(path, { highWaterMark: SMALL_FILE_BYTES })) hash.update(chunk);
  return hash.digest("hex");
}

export async function digestOfBytes(bytes: Uint8Array): Promise<string> {
  const hash = createHash("sha256");
  const pause = timeSlicer();
  for (let start = 0; start < bytes.length; start += SMALL_FILE_BYTES) {
    hash.update(bytes.subarray(start, start + SMALL_FILE_BYTES));
    await pause();
  }
  return hash.digest("hex");
}

export async function realListing(path: string): Promise<Map<string, NodeKind>> {
  const read = statSync(path).size <= SMALL_FOLDER_BYTES ? readdirSync : readdir;
  const entries = await read(path, { withFileTypes: true });
  return new Map(entries.map((entry) => [entry.name, kindOf(entry)]));
}

/** The first observation that the real tree contradicts, or that cannot be checked. */
export async function firstBroken(observations: Iterable<Observation>): Promise<Observation | undefined> {
  const pause = timeSlicer();
  let locks: Promise<Locks> | undefined;
  const isLocked = async ({ stats }: FileNode): Promise<boolean> => {
    locks ??= Locks.read();
    return (await locks).has(stats.ino);
  };
  for (const observation of observations) {
    if (!(await holds(observation, isLocked).catch(() => false))) return observation;
    await pause();
  }
  return undefined;
}

async function holds(seen: Observation, isLocked: (file: FileNode) => Promise<boolean>): Promise<boolean> {
  const now = realNode(seen.path);
  switch (seen.kind) {
    case "absent":
    case "special":
      return now.kind === seen.kind;
    case "dir":
      if (now.kind !== "dir" || now.mode !== seen.mode) return false;
      return seen.mtimeNs === undefined || seen.mtimeNs === mtimeOf(seen.path);
    case "symlink":
      return now.kind === "symlink" && now.target === seen.target;
    case "listing":
      return now.kind === "dir" && sameListing(await realListing(seen.path), seen.entries);
    case "file":
      if (now.kind !== "file" || now.mode !== seen.mode) return false;
      if (seen.unlocked && (await isLocked(now))) return false;
      if (seen.stamp === stampOf(now.stats)) return true;
      if (seen.stamp === undefined && seen.digest === undefined) return true;
      if (seen.staged !== undefined) return seen.staged === (await digestOfStaged(await readFile(seen.path)));
      if (seen.mtimeNs !== undefined && seen.mtimeNs !== now.stats.mtimeNs) return false;
      return seen.digest !== undefined && seen.digest === (await digestOfFile(seen.path));
  }
}

function sameListing(a: Listing, b: Listing): boolean {
  if (a.size !== b.size) return false;
  for (const [name, kind] of a) if (b.get(name) !== kind) return false;
  return true;
}
