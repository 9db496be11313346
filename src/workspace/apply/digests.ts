import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import type { Change } from "../../base/files/change.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { digestOfStaged } from "../../overlay/git-index.ts";
import { digestOfFile } from "../../overlay/observation.ts";

/** Hashes each file once. Only for files that do not change meanwhile, such as a step's blobs. */
export class Digests {
  readonly #content = new Map<string, Promise<string>>();
  readonly #staged = new Map<string, Promise<string | undefined>>();

  of(file: string): Promise<string> {
    const digest = this.#content.get(file) ?? digestOfFile(file);
    this.#content.set(file, digest);
    return digest;
  }

  /** What `file` stages, if it is the content of a git index at `path`. */
  async staged(path: string, file: string): Promise<string | undefined> {
    if (basename(path) !== "index") return undefined;
    const digest = this.#staged.get(file) ?? readFile(file).then(digestOfStaged);
    this.#staged.set(file, digest);
    return digest;
  }

  async fill(changes: readonly Change[], signal: AbortSignal): Promise<void> {
    const pause = timeSlicer();
    for (const { path, entry } of changes) {
      if (signal.aborted) return;
      if (entry.kind !== "file") continue;
      await this.of(entry.blob);
      await this.staged(path, entry.blob);
      await pause();
    }
  }
}
