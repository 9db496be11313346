import { lstatSync, lutimesSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { outputOf } from "../process.ts";
import { timeSlicer } from "./slices.ts";

export interface Dated {
  path: string;
  mtimeNs: bigint;
}

const MICROSECOND = 1000n;
const SECOND = 1_000_000_000n;
/** Node cannot set nanoseconds, so each exact time costs a run of `touch`. */
const MOST_EXACT_TIMES = 32;
const TOUCH_PAIRS = 'while [ $# -gt 0 ]; do touch -c -m -d "$1" "$2"; shift 2; done';
/** Longer than a tick of the kernel's file clock. */
const TICK_PATIENCE_MS = 20;

export function mtimeOf(path: string): bigint {
  return lstatSync(path, { bigint: true }).mtimeNs;
}

/** Equal within the precision of `setMtime`. */
export function isSameTime(a: bigint, b: bigint): boolean {
  return (a > b ? a - b : b - a) <= 2n * MICROSECOND;
}

/** `utimes` takes a float, too coarse for nanoseconds. Aiming at mid-microsecond survives the rounding. */
export function setMtime(path: string, mtimeNs: bigint): void {
  const microseconds = Number(mtimeNs / MICROSECOND) + (mtimeNs % SECOND === 0n ? 0 : 0.5);
  // A string, because Node reads a negative number (a time before 1970) as "now".
  lutimesSync(path, new Date(), String(microseconds / 1e6));
}

/** Exact for the first few files. Later times are rounded up, so that no copy is older than its source. */
export async function setExactMtimes(files: readonly Dated[]): Promise<void> {
  const pause = timeSlicer();
  for (const { path, mtimeNs } of files) {
    setMtime(path, mtimeNs % SECOND === 0n ? mtimeNs : mtimeNs + MICROSECOND);
    await pause();
  }
  const exact = files.filter(({ mtimeNs }) => mtimeNs % SECOND !== 0n).slice(0, MOST_EXACT_TIMES);
  if (exact.length === 0) return;
  const pairs = exact.flatMap(({ path, mtimeNs }) => [posixTime(mtimeNs), path]);
  // Where there is no `touch`, the rounded times stay.
  await outputOf(["sh", "-c", TOUCH_PAIRS, "sh", ...pairs], { env: { PATH: "/usr/bin:/bin" } }).catch(
    () => {},
  );
}

/** Only GNU's touch takes `@seconds`. */
function posixTime(mtimeNs: bigint): string {
  const fraction = ((mtimeNs % SECOND) + SECOND) % SECOND;
  const second = new Date(Number((mtimeNs - fraction) / SECOND) * 1000).toISOString();
  return second.replace(/\d{3}Z$/, `${String(fraction).padStart(9, "0")}Z`);
}

/**
 * Makes files newer than all that was written before and older than all that is written after, in the order
 * of their given times. make takes equal times to mean up to date, so only equal times stay equal.
 * `others` take their places in that order, and are returned with the times that the caller is to give them.
 */
export async function dateNow(files: readonly Dated[], others: readonly Dated[] = []): Promise<Dated[]> {
  const probe = files[0]?.path;
  if (probe === undefined) return [];
  const order = [...new Set([...files, ...others].map(({ mtimeNs }) => mtimeNs))].sort((a, b) =>
    Number(a - b),
  );
  const now = clockAfterSetting(probe, BigInt(Date.now()) * 1_000_000n);
  const times = new Map(order.map((given, index) => [given, now + BigInt(index + 1) * MICROSECOND]));
  const final = ({ path, mtimeNs }: Dated): Dated => ({ path, mtimeNs: times.get(mtimeNs) ?? now });
  const [first, ...rest] = files.map(final);
  const pause = timeSlicer();
  for (const { path, mtimeNs } of rest) {
    setMtime(path, mtimeNs);
    await pause();
  }
  await clockPasses(probe, now + BigInt(order.length) * MICROSECOND);
  if (first) setMtime(probe, first.mtimeNs);
  return others.map(final);
}

/**
 * A time that only later writes are dated after, read from a new file at `probe`. Where file times are too coarse
 * for that, the writes of the current tick count as later.
 */
export async function markTime(probe: string): Promise<bigint> {
  writeFileSync(probe, "");
  const now = mtimeOf(probe);
  // A copy's time may have been rounded up.
  const mark = now + 2n * MICROSECOND;
  return (await clockPasses(probe, mark)) ? mark : now - 1n;
}

/** Waits until the file system's clock is past a time, which the probe is left with. False if it gave up. */
async function clockPasses(probe: string, time: bigint): Promise<boolean> {
  const deadline = performance.now() + TICK_PATIENCE_MS;
  for (let tries = 0; ; tries++) {
    const isLastTry = performance.now() >= deadline;
    if (clockAfterSetting(probe, time) > time + MICROSECOND) return true;
    if (isLastTry) return false;
    if (tries > 1) await setTimeout(1);
  }
}

/** The file system's clock lags the process's, so it is read from the ctime that setting a time leaves. */
function clockAfterSetting(probe: string, mtimeNs: bigint): bigint {
  setMtime(probe, mtimeNs);
  return lstatSync(probe, { bigint: true }).ctimeNs;
}
