import type { Change } from "../../base/files/change.ts";
import { realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { cachesIn } from "../losses/caches.ts";

export const KEEP_MS = 24 * 60 * 60 * 1000;
export const MAX_STEP_BYTES = 512 << 20;
/** For all projects together. The oldest entries go first. */
export const MAX_TOTAL_BYTES = 2 * MAX_STEP_BYTES;

/** Whether the files that `changes` would replace or remove, caches aside, are more than undo keeps. */
export async function tooLargeToUndo(changes: readonly Change[], root: string): Promise<boolean> {
  const moved = new Set<string>();
  for (const { path, entry } of changes) {
    if (entry.kind === "file" && entry.origin && entry.origin.path !== path) moved.add(entry.origin.path);
  }
  const pause = timeSlicer();
  const cacheOf = cachesIn(root);
  let bytes = 0;
  for (const path of new Set(changes.map((change) => change.path))) {
    const node = realNode(path);
    if (node.kind === "file" && !moved.has(path) && !cacheOf(path)) bytes += Number(node.stats.size);
    await pause();
  }
  return bytes > MAX_STEP_BYTES;
}
