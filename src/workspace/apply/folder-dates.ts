import { lstatSync } from "node:fs";
import type { FolderTime } from "../../base/files/change.ts";
import { realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Dated, dateNow, setExactMtimes, setMtime } from "../../base/files/times.ts";

/**
 * Gives folders the times that a step left them with. That comes last in an apply, because every rename dates
 * its folder afresh, and make would then take the folder for newer than what the step built from it.
 */
export class FolderDates {
  readonly #exact: Dated[];
  readonly #present: Dated[];
  #ordered: Dated[] | undefined;

  /** Make it before anything is moved, while the paths that times are taken from are still there. */
  constructor(times: readonly FolderTime[] = []) {
    this.#present = times.filter(({ isNow }) => isNow);
    this.#exact = times
      .filter(({ isNow }) => !isNow)
      .map(({ path, mtimeNs, timeOf }) => ({
        path,
        mtimeNs: (timeOf ? realTime(timeOf) : undefined) ?? mtimeNs,
      }));
  }

  /** As `dateNow`, and keeps a place for each folder in the order of the files. */
  async dateFilesNow(files: readonly Dated[]): Promise<void> {
    if (files.length > 0) this.#ordered = await dateNow(files, this.#present);
  }

  /** Call once the changes are made and the temporary names are gone. Never rejects. */
  async set(): Promise<void> {
    try {
      await setExactMtimes(this.#exact.filter(mayDate));
      if (!this.#ordered) return void (await dateNow(this.#present.filter(mayDate)));
      const pause = timeSlicer();
      for (const folder of this.#ordered) {
        if (mayDate(folder)) setMtime(folder.path, folder.mtimeNs);
        await pause();
      }
    } catch {
      // The step is applied, and a folder that another program has just removed needs no time.
    }
  }
}

function realTime(path: string): bigint | undefined {
  return realNode(path).kind === "absent" ? undefined : lstatSync(path, { bigint: true }).mtimeNs;
}

/** Only the owner may set a time. */
function mayDate({ path }: Dated): boolean {
  const me = process.getuid?.() ?? 0;
  return realNode(path).kind === "dir" && (me === 0 || lstatSync(path).uid === me);
}
