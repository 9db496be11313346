import { type BigIntStats, lstatSync } from "node:fs";
import { dirname } from "node:path";
import type { Node } from "../base/files/node.ts";
import { timeSlicer } from "../base/files/slices.ts";
import type { Observation } from "./observation.ts";

/**
 * The ctime of each real path when a step first observed it. A tool or ripgrep opens the path a moment later,
 * and an edit made in between and then undone would pass every other check on accept.
 */
export class Sightings {
  readonly #ctimes = new Map<string, bigint | undefined>();

  note(path: string, node: Node): void {
    if (node.kind === "file") {
      if (node.source === path) this.#ctimes.set(path, node.stats.ctimeNs);
    } else if (node.kind !== "absent") this.#ctimes.set(path, timesOf(path)?.ctimeNs);
  }

  /** The first path that has been touched since, in a way that bears on these observations. */
  async firstTouched(observations: readonly Observation[]): Promise<string | undefined> {
    const pause = timeSlicer();
    const namesMatter = new Set(
      observations.flatMap(({ kind, path }) =>
        kind === "listing" ? path : kind === "absent" ? dirname(path) : [],
      ),
    );
    for (const [path, ctimeNs] of this.#ctimes) {
      const now = timesOf(path);
      // Adding or removing a name sets both of a folder's times. Moving it, or a chmod, sets only ctime.
      const onlyNames = ctimeNs !== undefined && now?.isDirectory() && now.ctimeNs === now.mtimeNs;
      if (now?.ctimeNs !== ctimeNs && (!onlyNames || namesMatter.has(path))) return path;
      await pause();
    }
    return undefined;
  }
}

/** Where the overlay has a folder the real tree may have a file, and `lstat` below it fails with ENOTDIR. */
function timesOf(path: string): BigIntStats | undefined {
  try {
    return lstatSync(path, { bigint: true, throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}
