import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isInside } from "../base/files/inside.ts";
import { realPath } from "../base/files/real-path.ts";
import type { Project } from "./project.ts";
import type { Touch } from "./strace/accesses.ts";
import {
  INSTALLATIONS,
  NOT_TOOLCHAIN,
  OWN_SETTINGS,
  PACKAGE_FOLDERS,
  PREFIX_PARTS,
  SHARED_LIBRARY,
  TOOLCHAIN,
} from "./toolchain.ts";

interface Place {
  path: string;
  isToolchain: boolean;
}

/** The toolchain on this machine: the known places, and the installations that a command turns out to use. */
export class Installed {
  readonly #project: Project;
  readonly #programFolders: Set<string>;
  /** Longest first, and of two that are equal the one that is not toolchain. */
  readonly #places: Place[] = [];
  /** The folders that have been checked for an installation's marks. */
  readonly #examined = new Set<string>();
  #linksResolved = false;

  constructor(project: Project) {
    this.#project = project;
    const { places } = project;
    this.#add(places.spell(NOT_TOOLCHAIN), false);
    for (const { at } of TOOLCHAIN) this.#add(places.spell(at), true);
    this.#programFolders = new Set(places.programFolders);
  }

  covers({ path, given, uses }: Touch, programs: readonly string[]): boolean {
    if (this.#isListed(path) || PACKAGE_FOLDERS.test(path) || SHARED_LIBRARY.test(path)) return true;
    // What follows asks the file system, so it waits until a path needs it.
    this.#resolveLinks();
    // A search of PATH learns names and modes. Content is another matter: people keep their own scripts there.
    if (this.#programFolders.has(path) || (this.isOnPath(given) && !uses.includes("read"))) return true;
    return this.#isListed(path) || this.#isOwnSetting(path, programs) || this.#findInstallation(path);
  }

  isOnPath(given: string): boolean {
    return this.#programFolders.has(dirname(resolve(given)));
  }

  /** Adds a program that was run, with the files that are named after it. Not the folder above its `bin`. */
  addProgram(path: string): void {
    if (this.#isListed(path) || this.#project.holds(path)) return;
    this.#add([path], true);
    if (!/^s?bin$/.test(basename(dirname(path)))) return;
    const name = basename(path);
    const prefix = dirname(dirname(path));
    if (!this.#mayBePrefix(prefix)) return;
    const isNamedAfterIt = basename(prefix).replace(/[-_@]?v?\d.*$/, "") === name;
    const isUnpacked = isNamedAfterIt && !existsSync(join(prefix, ".git"));
    this.#add(
      PREFIX_PARTS.split(" ").map((part) => join(prefix, part, isUnpacked ? "" : name)),
      true,
    );
  }

  /** Whether a path is a known place, or a folder or link on the way to one. */
  isReachedThrough(path: string): boolean {
    this.#resolveLinks();
    const ends = [...this.#places.map((place) => place.path), ...this.#programFolders];
    return ends.some((end) => isInside(path, end)) || this.#isListed(realPath(path));
  }

  holdsUsersFolder(folder: string): boolean {
    return this.#places.some(({ path, isToolchain }) => !isToolchain && isInside(folder, path));
  }

  #isOwnSetting(path: string, readers: readonly string[]): boolean {
    const own = OWN_SETTINGS.filter(({ programs }) => programs.test(readers.join(" ")));
    const places = own.flatMap(({ at }) => this.#project.places.spell(at));
    return places.some((place) => isUnder(place, path) || isUnder(realPath(place), path));
  }

  #findInstallation(path: string): boolean {
    for (let prefix = path; !this.#examined.has(prefix); prefix = dirname(prefix)) {
      this.#examined.add(prefix);
      if (!this.#mayBePrefix(prefix)) continue;
      const found = INSTALLATIONS.filter(({ marks }) =>
        marks.split(" ").some((mark) => existsSync(join(prefix, mark))),
      );
      for (const { parts } of found)
        this.#add(
          parts.split(" ").map((part) => join(prefix, part)),
          true,
        );
    }
    return this.#isListed(path);
  }

  /** Programs are also installed straight into the home folder or `~/.local`, whose `share` holds mail and the like. */
  #mayBePrefix(folder: string): boolean {
    return !isInside(folder, this.#project.root) && !this.holdsUsersFolder(folder);
  }

  #resolveLinks(): void {
    if (this.#linksResolved) return;
    this.#linksResolved = true;
    for (const { path, isToolchain } of [...this.#places]) this.#add([realPath(path)], isToolchain);
    for (const folder of [...this.#programFolders]) this.#programFolders.add(realPath(folder));
    // Worktrees often share one folder of packages, and Node looks at each folder on the way to it.
    const packages = realPath(join(this.#project.root, "node_modules"));
    this.#add([process.execPath, ...(PACKAGE_FOLDERS.test(packages) ? [packages] : [])], true);
  }

  #isListed(path: string): boolean {
    return this.#places.find((place) => isUnder(place.path, path))?.isToolchain ?? false;
  }

  #add(paths: readonly string[], isToolchain: boolean): void {
    this.#places.push(...paths.map((path) => ({ path, isToolchain })));
    this.#places.sort((a, b) => b.path.length - a.path.length || +a.isToolchain - +b.isToolchain);
  }
}

function isUnder(place: string, path: string): boolean {
  return place.endsWith("*") ? path.startsWith(place.slice(0, -1)) : isInside(place, path);
}
