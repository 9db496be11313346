import { type Dirent, existsSync, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { DeniedCheck } from "../../base/boundary.ts";
import { isInside } from "../../base/files/inside.ts";
import { realPath } from "../../base/files/real-path.ts";
import { DENIED_RULES } from "../../policy/denied.ts";
import { nodeProgram } from "../node-program.ts";
import type { Project } from "../project.ts";
import { textOf } from "../text-of.ts";
import { gitSettings } from "./git-settings.ts";
import { masked } from "./own-settings.ts";
import {
  INSTALLATIONS,
  NOT_TOOLCHAIN,
  OWN_SETTINGS,
  PACKAGE_FOLDERS,
  PREFIX_PARTS,
  SOUGHT_ABOVE,
  TOOLCHAIN,
} from "./toolchain.ts";

/** A file that only its own tool may read, like `.npmrc`, has to be there for that tool. */
export const OWNERS = DENIED_RULES.flatMap(({ owners = [] }) => owners);
const MAX_SYMLINKS = 40;
const MOST_TEMPORARY_FOLDERS = 500;
/** Their many links lead to the system's own folders. */
const SYSTEM_PROGRAMS = /^(\/usr)?\/s?bin$/;
/** Where a project keeps programs of its own, which are not on PATH. */
const PROJECTS_PROGRAMS = ["node_modules/.bin", ".venv/bin", "venv/bin"];

/**
 * The allow-list: all that a command may see outside the project. That is the toolchain as this machine has it,
 * and the tools' settings and caches. It is settled before the command starts, so no command can add to it.
 */
export class Visible {
  /** The settings that hold secrets, each with the text that a command may get in its place. */
  readonly masks = new Map<string, string>();
  /** The temporary folder's empty folders, which are shown. */
  readonly emptyFolders: string[] = [];
  /** Each resolved place covers all that it holds, and the innermost decides. False cuts a hole. */
  readonly #places = new Map<string, boolean>();
  /** The folders and symlinks on the way to a place that is shown. */
  readonly #ways = new Set<string>();
  /** The folders above a hole. */
  readonly #holed = new Set<string>();
  readonly #resolved = new Map<string, string | undefined>();
  readonly #listings = new Map<string, Dirent[]>();
  readonly #examined = new Set<string>();
  readonly #usersFolders: ReadonlySet<string>;
  readonly #project: Project;

  /** `program` is the one that the host starts. */
  constructor(project: Project, program: string, denied: DeniedCheck) {
    this.#project = project;
    const { places, root } = project;
    this.#usersFolders = new Set(places.spell(NOT_TOOLCHAIN).map(realPath));
    for (const path of this.#usersFolders) this.#hide(path);
    for (const { at } of TOOLCHAIN) for (const path of places.spell(at)) this.#show(path);
    for (const path of places.libraryFolders) this.#show(path);
    for (const { at, secrets } of OWN_SETTINGS) {
      // Only zsh reads its own, and what that exports the command has anyway.
      if (at.includes("zshenv") && !/zsh/.test(basename(program))) continue;
      for (const path of places.spell(at)) this.#showSettings(path, secrets);
    }
    const git = gitSettings(places);
    for (const path of [...git.files.keys(), ...git.named]) this.#show(path);
    for (const folder of places.programFolders) this.#showPrograms(folder);
    for (const path of [program, nodeProgram()]) if (path.startsWith("/")) this.#showProgram(path);
    for (const folder of PROJECTS_PROGRAMS) this.#showProjectsPrograms(join(root, folder));
    for (let folder = root; folder !== "/"; ) {
      folder = dirname(folder);
      for (const name of SOUGHT_ABOVE) this.#show(join(folder, name));
    }
    this.#showEmptyFolders(places.pathOf("$TEMPORARY"));
    // Worktrees often share one folder of packages.
    const packages = this.#resolve(join(root, "node_modules"));
    if (packages && PACKAGE_FOLDERS.test(packages)) this.#show(packages);
    // The C library goes there, a folder at a time, for a user who is not in /etc/passwd.
    this.leadTo("/run/systemd");
    // A shell looks at PWD and OLDPWD when it starts.
    for (const folder of [root, ...project.gitFolders, ...places.spell("$PWD $OLDPWD")]) this.leadTo(folder);
    this.#hideSecrets(places.spell("$HOME $CARGO_HOME").map(realPath), denied);
  }

  get ways(): ReadonlySet<string> {
    return this.#ways;
  }

  shows(path: string): boolean {
    for (let at = path; ; at = dirname(at)) {
      const isShown = this.#places.get(at);
      if (isShown !== undefined || at === "/") return isShown === true;
    }
  }

  /** Whether a folder is where people or other programs keep their own files, or holds such a place. */
  holdsUsersFolder(folder: string): boolean {
    const holds = [...this.#usersFolders].some((inner) => isInside(folder, inner));
    return holds && (this.#usersFolders.has(folder) || !isInside("/usr", folder));
  }

  showsAllOf(folder: string): boolean {
    return this.shows(folder) && !this.#holed.has(folder);
  }

  /** Whether a command may learn that the path is there. */
  reveals(path: string): boolean {
    return this.#ways.has(path) || this.shows(path);
  }

  /** Reveals a path and the way to it, but nothing that it holds. */
  leadTo(path: string): void {
    this.#resolve(path, this.#ways);
  }

  /** The largest files and folders that are shown in full and hold nothing of `without`. */
  wholes(without: readonly string[], path = "/"): string[] {
    if (without.includes(path)) return [];
    if (this.showsAllOf(path) && !without.some((inner) => isInside(path, inner))) return [path];
    return this.#list(path).flatMap((entry) => {
      const child = join(path, entry.name);
      return this.reveals(child) && (entry.isFile() || entry.isDirectory())
        ? this.wholes(without, child)
        : [];
    });
  }

  /** A final `*` stands for the rest of a name. */
  #show(spelled: string): void {
    if (spelled.endsWith("*")) {
      const start = basename(spelled).slice(0, -1);
      for (const { name } of this.#list(dirname(spelled)))
        if (name.startsWith(start) && !name.endsWith("*")) this.#show(join(dirname(spelled), name));
      return;
    }
    const path = this.#resolve(spelled);
    if (path !== undefined && this.#places.get(path) === false) return;
    // A tool may look at each folder on the way before it finds its place missing.
    this.leadTo(spelled);
    if (path === undefined) return;
    if (!this.#project.holds(path) && !this.shows(path) && !this.holdsUsersFolder(path))
      this.#places.set(path, true);
  }

  #showSettings(spelled: string, secrets: "shown" | "hidden" | undefined): void {
    this.#show(spelled);
    const path = this.#resolve(spelled);
    if (path === undefined || secrets === "shown" || this.#project.holds(path)) return;
    const inside = this.#list(path).flatMap((entry) => (entry.isFile() ? join(path, entry.name) : []));
    for (const file of [path, ...inside]) {
      const text = textOf(file);
      if (masked(text) === text) continue;
      this.#hide(file);
      if (secrets === "hidden") this.#ways.delete(file);
      else {
        this.masks.set(file, masked(text));
        this.leadTo(file);
      }
    }
  }

  #hide(path: string): void {
    this.#places.set(path, false);
    if (!existsSync(path)) return;
    for (let at = path; at !== "/"; ) {
      at = dirname(at);
      this.#holed.add(at);
    }
  }

  /** A tool may keep its credentials beside its install, as cargo does. */
  #hideSecrets(folders: readonly string[], denied: DeniedCheck): void {
    for (const [place, isShown] of [...this.#places]) {
      if (!isShown) continue;
      const isUsers = folders.some((folder) => folder !== "/" && isInside(folder, place));
      const inside = isUsers ? this.#list(place).filter((entry) => entry.isFile()) : [];
      for (const path of [place, ...inside.map(({ name }) => join(place, name))]) {
        if (!denied(path, OWNERS)) continue;
        this.#hide(path);
        this.#ways.delete(path);
        this.masks.delete(path);
      }
    }
  }

  /** Tests leave the folder behind in which they make their own. A private one is `mktemp`'s, and may be in use. */
  #showEmptyFolders(temporary: string): void {
    const folders = this.#list(temporary).filter((entry) => entry.isDirectory());
    for (const { name } of folders.slice(0, MOST_TEMPORARY_FOLDERS)) {
      const path = join(temporary, name);
      const { uid, mode = 0, nlink = 0 } = lstatSync(path, { throwIfNoEntry: false }) ?? {};
      if (uid !== process.getuid?.() || (mode & 0o405) !== 0o405 || nlink > 2 || this.#list(path).length > 0)
        continue;
      this.#show(path);
      if (this.shows(path)) this.emptyFolders.push(path);
    }
  }

  #showPrograms(folder: string): void {
    this.#show(folder);
    const real = this.#resolve(folder);
    if (real === undefined || SYSTEM_PROGRAMS.test(real)) return;
    this.#showInstallation(real);
    for (const entry of this.#list(real)) {
      if (entry.isSymbolicLink()) this.#showProgram(join(real, entry.name));
      else this.#showNamesakes(join(real, entry.name));
    }
  }

  /** A tool that the project brings may keep a cache under its own name. */
  #showProjectsPrograms(folder: string): void {
    this.#showProgram(join(folder, "python"));
    const tools = new Set(this.#list(folder).map(({ name }) => name));
    for (const cache of tools.size > 0 ? this.#project.places.spell("$XDG_CACHE_HOME") : []) {
      for (const { name } of this.#list(cache))
        if (tools.has(name.toLowerCase().replace(/-nodejs$/, ""))) this.#show(join(cache, name));
    }
  }

  #showProgram(spelled: string): void {
    const path = this.#resolve(spelled);
    if (path === undefined || this.#project.holds(path)) return;
    const isFile = lstatSync(path, { throwIfNoEntry: false })?.isFile();
    if (!isFile) return;
    const packages = PACKAGE_FOLDERS.exec(path);
    if (packages) this.#show(path.slice(0, packages.index + packages[0].length - 1));
    this.#showInstallation(dirname(path));
    this.#showNamesakes(path);
    this.#show(spelled);
  }

  /** Shows what is named after a program in its install prefix. The folder above a `bin` is not toolchain as such. */
  #showNamesakes(program: string): void {
    const prefix = dirname(dirname(program));
    if (!/^s?bin$/.test(basename(dirname(program))) || !this.#mayBePrefix(prefix)) return;
    const name = basename(program);
    const isNamedAfterIt = basename(prefix).replace(/[-_@]?v?\d.*$/, "") === name;
    const isUnpacked = isNamedAfterIt && !existsSync(join(prefix, ".git"));
    for (const part of PREFIX_PARTS.split(" ")) {
      const folder = join(prefix, part);
      if (isUnpacked) this.#show(folder);
      else if (this.#list(folder).some((entry) => entry.name === name)) this.#show(join(folder, name));
    }
  }

  #showInstallation(inside: string): void {
    for (let prefix = inside; !this.#examined.has(prefix); prefix = dirname(prefix)) {
      this.#examined.add(prefix);
      if (!this.#mayBePrefix(prefix)) continue;
      for (const { marks, parts } of INSTALLATIONS) {
        if (!marks.split(" ").some((mark) => existsSync(join(prefix, mark)))) continue;
        for (const part of parts.split(" ")) this.#show(join(prefix, part));
        // A virtual environment borrows the rest of its Python.
        this.#showProgram(join(prefix, "bin/python"));
      }
    }
  }

  /** Programs are also installed straight into the home folder or `~/.local`, whose `share` holds mail and the like. */
  #mayBePrefix(folder: string): boolean {
    return !this.shows(folder) && !isInside(folder, this.#project.root) && !this.holdsUsersFolder(folder);
  }

  /** The real path, or undefined if nothing is there. Adds each folder and symlink on the way to `passed`. */
  #resolve(path: string, passed?: Set<string>, links = 0): string | undefined {
    if (path === "/") return path;
    if (!passed && this.#resolved.has(path)) return this.#resolved.get(path);
    const folder = this.#resolve(dirname(path), passed?.has(dirname(path)) ? undefined : passed, links);
    let real = folder === undefined ? undefined : join(folder, basename(path));
    try {
      const stats = real === undefined ? undefined : lstatSync(real, { throwIfNoEntry: false });
      if (real !== undefined && stats) passed?.add(real);
      if (!stats || links > MAX_SYMLINKS) real = undefined;
      else if (real && stats.isSymbolicLink())
        real = this.#resolve(resolve(dirname(real), readlinkSync(real)), passed, links + 1);
    } catch {
      // The command could not look there either.
      real = undefined;
    }
    this.#resolved.set(path, real);
    return real;
  }

  #list(folder: string): Dirent[] {
    let entries = this.#listings.get(folder);
    try {
      entries ??= readdirSync(folder, { withFileTypes: true });
    } catch {
      entries = [];
    }
    this.#listings.set(folder, entries);
    return entries;
  }
}
