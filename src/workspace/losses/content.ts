import { readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { blobId } from "../../base/files/git-objects.ts";
import { SMALL_FILE_BYTES } from "../../base/files/slices.ts";

/** No larger file is read whole. */
export const MAX_BYTES = 32 * 1024 * 1024;
const SAMPLE_BYTES = 1024 * 1024;
/** Git takes a file for binary if it has a NUL this early. */
const SNIFFED_BYTES = 8000;
const MAX_CONVERTED_BYTES = 2 * 1024 * 1024;

/** Where a file's bytes can be read, and how many there are. */
export interface Content {
  source: string;
  size: number;
}

export async function bytesOf({ source, size }: Content, from = 0, most = MAX_BYTES): Promise<Buffer> {
  // For thousands of small files, the thread pool's round trips cost more than the reading.
  if (size <= SMALL_FILE_BYTES) return readFileSync(source).subarray(from, from + most);
  const file = await open(source);
  try {
    const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(size - from, most)));
    const { bytesRead } = await file.read(buffer, 0, buffer.length, from);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

/** Whether `whole` begins with all of `part`. Of a part that is too large to read, both ends are compared. */
export async function beginsWith(whole: Content, part: Content): Promise<boolean> {
  if (whole.size < part.size) return false;
  const matches = async (from: number, length: number): Promise<boolean> =>
    (await bytesOf(whole, from, length)).equals(await bytesOf(part, from, length));
  if (part.size <= MAX_BYTES) return matches(0, part.size);
  return (await matches(0, SAMPLE_BYTES)) && matches(part.size - SAMPLE_BYTES, SAMPLE_BYTES);
}

export function isBinary(bytes: Buffer): boolean {
  return bytes.subarray(0, SNIFFED_BYTES).includes(0);
}

/** The names that git may have for this content: as it is, and with line endings converted. */
export async function blobIds(content: Content, algorithm: string): Promise<string[]> {
  if (content.size > MAX_BYTES) return [];
  const bytes = await bytesOf(content);
  const forms = [bytes];
  if (bytes.length <= MAX_CONVERTED_BYTES && bytes.includes("\r\n")) forms.push(withUnixLineEnds(bytes));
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

/** How many bytes of `old` lie between the beginning and the end that it shares with `now`. */
export function bytesReplaced(old: Buffer, now: Buffer): number {
  const shorter = Math.min(old.length, now.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old[old.length - 1 - tail] === now[now.length - 1 - tail]) tail++;
  return old.length - head - tail;
}
