import type { Change, FolderTime } from "../base/files/change.ts";
import { realNode } from "../base/files/node.ts";
import { isSameTime, mtimeOf } from "../base/files/times.ts";
import type { Observation } from "../overlay/observation.ts";

/** An earlier step's changes, and whether they reached the real tree through forerun. */
export interface Earlier {
  changes: readonly Change[];
  folderTimes?: readonly FolderTime[];
  applied: boolean;
}

/** A file's mtime lags the system's clock by up to one tick of the kernel. */
const CLOCK_LAG_MS = 10;

/**
 * A file that a step read from the overlay is checked by its content alone. That is enough where the step
 * that wrote it has been applied. Where the host has written the file in that step's place, the real one must
 * also be as new as the overlay's was, and in the same order, or a build tool would have decided otherwise.
 * The same goes for a folder whose time a step changed and a later one used. Returns the first path for which that is not so.
 */
export function firstMisdated(
  observations: readonly Observation[],
  earlier: readonly Earlier[],
  startedAtMs: number,
): string | undefined {
  const floorMs = startedAtMs - CLOCK_LAG_MS;
  return (
    firstMisdatedFile(observations, earlier, floorMs) ?? firstMisdatedFolder(observations, earlier, floorMs)
  );
}

function firstMisdatedFile(
  observations: readonly Observation[],
  earlier: readonly Earlier[],
  oldestMs: number,
): string | undefined {
  if (earlier.every(({ applied, changes }) => applied || changes.length === 0)) return undefined;
  const read = new Set(
    observations.flatMap((seen) => (seen.kind === "file" && seen.digest ? seen.path : [])),
  );
  const writers = new Map<string, Earlier>();
  for (const step of earlier)
    for (const { path, entry } of step.changes)
      if (entry.kind === "file" && !entry.keepMtime && read.has(path)) writers.set(path, step);

  let floorMs = oldestMs;
  for (const step of earlier) {
    const before = floorMs;
    for (const { path } of step.changes) {
      const node = writers.get(path) === step ? realNode(path) : undefined;
      if (node?.kind !== "file") continue;
      if (Number(node.stats.mtimeMs) < before) return path;
      floorMs = Math.max(floorMs, Number(node.stats.mtimeMs));
    }
  }
  return undefined;
}

function firstMisdatedFolder(
  observations: readonly Observation[],
  earlier: readonly Earlier[],
  oldestMs: number,
): string | undefined {
  const used = new Set(
    observations.flatMap((seen) => (seen.kind === "dir" && seen.datedByStep ? seen.path : [])),
  );
  if (used.size === 0) return undefined;
  const latest = new Map<string, FolderTime & { applied: boolean }>();
  for (const { folderTimes = [], applied } of earlier)
    for (const time of folderTimes) if (used.has(time.path)) latest.set(time.path, { ...time, applied });

  const inOrder = [...latest.values()].sort((a, b) => Number(a.mtimeNs - b.mtimeNs));
  let floorNs = BigInt(oldestMs) * 1_000_000n;
  for (const { path, mtimeNs, isNow, timeOf, applied } of inOrder) {
    if (realNode(path).kind !== "dir") return path;
    const realNs = mtimeOf(path);
    // A time that was copied from another step's is known only to the apply.
    const isAsSet = timeOf ? applied : isSameTime(realNs, mtimeNs);
    if (isNow ? realNs < floorNs : !isAsSet) return path;
    if (isNow) floorNs = realNs;
  }
  return undefined;
}
