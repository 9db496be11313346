import { getSystemErrorName } from "node:util";
import koffi from "koffi";

/** Node has none of these calls. Only the two helper processes load this file, never the host. */
const libc = koffi.load(null);

/** A function of the C library. */
export function cFunction(signature: string): (...args: unknown[]) => number {
  return libc.func(signature);
}

/** Throws if a call has failed, with the system's name for the error. */
export function checked(what: string, result: number): number {
  if (result < 0) throw new Error(`${what} failed with ${lastError()}`);
  return result;
}

export function lastError(): string {
  return getSystemErrorName(-koffi.errno());
}

/** Where a buffer lies in memory, for a structure that points at it. */
export function addressOf(bytes: Buffer): bigint {
  return koffi.address(bytes);
}
