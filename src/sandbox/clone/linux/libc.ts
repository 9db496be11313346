import { getSystemErrorName } from "node:util";
import koffi from "koffi";
import { type Rule, seccompFilter } from "../../seccomp.ts";

/** Node has none of these calls. Only the two helper processes load this file, never the host. */
const libc = koffi.load(null);

export const O_PATH = 0o10000000;
export const CREATE_RULESET = 444;
const SECCOMP = process.arch === "x64" ? 317 : 277;
const SET_NO_NEW_PRIVS = 38;

/** A function of the C library. */
export function cFunction(signature: string): (...args: unknown[]) => number {
  return libc.func(signature);
}

/** The same, called on a thread of Node's pool. Resolves to its result, or to minus the error's number. */
export function pooled(signature: string): (...args: unknown[]) => Promise<number> {
  const { async: call } = libc.func(signature);
  return (...args) =>
    new Promise((resolve, reject) => {
      call(...args, (error: unknown, result: number) =>
        error ? reject(error) : resolve(result < 0 ? -koffi.errno() : result),
      );
    });
}

export const syscall = cFunction("long syscall(long, long, long, long, long)");

/** Throws if a call has failed, with the system's name for the error. */
export function checked(what: string, result: number): number {
  if (result < 0) throw new Error(`${what} failed with ${getSystemErrorName(-koffi.errno())}`);
  return result;
}

/** A structure of 64-bit fields, in a buffer of its own, which V8 does not move. */
export function words(...values: (number | bigint)[]): Buffer {
  const bytes = Buffer.allocUnsafeSlow(128).fill(0);
  for (const [index, value] of values.entries())
    bytes.writeBigUInt64LE(BigInt.asUintN(64, BigInt(value)), 8 * index);
  return bytes;
}

/** Where a buffer lies in memory, for a structure that points at it. */
export function addressOf(bytes: Buffer): bigint {
  return koffi.address(bytes);
}

/** `most` lets a test imitate an older kernel. */
export function landlockVersion(most = Infinity): number {
  return Math.min(most, checked("Landlock", syscall(CREATE_RULESET, 0, 0, 1, 0)));
}

/** Filters the calls of this thread and of all that it starts. Returns what `seccomp` does. */
export function installFilter(rules: readonly Rule[], flags: number): number {
  const filter = seccompFilter(rules);
  if (!filter) throw new Error("the clone needs x86-64 or arm64");
  const program = words(filter.length / 8, addressOf(filter));
  checked("no_new_privs", cFunction("int prctl(int, long, long, long, long)")(SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  return checked("seccomp", syscall(SECCOMP, 1, flags, addressOf(program), 0));
}
