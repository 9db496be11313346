import { type BigIntStats, lstatSync } from "node:fs";
import { dirname } from "node:path";
import { type Change, keepsBytes } from "../../base/files/change.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Observation } from "../../overlay/observation.ts";
import type { Effects } from "../../overlay/recorder.ts";

/** One name that a step changes: a file, a symlink, or a whole folder that is new or removed. */
export interface ChangeGroup extends Change {
  /** What the step found there. */
  before: Observation["kind"];
  /** The changes below it, outermost first. */
  content: Change[];
  /** The blob of each file, its own included. `size` is what has to be written. */
  blobs: Map<string, Pick<BigIntStats, "ino" | "size" | "mtimeNs">>;
}

/**
 * Groups a step's changes as its moves will. It goes by the step's observations, since the real tree does not
 * have the earlier steps' changes yet.
 */
export async function groupChanges(
  { observations, changes }: Effects,
  signal: AbortSignal,
): Promise<ChangeGroup[]> {
  const pause = timeSlicer();
  const found = new Map<string, Observation["kind"]>();
  for (const { path, kind } of observations) if (kind !== "listing") found.set(path, kind);
  await pause();
  const entries = new Map(changes.map((change) => [change.path, change]));
  const groups: ChangeGroup[] = [];
  const carriedBy = new Map<string, ChangeGroup>();
  for (const path of [...entries.keys()].sort()) {
    await pause();
    signal.throwIfAborted();
    const change = entries.get(path) as Change;
    const { entry } = change;
    let group = carriedBy.get(dirname(path));
    if (group) group.content.push(change);
    else {
      const before = found.get(path) ?? "absent";
      if (before === "dir" && entry.kind === "dir") continue;
      group = { path, entry, before, content: [], blobs: new Map() };
      groups.push(group);
    }
    carriedBy.set(path, group);
    if (entry.kind !== "file") continue;
    const { ino, size, mtimeNs } = lstatSync(entry.blob, { bigint: true });
    group.blobs.set(path, { ino, size: keepsBytes(entry) ? 0n : size, mtimeNs });
  }
  return groups;
}
