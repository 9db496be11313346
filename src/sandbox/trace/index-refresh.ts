import { timeSlicer } from "../../base/files/slices.ts";

/** Offsets in git's index format, versions 2 and 3, with SHA-1 names. */
const HEADER_BYTES = 12;
const CHECKSUM_BYTES = 20;
const ENTRY = { mode: 24, owner: 28, object: 40, flags: 60, name: 62 };
const EXTENDED_FLAG = 0x4000;
const NAME_LENGTH_MASK = 0xfff;
/** Extensions that only save git time. */
const CACHES = new Set(["TREE", "UNTR", "FSMN", "EOIE", "IEOT"]);

/**
 * Whether two of git's index files stage the same things, as they do after an editor's `git status` has
 * noted new times and inode numbers. False for a format that it does not know.
 */
export async function differsOnlyInStats(a: Buffer, b: Buffer): Promise<boolean> {
  const [first, second] = [await withoutStats(a), await withoutStats(b)];
  return first !== undefined && second !== undefined && first.equals(second);
}

async function withoutStats(original: Buffer): Promise<Buffer | undefined> {
  const end = original.length - CHECKSUM_BYTES;
  if (end < HEADER_BYTES || original.toString("latin1", 0, 4) !== "DIRC") return undefined;
  if (![2, 3].includes(original.readUInt32BE(4))) return undefined;
  const index = Buffer.from(original);
  const pause = timeSlicer();
  let at = HEADER_BYTES;
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    if (at + ENTRY.name > end) return undefined;
    const flags = index.readUInt16BE(at + ENTRY.flags);
    const name = at + ENTRY.name + (flags & EXTENDED_FLAG ? 2 : 0);
    const nameEnd = index.indexOf(0, name);
    if (nameEnd - name !== (flags & NAME_LENGTH_MASK)) return undefined;
    index.fill(0, at, at + ENTRY.mode).fill(0, at + ENTRY.owner, at + ENTRY.object);
    // Each entry is padded with NULs to a multiple of eight bytes.
    at += (nameEnd - at + 8) & ~7;
    await pause();
  }
  const parts = [index.subarray(0, at)];
  while (at + 8 <= end) {
    const next = at + 8 + index.readUInt32BE(at + 4);
    if (!CACHES.has(index.toString("latin1", at, at + 4))) parts.push(index.subarray(at, next));
    at = next;
  }
  return at === end ? Buffer.concat(parts) : undefined;
}
