import fs, { type BigIntStats } from "node:fs";

/** What a regular file's metadata said at one moment. */
export interface Stamp {
  stats: BigIntStats;
  /** The wall clock just before asking. */
  askedAt: number;
  /** The monotonic clock just after the answer. */
  answeredAt: number;
}

/** Linux stamps files from a clock that ticks every 1 to 10 ms, Windows every 16 ms. */
const FINE_TICK_MS = 25;
/** HFS+ and ext3 keep whole seconds, FAT every other second. */
const COARSE_TICK_MS = 2000 + FINE_TICK_MS;
/** A file server's clock may run behind ours, which makes its files look older than they are. */
const SKEW_MS = 1000;

/** Undefined if `path` is not a regular file that can be reached. */
export async function statFile(path: string): Promise<BigIntStats | undefined> {
  const stats = await fs.promises.stat(path, { bigint: true }).catch(() => undefined);
  return stats?.isFile() ? stats : undefined;
}

export function isSameVersion(a: BigIntStats, b: BigIntStats): boolean {
  return (
    a.ctimeNs === b.ctimeNs &&
    a.mtimeNs === b.mtimeNs &&
    a.size === b.size &&
    a.ino === b.ino &&
    a.dev === b.dev
  );
}

/**
 * Whether every write after `readAt` (monotonic) is sure to change this stamp. Until the file clock has
 * ticked, a second write can leave all of it as it was.
 */
export function isSettled({ stats, askedAt, answeredAt }: Stamp, readAt: number): boolean {
  // Files under /proc claim to be empty whatever they hold.
  if (stats.size === 0n) return false;
  const isCoarse = stats.ctimeNs % 1_000_000_000n === 0n;
  const tick = isCoarse ? COARSE_TICK_MS : FINE_TICK_MS;
  // FAT has no change time and reports the creation time in its place.
  const age = askedAt - Math.max(Number(stats.ctimeMs), Number(stats.mtimeMs));
  return age > tick + SKEW_MS || readAt - answeredAt > tick;
}

/** Rounded as `fs.stat` rounds it; the bigint form truncates. */
export function mtimeOf(stats: BigIntStats): Date {
  return new Date(Math.round(Number(stats.mtimeNs / 1000n) / 1000));
}
