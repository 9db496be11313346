import {
  chmodSync,
  closeSync,
  constants,
  ftruncateSync,
  openSync,
  readFileSync,
  statSync,
  writeSync,
} from "node:fs";
import { readFile } from "node:fs/promises";
import { type FileEntry, keepsBytes } from "../../base/files/change.ts";
import { type FileNode, realNode } from "../../base/files/node.ts";
import { SMALL_FILE_BYTES } from "../../base/files/slices.ts";
import { isSameTime, mtimeOf, setMtime } from "../../base/files/times.ts";
import { digestOfBytes, digestOfFile } from "../../overlay/observation.ts";
import { BLOCK_BYTES, hasHoles } from "./build.ts";
import { Conflict } from "./conflict.ts";

/** A change that is made in place, so that the file keeps its inode. The journal stores it in this form. */
export interface Patch {
  path: string;
  mode: { from: number; to: number };
  /** The old mtime, in nanoseconds. */
  mtime: string;
  /** Left out if the content stays. */
  bytes?: Tails | undefined;
}

/** The file's old and new content from `offset` on, in base64, and a digest of what comes before. */
interface Tails {
  offset: number;
  head: string;
  from: string;
  to: string;
}

/** Both versions pass through memory and the journal. Beyond this, running the step live is quicker. */
export const MAX_PATCH_BYTES = 64 << 20;

export async function planPatch(before: FileNode, entry: FileEntry): Promise<Patch> {
  const { blob, mode } = entry;
  const { source: path, stats } = before;
  const patch = { path, mode: { from: before.mode, to: mode }, mtime: String(stats.mtimeNs) };
  if (keepsBytes(entry)) return patch;
  const blobStats = statSync(blob, { bigint: true });
  const { size } = blobStats;
  if (size > MAX_PATCH_BYTES || stats.size > MAX_PATCH_BYTES) {
    if (size === stats.size && (await digestOfFile(path)) === (await digestOfFile(blob))) return patch;
    throw new Conflict(path, "not-in-place", "is too large to write in place");
  }
  const from = await bytesOf(path);
  const to = await bytesOf(blob);
  if (from.equals(to)) return patch;
  let offset = 0;
  const block = (bytes: Buffer): Buffer => bytes.subarray(offset, offset + BLOCK_BYTES);
  while (block(from).equals(block(to))) offset += BLOCK_BYTES;
  if (hasHoles(blobStats) && to.includes(Buffer.alloc(BLOCK_BYTES), offset))
    throw new Conflict(path, "not-in-place", "has holes that writing in place would fill");
  const head = await digestOfBytes(from.subarray(0, offset));
  return {
    ...patch,
    bytes: { offset, head, from: from.toString("base64", offset), to: to.toString("base64", offset) },
  };
}

export function makePatch({ path, mode, bytes }: Patch): void {
  if (bytes) writeTail(path, bytes.offset, bytes.to);
  setMode(path, mode.to);
}

/** `torn` is a write that was cut short, and `edited` is anything that the patch cannot have left. */
export async function stateOf({ path, bytes }: Patch): Promise<"old" | "new" | "torn" | "edited"> {
  if (realNode(path).kind !== "file") return "edited";
  if (!bytes) return "new";
  const whole = await bytesOf(path);
  if ((await digestOfBytes(whole.subarray(0, bytes.offset))) !== bytes.head) return "edited";
  const now = whole.subarray(bytes.offset);
  const from = Buffer.from(bytes.from, "base64");
  const to = Buffer.from(bytes.to, "base64");
  if (now.equals(from)) return "old";
  if (now.equals(to)) return "new";
  const isMixed = now.every((byte, at) => byte === to[at] || byte === from[at]);
  return isMixed && now.length >= Math.min(from.length, to.length) ? "torn" : "edited";
}

/** A file that has been edited since stays as it is. */
export async function undoPatch(patch: Patch): Promise<void> {
  const { path, mode, mtime, bytes } = patch;
  const state = await stateOf(patch);
  if (state === "edited") return;
  const undoesBytes = bytes && state !== "old";
  if (undoesBytes || modeOf(path) === mode.to) setMode(path, mode.from);
  if (undoesBytes) writeTail(path, bytes.offset, bytes.from);
  if (!isSameTime(mtimeOf(path), BigInt(mtime))) setMtime(path, BigInt(mtime));
}

/** What the file held, given that the patch has been made. */
export async function oldBytes({ path, bytes }: Patch): Promise<Buffer> {
  const head = (await bytesOf(path)).subarray(0, bytes?.offset);
  return Buffer.concat([head, Buffer.from(bytes?.from ?? "", "base64")]);
}

/** Writes over the old bytes before cutting any off, so that undoing it needs no new disk space. */
function writeTail(path: string, offset: number, base64: string): void {
  const tail = Buffer.from(base64, "base64");
  const file = openSync(path, constants.O_WRONLY | constants.O_NOFOLLOW);
  try {
    for (let done = 0; done < tail.length; )
      done += writeSync(file, tail, done, tail.length - done, offset + done);
    ftruncateSync(file, offset + tail.length);
  } finally {
    closeSync(file);
  }
}

function setMode(path: string, mode: number): void {
  if (modeOf(path) !== mode) chmodSync(path, mode);
}

function modeOf(path: string): number {
  return statSync(path).mode & 0o7777;
}

function bytesOf(path: string): Buffer | Promise<Buffer> {
  return statSync(path).size <= SMALL_FILE_BYTES ? readFileSync(path) : readFile(path);
}
