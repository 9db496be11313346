import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";

/** What tools keep in the temporary folder only to be quicker next time. A command starts without them. */
const TEMPORARY_CACHES =
  /^(node-compile-cache|v8-compile-cache.*|jest(_\w+)?|pytest-of-.+|tsx-(cache-)?\d+|yarn--[\d.-]+|xcrun_db.*|forerun-(\d+|user|localhost\.cjs))$/;

/**
 * Where a clone lies. Each cloned folder keeps its whole real path below a prefix, so that its name and those of
 * its parents stay the same, and taking the prefix away gives the real path back.
 */
export class Mirror {
  /** The real folders that are cloned. None holds another. */
  readonly trees: readonly string[];
  /** What the mirror's paths start with, and no real path has. */
  readonly folder: string;
  readonly prefix: string;
  /** The command's own temporary folder, and the real one that it stands for. */
  readonly temporary: string;
  readonly realTemporary: string;

  constructor(folder: string, trees: readonly string[], temporary: string, realTemporary: string) {
    this.folder = folder;
    this.trees = trees;
    this.prefix = join(folder, "p");
    this.temporary = temporary;
    this.realTemporary = realTemporary;
  }

  holds(real: string): boolean {
    return this.trees.some((tree) => isInside(tree, real));
  }

  cloned(real: string): string {
    return real === "/" ? this.prefix : this.prefix + real;
  }

  /** The path that a live run would have used. Undefined for forerun's own folders and for tools' caches. */
  real(path: string): string | undefined {
    if (isInside(this.prefix, path)) return path.slice(this.prefix.length) || "/";
    if (!isInside(this.temporary, path)) {
      const isOwn = isInside(path, this.folder) || isInside(dirname(dirname(dirname(this.folder))), path);
      return isOwn ? undefined : path;
    }
    const rest = path.slice(this.temporary.length);
    return TEMPORARY_CACHES.test(rest.split("/")[1] ?? "") ? undefined : join(this.realTemporary, rest);
  }

  /** The real folders above the trees. */
  get ancestors(): string[] {
    return [...new Set(this.trees.flatMap(ancestorsOf))].sort();
  }

  /** Makes the folders above the trees, which hold nothing else, and an empty temporary folder. */
  async prepare(): Promise<void> {
    await removeTree(this.temporary);
    for (const folder of [this.temporary, ...this.ancestors.map((real) => this.cloned(real))])
      mkdirSync(folder, { recursive: true });
  }

  /**
   * Seatbelt does not object to a look for a missing path, so `rm -rf ../draft` would succeed in silence. Each name
   * that the clone lacks, beside the project or in the temporary folder, gets a link that stops whoever uses it.
   */
  async setTripwires(): Promise<void> {
    const own = [...this.ancestors, ...this.trees];
    for (const folder of this.ancestors)
      await this.#trip(folder, this.cloned(folder), (name) => !own.includes(join(folder, name)));
    await this.#trip(this.realTemporary, this.temporary, (name) => !TEMPORARY_CACHES.test(name));
  }

  /** The real paths of what lies in the temporary folder, caches aside. */
  temporaryFiles(): Set<string> {
    return new Set(
      readdirSync(this.temporary).flatMap((name) => this.real(join(this.temporary, name)) ?? []),
    );
  }

  async #trip(real: string, folder: string, isLacking: (name: string) => boolean): Promise<void> {
    const pause = timeSlicer();
    const missing = new Set(readdirSync(real).filter(isLacking));
    for (const name of readdirSync(folder).filter(isLacking))
      if (!missing.delete(name)) rmSync(join(folder, name));
    for (const name of missing) {
      // The real project is hidden from the command.
      symlinkSync(this.trees[0] ?? "", join(folder, name));
      await pause();
    }
  }
}

export function ancestorsOf(path: string): string[] {
  return path === "/" ? [] : [...ancestorsOf(dirname(path)), dirname(path)];
}
