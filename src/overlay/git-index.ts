import { createHash } from "node:crypto";
import type { BigIntStats } from "node:fs";
import { timeSlicer } from "../base/files/slices.ts";

/** The layout of git's index file, from gitformat-index(5). */
const HEADER_BYTES = 12;
const ENTRY = { ctime: 0, mtime: 8, inode: 20, mode: 24, owner: 28, group: 32, size: 36, object: 40 };
const EXTENDED_FLAG = 0x4000;
const NAME_LENGTH_MASK = 0xfff;
const HASH_BYTES = { sha1: 20, sha256: 32 };
/** Extensions that only save git time. */
const CACHES = new Set(["TREE", "UNTR", "FSMN", "EOIE", "IEOT"]);
const SECOND = 1_000_000_000n;

export interface IndexEntry {
  name: string;
  /** The id of the staged content. */
  object: string;
  /** The file's size and mtime when git last looked at it. */
  size: number;
  mtimeNs: bigint;
  /** Whether git last looked at this very file, and it has not been touched since. */
  describes(stats: BigIntStats): boolean;
  /** Notes the file's times, inode and owner, as `git update-index --refresh` does. */
  refresh(stats: BigIntStats): void;
}

export interface GitIndex {
  hash: keyof typeof HASH_BYTES;
  /** Each entry's offset, and its name in latin1. */
  entries: Map<number, string>;
  extensions: { name: string; bytes: Buffer }[];
  /** Where the entries end. */
  end: number;
}

/**
 * A digest of what an index stages, which stays the same when an editor's `git status` notes new times and
 * inode numbers. Undefined for an unknown format.
 */
export async function digestOfStaged(original: Buffer): Promise<string | undefined> {
  const index = await parseIndex(original);
  if (!index) return undefined;
  const bytes = Buffer.from(original.subarray(0, index.end));
  for (const at of index.entries.keys()) {
    bytes.fill(0, at, at + ENTRY.mode).fill(0, at + ENTRY.owner, at + ENTRY.object);
  }
  const hash = createHash("sha256").update(bytes);
  for (const extension of index.extensions) if (!CACHES.has(extension.name)) hash.update(extension.bytes);
  return hash.digest("hex");
}

/** Lets `visit` edit each entry in place, then recomputes the checksum. False for an unknown format. */
export async function refreshEntries(
  bytes: Buffer,
  visit: (entry: IndexEntry, hash: GitIndex["hash"]) => Promise<void> | undefined,
): Promise<boolean> {
  const index = await parseIndex(bytes);
  // A split index keeps most of its entries in another file.
  if (!index || index.extensions.some(({ name }) => name === "link")) return false;
  const pause = timeSlicer();
  const hashBytes = HASH_BYTES[index.hash];
  for (const [at, name] of index.entries) {
    const field = (offset: number): number => bytes.readUInt32BE(at + offset);
    const put = (offset: number, ...values: bigint[]): void => {
      for (const [word, value] of values.entries()) {
        bytes.writeUInt32BE(Number(BigInt.asUintN(32, value)), at + offset + 4 * word);
      }
    };
    const entry: IndexEntry = {
      name: Buffer.from(name, "latin1").toString(),
      object: bytes.toString("hex", at + ENTRY.object, at + ENTRY.object + hashBytes),
      size: field(ENTRY.size),
      mtimeNs: BigInt(field(ENTRY.mtime)) * SECOND + BigInt(field(ENTRY.mtime + 4)),
      describes: ({ ctimeNs, mtimeNs, ino, size }) =>
        mtimeNs === entry.mtimeNs &&
        ctimeNs === BigInt(field(ENTRY.ctime)) * SECOND + BigInt(field(ENTRY.ctime + 4)) &&
        Number(BigInt.asUintN(32, ino)) === field(ENTRY.inode) &&
        Number(BigInt.asUintN(32, size)) === entry.size,
      refresh({ ctimeNs, mtimeNs, ino, uid, gid }) {
        put(ENTRY.ctime, ctimeNs / SECOND, ctimeNs % SECOND, mtimeNs / SECOND, mtimeNs % SECOND);
        put(ENTRY.inode, ino);
        put(ENTRY.owner, uid, gid);
      },
    };
    await (visit(entry, index.hash) ?? pause());
  }
  const body = bytes.subarray(0, -hashBytes);
  createHash(index.hash).update(body).digest().copy(bytes, body.length);
  return true;
}

/** The file does not say which hash it uses, but only one makes its lengths add up. */
async function parseIndex(bytes: Buffer): Promise<GitIndex | undefined> {
  if (bytes.length < HEADER_BYTES || bytes.toString("latin1", 0, 4) !== "DIRC") return undefined;
  return (await parseAs("sha1", bytes)) ?? parseAs("sha256", bytes);
}

async function parseAs(hash: GitIndex["hash"], bytes: Buffer): Promise<GitIndex | undefined> {
  const version = bytes.readUInt32BE(4);
  if (version < 2 || version > 4) return undefined;
  const checksum = bytes.length - HASH_BYTES[hash];
  const index: GitIndex = { hash, entries: new Map(), extensions: [], end: 0 };
  const pause = timeSlicer();
  let at = HEADER_BYTES;
  let name = "";
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    let next = at + ENTRY.object + HASH_BYTES[hash];
    if (next + 2 > checksum) return undefined;
    const flags = bytes.readUInt16BE(next);
    next += flags & EXTENDED_FLAG ? 4 : 2;
    // Version 4 starts a name with how many bytes to drop from the one before.
    let dropped = version === 4 ? -1 : name.length;
    for (let byte = 0x80; version === 4 && byte & 0x80; ) {
      byte = bytes[next++] ?? 0;
      dropped = (dropped + 1) * 0x80 + (byte & 0x7f);
    }
    const nameEnd = bytes.indexOf(0, next);
    name = name.slice(0, name.length - dropped) + bytes.toString("latin1", next, nameEnd);
    if (nameEnd < 0 || Math.min(name.length, NAME_LENGTH_MASK) !== (flags & NAME_LENGTH_MASK))
      return undefined;
    index.entries.set(at, name);
    // Versions 2 and 3 pad each entry with NULs to a multiple of eight bytes.
    at = version === 4 ? nameEnd + 1 : at + ((nameEnd - at + 8) & ~7);
    await pause();
  }
  index.end = at;
  while (at + 8 <= checksum) {
    const next = at + 8 + bytes.readUInt32BE(at + 4);
    index.extensions.push({ name: bytes.toString("latin1", at, at + 4), bytes: bytes.subarray(at, next) });
    at = next;
  }
  return at === checksum ? index : undefined;
}
