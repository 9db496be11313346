import type { Change, FolderTime } from "../base/files/change.ts";
import { realNode } from "../base/files/node.ts";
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
 * Returns the first path for which that is not so.
 */
export function firstMisdated(
  observations: readonly Observation[],
  earlier: readonly Earlier[],
  startedAtMs: number,
): string | undefined {
  if (earlier.every(({ applied, changes }) => applied || changes.length === 0)) return undefined;
  const read = new Set(
    observations.flatMap((seen) => (seen.kind === "file" && seen.digest ? seen.path : [])),
  );
  const writers = new Map<string, Earlier>();
  for (const step of earlier)
    for (const { path, entry } of step.changes)
      if (entry.kind === "file" && !entry.keepMtime && read.has(path)) writers.set(path, step);

  let floorMs = startedAtMs - CLOCK_LAG_MS;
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
