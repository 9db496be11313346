import { basename, dirname, join } from "node:path";
import type { Change, Entry, FolderTime } from "../base/files/change.ts";
import { type Node, type NodeKind, realNode } from "../base/files/node.ts";
import { realListing } from "./observation.ts";
import { Scratch } from "./scratch.ts";

/**
 * The real tree with the changes of a speculation's steps laid over it. Nothing is scanned or copied
 * in advance, so starting one costs the same in a project of any size.
 */
export class Overlay {
  /** The project folder, with symlinks resolved. */
  readonly root: string;
  readonly scratch: Scratch;
  /** The denied files that a step's git has hashed, and so may have stored, each with the reason. */
  readonly hashedByGit: Map<string, string>;
  readonly #entries = new Map<string, Entry>();
  readonly #children = new Map<string, Set<string>>();
  /** Folders that stand where the real tree has something else: nothing real shows through them. */
  readonly #opaque = new Set<string>();
  readonly #folderTimes = new Map<string, FolderTime>();

  constructor(root: string, scratch: Scratch = new Scratch(), hashedByGit = new Map<string, string>()) {
    this.hashedByGit = hashedByGit;
    this.root = root;
    this.scratch = scratch;
  }

  /** The latest entry of every changed path. */
  get entries(): ReadonlyMap<string, Entry> {
    return this.#entries;
  }

  /** The folders whose times are no longer the real ones. */
  get folderTimes(): ReadonlyMap<string, FolderTime> {
    return this.#folderTimes;
  }

  commit(changes: Iterable<Change>, folderTimes: Iterable<FolderTime> = []): void {
    for (const { path, entry } of changes) {
      if (entry.kind !== "dir") this.#folderTimes.delete(path);
      if (entry.kind === "dir" && this.lookup(path).kind !== "dir") this.#opaque.add(path);
      this.#entries.set(path, entry);
      const siblings = this.#children.get(dirname(path)) ?? new Set();
      this.#children.set(dirname(path), siblings.add(basename(path)));
    }
    for (const time of folderTimes) this.#folderTimes.set(time.path, time);
  }

  /** Whether a step made this folder, so that nothing real shows in it. */
  hasMade(folder: string): boolean {
    return this.#opaque.has(folder);
  }

  /** `path` must have no symlink among its folders. */
  lookup(path: string): Node {
    const entry = this.#entries.get(path);
    if (!entry) return this.#opaque.has(dirname(path)) ? { kind: "absent" } : realNode(path);
    if (entry.kind !== "file") return entry;
    const blob = realNode(entry.blob);
    if (blob.kind !== "file") throw new Error(`the overlay lost its copy of ${path}`);
    return { ...blob, mode: entry.mode };
  }

  async list(folder: string): Promise<Map<string, NodeKind>> {
    const listing = this.#opaque.has(folder) ? new Map<string, NodeKind>() : await realListing(folder);
    for (const name of this.#children.get(folder) ?? []) {
      const kind = this.#entries.get(join(folder, name))?.kind ?? "absent";
      if (kind === "absent") listing.delete(name);
      else listing.set(name, kind);
    }
    return listing;
  }

  dispose(): Promise<void> {
    return this.scratch.remove();
  }
}
