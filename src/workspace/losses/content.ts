import { open } from "node:fs/promises";
import { blobId } from "../../overlay/git-index.ts";

/** A larger file is judged by its beginning, so git is never found to hold a copy of it. */
const MAX_BYTES = 2 * 1024 * 1024;
const COMPARED_BYTES = 64 * 1024;

export async function bytesOf(path: string): Promise<Buffer> {
  const file = await open(path);
  try {
    const buffer = Buffer.alloc(Math.min((await file.stat()).size, MAX_BYTES));
    return buffer.subarray(0, (await file.read(buffer, 0, buffer.length, 0)).bytesRead);
  } finally {
    await file.close();
  }
}

/** The names that git may have for this content: as it is, and with line endings converted. */
export function blobIds(bytes: Buffer, algorithm = "sha1"): string[] {
  if (bytes.length === MAX_BYTES) return [];
  const forms = [bytes];
  if (bytes.includes("\r\n")) forms.push(withUnixLineEnds(bytes));
  return forms.map((form) => blobId(form, algorithm));
}

/** Byte by byte, since the many small strings of a text replacement would hold the event loop. */
function withUnixLineEnds(bytes: Buffer): Buffer {
  const converted = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    if (bytes[at] !== 0x0d || bytes[at + 1] !== 0x0a) converted[length++] = bytes[at] as number;
  }
  return converted.subarray(0, length);
}

/** How much of `old` is still in `now`, from 0 to 1: its two ends, or its pairs of neighbouring words. */
export function shareKept(old: Buffer, now: Buffer): number {
  const shorter = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old[old.length - 1 - tail] === now[now.length - 1 - tail]) tail++;
  // Any two texts share a last newline or a first letter.
  const ends = head + tail > 2 ? (head + tail) / old.length : 0;
  if (ends >= 0.5) return ends;
  const [before, after] = [wordPairs(old), wordPairs(now)];
  return Math.max(ends, [...before].filter((pair) => after.has(pair)).length / (before.size || 1));
}

function wordPairs(bytes: Buffer): Set<string> {
  const words = bytes.toString("latin1", 0, COMPARED_BYTES).match(/[\w\x80-\xff]+/g) ?? [];
  return new Set(words.map((word, at) => `${word} ${words[at + 1] ?? ""}`));
}
