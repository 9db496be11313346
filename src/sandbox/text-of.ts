import { closeSync, constants, openSync, readSync, statSync } from "node:fs";

export const MOST_TEXT_BYTES = 64 << 10;

/** The start of a regular file's text. Empty for anything else: reading a FIFO would take its data, or never end. */
export function textOf(file: string, mostBytes = MOST_TEXT_BYTES): string {
  let descriptor: number | undefined;
  try {
    if (!statSync(file).isFile()) return "";
    descriptor = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
    const bytes = Buffer.allocUnsafe(mostBytes);
    return bytes.toString("utf8", 0, readSync(descriptor, bytes));
  } catch {
    return "";
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
