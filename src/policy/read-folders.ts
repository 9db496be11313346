import { dirname } from "node:path";
import { isInside } from "../base/files/inside.ts";

/** Their files hold the state of processes and devices, which no observation can check. */
const KERNEL_FOLDER = /^\/(proc|sys|dev)(\/|$)/;

/**
 * The folders outside the project in which a conversation has read, and in which a file tool may therefore read
 * ahead. A folder does not stand for those below it: one of an agent's settings says nothing of its saved
 * conversations. Paths are absolute, with symlinks resolved.
 */
export class ReadFolders {
  readonly #home: string;
  /** True where a search has read the folders below as well. */
  readonly #folders = new Map<string, boolean>();

  constructor(home: string) {
    this.#home = home;
  }

  add(folder: string, { withSubfolders = false }: { withSubfolders?: boolean } = {}): void {
    // The home folder's own files are unrelated to one another, and include shell histories.
    if (isInside(folder, this.#home) || KERNEL_FOLDER.test(folder)) return;
    this.#folders.set(folder, withSubfolders || this.#folders.get(folder) === true);
  }

  delete(folder: string): void {
    for (const [known, withSubfolders] of this.#folders)
      if (known === folder || (withSubfolders && isInside(known, folder))) this.#folders.delete(known);
  }

  /** Whether the path is one of the folders or lies in one. `isFolder` asks about the names inside it. */
  has(path: string, { isFolder = false }: { isFolder?: boolean } = {}): boolean {
    const folder = isFolder ? path : dirname(path);
    return [...this.#folders].some(([known, withSubfolders]) =>
      withSubfolders ? isInside(known, folder) : known === folder,
    );
  }

  clear(): void {
    this.#folders.clear();
  }
}
