import { type BigIntStats, lstatSync } from "node:fs";
import { dirname } from "node:path";
import { realNode } from "../../base/files/node.ts";
import { outputOf } from "../../base/process.ts";
import { sharesMount } from "./staging.ts";

const SET_GROUP = 0o2000n;
const FOLDERS_PER_LS = 200;
/** After the mode, `ls` prints `+` for an access list and `.` for a security label. */
const PLAIN_FOLDER = /^d[\w-]{9}[ @]/;

/**
 * The real folders into which files that were built in `workshop` may be renamed. A renamed file does not get
 * the group, access list or security label that a folder gives to a file that is made in it.
 */
export class Destinations {
  readonly #workshop: string;
  readonly #own: BigIntStats;
  readonly #verdicts = new Map<string, boolean>();
  readonly #ctimes = new Map<string, bigint>();

  constructor(workshop: string) {
    this.#workshop = workshop;
    this.#own = lstatSync(workshop, { bigint: true });
  }

  /** A folder that an earlier step makes is judged by the real one above it. */
  admits(folder: string): boolean {
    const verdict =
      this.#verdicts.get(folder) ??
      (realNode(folder).kind === "dir" ? this.#judge(folder) : this.admits(dirname(folder)));
    this.#verdicts.set(folder, verdict);
    return verdict;
  }

  /** Whether none of the admitted folders has an access list or a label. Node cannot read either. */
  async arePlain(signal?: AbortSignal): Promise<boolean> {
    const folders = [this.#workshop, ...this.#ctimes.keys()];
    // On macOS `@` can hide the `+`, and `-e` prints the list on lines of its own.
    const flags = process.platform === "darwin" ? "-ndqe" : "-ndq";
    for (let at = 0; at < folders.length; at += FOLDERS_PER_LS) {
      const argv = ["ls", flags, ...folders.slice(at, at + FOLDERS_PER_LS)];
      const lines = await outputOf(argv, { env: { PATH: "/usr/bin:/bin" }, signal });
      if (
        !lines
          .trimEnd()
          .split("\n")
          .every((line) => PLAIN_FOLDER.test(line))
      )
        return false;
    }
    return true;
  }

  /** Judges again each admitted folder that has changed or been made since. Never rejects. */
  async stillAdmit(): Promise<boolean> {
    const ctimeOf = (folder: string): bigint | undefined =>
      lstatSync(folder, { bigint: true, throwIfNoEntry: false })?.ctimeNs;
    try {
      const changed = [...this.#verdicts].flatMap(([folder, isAdmitted]) =>
        isAdmitted && ctimeOf(folder) !== this.#ctimes.get(folder) ? folder : [],
      );
      if (changed.length === 0) return true;
      const now = new Destinations(this.#workshop);
      return changed.every((folder) => now.admits(folder)) && (await now.arePlain());
    } catch {
      return false;
    }
  }

  #judge(folder: string): boolean {
    const { gid, mode, ctimeNs } = lstatSync(folder, { bigint: true });
    // Outside Linux every folder passes its group on.
    const sameGroup =
      process.platform === "linux" ? !((mode | this.#own.mode) & SET_GROUP) : gid === this.#own.gid;
    if (!sameGroup || !sharesMount(this.#workshop, folder)) return false;
    this.#ctimes.set(folder, ctimeNs);
    return true;
  }
}
