import { basename, join, sep } from "node:path";
import type { Files } from "./files.ts";

const FOLDERS_PER_STEP = 50;
const MAX_FOLDERS = 2000;
const MAX_FILES_PER_FOLDER = 500;
const MAX_FILES = 50_000;
const REFRESH_MS = 5 * 60_000;
/** Dependencies and build output repeat the project's file names, and are seldom read. */
const SKIPPED = /^(?:\..*|node_modules|vendor|venv|__pycache__|dist|build|target)$/;

/** Finds a file from the end of its path. It learns the tree a little at a time, shallow folders first. */
export class FileIndex {
  readonly #root: string;
  readonly #files: Files;
  #byName = new Map<string, string[]>();
  #pending: string[] = [];
  #folders = 0;
  #count = 0;
  #begunAt = -Infinity;

  constructor(root: string, files: Files) {
    this.#root = root;
    this.#files = files;
  }

  async grow(): Promise<void> {
    if (this.#isComplete() && performance.now() - this.#begunAt > REFRESH_MS) {
      this.#byName = new Map();
      this.#pending = [this.#root];
      this.#folders = 1;
      this.#count = 0;
      this.#begunAt = performance.now();
    }
    for (let step = 0; step < FOLDERS_PER_STEP && !this.#isComplete(); step++) {
      await this.#learn(this.#pending.shift() ?? this.#root);
    }
  }

  /** Undefined unless exactly one known path has this ending. */
  find(ending: string): string | undefined {
    const matches = this.#byName.get(basename(ending))?.filter((path) => path.endsWith(join(sep, ending)));
    return matches?.length === 1 ? matches[0] : undefined;
  }

  #isComplete(): boolean {
    return this.#pending.length === 0 || this.#count >= MAX_FILES;
  }

  async #learn(folder: string): Promise<void> {
    const entries = await this.#files.list(folder);
    for (const { name, isFolder } of entries) {
      if (!isFolder || SKIPPED.test(name) || this.#folders >= MAX_FOLDERS) continue;
      this.#pending.push(join(folder, name));
      this.#folders++;
    }
    for (const { name } of entries.filter(({ isFolder }) => !isFolder).slice(0, MAX_FILES_PER_FOLDER)) {
      const paths = this.#byName.get(name) ?? [];
      paths.push(join(folder, name));
      this.#byName.set(name, paths);
      this.#count++;
    }
  }
}
