import { mkdirSync, realpathSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { Boundary } from "../../base/boundary.ts";
import { scratchParent } from "../../base/files/folders.ts";
import { isInside } from "../../base/files/inside.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { startProcess } from "../../base/process.ts";
import { Scratch, shortScratchPath } from "../../overlay/scratch.ts";
import { refusal } from "../causes.ts";
import type { Project } from "../project.ts";
import { Clone } from "./clone.ts";
import { Mirror } from "./mirror.ts";

/** A clone with fewer paths takes about as long to make again as to bring in step. */
export const LEAST_KEPT_PATHS = 300;
const KEPT_MS = 30 * 60_000;

interface Kept {
  key: string;
  clone: Clone;
  scratch: Scratch;
}

/** Lends each command a clone of its own, and keeps one from a command to the next, also between speculations. */
export class Clones {
  /** The names of the bulky folders that commands have needed. */
  readonly needed = new Set<string>();
  #idle: Kept | undefined;
  #expiry: NodeJS.Timeout | undefined;

  async lend<T>(project: Project, temporary: string, use: (clone: Clone) => Promise<T>): Promise<T> {
    const folders = [...new Set([project.workTree, ...project.gitFolders])];
    const trees = folders.filter((path) => !folders.some((other) => other !== path && isInside(other, path)));
    const key = JSON.stringify([trees, temporary]);
    const kept = (this.#idle?.key === key && this.#take()) || make(key, trees, temporary);
    try {
      return await use(kept.clone);
    } catch (error) {
      // A command that needs less of the project may still fit.
      if (error instanceof Boundary && error.details.cause === "too-large") this.needed.clear();
      throw error;
    } finally {
      await removeTree(kept.clone.mirror.temporary).catch(() => {});
      if (kept.clone.size < LEAST_KEPT_PATHS) await kept.scratch.remove();
      else this.#keep(kept);
    }
  }

  #take(): Kept | undefined {
    const idle = this.#idle;
    this.#idle = undefined;
    clearTimeout(this.#expiry);
    process.off("exit", this.#abandon);
    return idle;
  }

  #keep(kept: Kept): void {
    void this.#take()?.scratch.remove();
    this.#idle = kept;
    this.#expiry = setTimeout(() => void this.#take()?.scratch.remove(), KEPT_MS).unref();
    process.prependListener("exit", this.#abandon);
  }

  /** Removing a large clone takes seconds, which the host's exit must not wait for. The next start sweeps too. */
  readonly #abandon = (): void => {
    if (!this.#idle) return;
    const scratch = dirname(this.#idle.clone.mirror.folder);
    try {
      renameSync(scratch, `${scratch}-old`);
      startProcess(["rm", "-rf", `${scratch}-old`], { stdio: "ignore" });
    } catch {
      // The scratch folder's own listener removes it.
    }
  };
}

function make(key: string, trees: readonly string[], temporary: string): Kept {
  const parent = realpathSync.native(scratchParent());
  if (trees.some((tree) => isInside(tree, parent))) throw refusal("scratch-in-project");
  // A temporary file would have two places in the clone.
  if (trees.some((tree) => isInside(tree, temporary))) throw refusal("real-path", "$TMPDIR");
  const scratch = new Scratch();
  const folder = scratch.newPath();
  mkdirSync(folder);
  return { key, scratch, clone: new Clone(new Mirror(folder, trees, shortScratchPath(), temporary)) };
}
