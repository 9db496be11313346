import { lstatSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { Change } from "../base/files/change.ts";
import { realNode } from "../base/files/node.ts";
import { timeSlicer } from "../base/files/slices.ts";
import { firstBroken, type Observation, stampOf } from "../overlay/observation.ts";

/** Most of what a test run observes. An install changes the project's manifest too, which is watched. */
const INSTALLED = /\/(node_modules|site-packages|dist-packages)\//;

/** Whether what one finished step observed still holds, cheaply enough to ask while the step is on show. */
export class Freshness {
  readonly #observations: readonly Observation[];
  /** The watched paths as they stood just before the last full check, if that passed. */
  #stamps: string[] | undefined;

  constructor(observations: readonly Observation[]) {
    this.#observations = observations.filter(({ path }) => !INSTALLED.test(path));
  }

  /** Whether nothing has been touched since the last full check. It answers at once, for a key press. */
  get untouched(): boolean {
    return this.#observations.every((seen, at) => quickStamp(seen) === this.#stamps?.[at]);
  }

  /** The first path that no longer holds, given the earlier steps' changes that have yet to be applied. */
  async firstChanged(unapplied: readonly Change[]): Promise<string | undefined> {
    const pause = timeSlicer();
    const stamps: string[] = [];
    for (const seen of this.#observations) {
      stamps.push(quickStamp(seen));
      await pause();
    }
    const touched = this.#observations.filter((_, at) => stamps[at] !== this.#stamps?.[at]);
    const broken = touched.length > 0 ? await firstBroken(checkableNow(touched, unapplied)) : undefined;
    this.#stamps = broken ? undefined : stamps;
    return broken?.path;
  }
}

/** What the observations say of the real tree, which the `unapplied` changes have yet to reach. */
export function checkableNow(
  observations: readonly Observation[],
  unapplied: readonly Change[],
): Observation[] {
  const changed = new Map(unapplied.map(({ path, entry }) => [path, entry]));
  const inFolder = Map.groupBy(changed.keys(), dirname);
  const isKeptFolder = (path: string): boolean =>
    changed.get(path)?.kind === "dir" && realNode(path).kind === "dir";
  const isReplaced = (path: string): boolean =>
    (changed.has(path) && !isKeptFolder(path)) || (path !== dirname(path) && isReplaced(dirname(path)));
  return observations.flatMap((seen): Observation | [] => {
    if (isReplaced(seen.path)) return [];
    const inner = inFolder.get(seen.path);
    if (seen.kind !== "listing") return changed.has(seen.path) || inner ? [] : seen;
    const entries = new Map(seen.entries);
    for (const path of inner ?? []) {
      const { kind } = realNode(path);
      if (kind === "absent") entries.delete(basename(path));
      else entries.set(basename(path), kind);
    }
    return { ...seen, entries };
  });
}

/** Changes whenever the observation could have stopped holding. A folder that was only passed through is busy. */
function quickStamp(seen: Observation): string {
  try {
    const stats = lstatSync(seen.path, { bigint: true, throwIfNoEntry: false });
    const onlyItsKind = seen.kind === "special" || (seen.kind === "dir" && !("mtimeNs" in seen));
    return stats ? (onlyItsKind ? String(stats.mode) : stampOf(stats)) : "absent";
  } catch (error) {
    return String((error as NodeJS.ErrnoException).code);
  }
}
