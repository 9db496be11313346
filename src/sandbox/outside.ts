import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isInside } from "../base/files/inside.ts";
import { isPresent } from "../base/files/node.ts";
import { realPath, realPathOf } from "../base/files/real-path.ts";
import type { Overlay } from "../overlay/overlay.ts";
import { NAME_CACHES } from "./places.ts";
import type { Project } from "./project.ts";
import type { Touch } from "./strace/accesses.ts";
import type { Syscall } from "./strace/syscall.ts";
import { NOT_TOOLCHAIN, PACKAGE_FOLDERS, SOUGHT_ABOVE, TOOLCHAIN } from "./toolchain.ts";

type Outcome = Pick<Syscall, "error" | "flags" | "opened">;

interface Place {
  path: string;
  isToolchain: boolean;
}

const KERNEL_PATH = /^\/(proc|sys|dev(?!\/shm(\/|$)))(\/|$)/;
/** A path that goes on through one of the kernel's links, and so may end anywhere. */
const THROUGH_KERNEL_LINK = /\/(proc\/.*\/(root|cwd|fd\/\d+)|dev\/(fd\/\d+|std\w+))\/+[^/]/;

/** Finds the first path that a command learns about which is neither the project's nor toolchain. */
export class OutsideReads {
  first: string | undefined;
  readonly #project: Project;
  readonly #overlay: Overlay;
  readonly #programFolders: ReadonlySet<string>;
  /** A shell checks that these exist when it starts. */
  readonly #shellFolders: string[];
  /** Longest first, and of two that are equal the one that is not toolchain. */
  readonly #places: Place[] = [];
  /** Files that the command emptied before it could read them. */
  readonly #overwritten = new Set<string>();
  #linksResolved = false;

  constructor(project: Project, overlay: Overlay) {
    this.#project = project;
    this.#overlay = overlay;
    const { places } = project;
    this.#add(places.spell(NOT_TOOLCHAIN), false);
    this.#add(
      TOOLCHAIN.flatMap(({ at }) => places.spell(at)),
      true,
    );
    this.#shellFolders = places.spell("$PWD $OLDPWD").flatMap((path) => [path, realPath(path)]);
    this.#programFolders = new Set(places.programFolders.filter((folder) => !project.holds(folder)));
  }

  note(touch: Touch, call: Outcome): void {
    if (this.first !== undefined) return;
    // Where the call opened something, the strace log names the real file, and that is noted too.
    const isUnknown = !call.opened && call.error !== "ENOENT" && THROUGH_KERNEL_LINK.test(touch.given);
    if (isUnknown) this.first = touch.given;
    else if (!this.#project.holds(touch.path) && !this.#tellsNothing(touch, call) && !this.#mayLearn(touch))
      this.first = touch.path;
  }

  /** Tools try hundreds of paths that are not there, so finding one missing cannot count. */
  #tellsNothing({ path, before }: Touch, call: Outcome): boolean {
    if (!before) return !KERNEL_PATH.test(path) || call.error === "ENOENT";
    if (before.kind === "absent") return call.error !== "ENOTDIR";
    if (!call.error && /O_CREAT.*O_TRUNC/.test(call.flags)) this.#overwritten.add(path);
    const isFromEarlierStep = this.#overlay.entries.has(path) && !isPresent(path);
    return isFromEarlierStep || this.#overwritten.has(path) || NAME_CACHES.test(path);
  }

  #mayLearn(touch: Touch): boolean {
    const { path, given, uses, before } = touch;
    const { root, workTree, gitFolders } = this.#project;
    if (this.#isToolchain(path) || PACKAGE_FOLDERS.test(path)) return true;
    if (SOUGHT_ABOVE.has(basename(path)) && isInside(dirname(path), root)) return true;
    const isFolder = before?.kind === "dir" || (!before && !uses.includes("read"));
    // From a subfolder, git looks at the names and sizes in its whole work tree.
    const isByName = isFolder || !uses.includes("read") || /\/\.git(ignore|attributes)?$/.test(path);
    if (isByName && isInside(workTree, path) && this.#isProjectOfItsOwn(workTree)) return true;
    const leadsOn = (inner: string): boolean => isInside(path, inner);
    const isOnTheWay = (isFolder || before?.kind === "symlink") && !uses.includes("list");
    if (
      isOnTheWay &&
      [root, ...gitFolders, ...this.#shellFolders, ...this.#places.map((place) => place.path)].some(leadsOn)
    )
      return true;

    // What follows asks the file system, so it waits until a path needs it.
    if (!this.#linksResolved) {
      this.#resolveLinks();
      return this.#mayLearn(touch);
    }
    if (!this.#programFolders.has(dirname(given)) || realPathOf(given) !== path) return false;
    // A program on PATH is a link to where it is installed.
    this.#add([path, ...this.#prefixOf(dirname(path))], true);
    return true;
  }

  #resolveLinks(): void {
    this.#linksResolved = true;
    this.#places.push(...this.#places.map((place) => ({ ...place, path: realPath(place.path) })));
    // Worktrees often share one folder of packages, and Node looks at each folder on the way to it.
    const packages = realPath(join(this.#project.root, "node_modules"));
    if (PACKAGE_FOLDERS.test(packages)) this.#add([packages], true);
    for (const spelled of [...this.#programFolders, dirname(process.execPath)]) {
      const folders = [spelled, realPath(spelled)].filter((folder) => !isInside(folder, this.#project.root));
      this.#add([...folders, ...folders.flatMap((folder) => this.#prefixOf(folder))], true);
    }
  }

  /** The folder that a program was installed in. A checkout with a `bin` of its own is another project. */
  #prefixOf(folder: string): string[] {
    const prefix = dirname(folder);
    const isInstall =
      /^(s?bin|shims)$/.test(basename(folder)) &&
      !isInside(prefix, this.#project.root) &&
      !existsSync(join(prefix, ".git"));
    return isInstall ? [prefix] : [];
  }

  /** False for a repository that is a whole home folder, as for dotfiles. */
  #isProjectOfItsOwn(workTree: string): boolean {
    return !this.#places.some(({ path, isToolchain }) => !isToolchain && isInside(workTree, path));
  }

  #isToolchain(path: string): boolean {
    const covers = ({ path: place }: Place): boolean =>
      place.endsWith("*") ? path.startsWith(place.slice(0, -1)) : isInside(place, path);
    return this.#places.find(covers)?.isToolchain ?? false;
  }

  #add(paths: readonly string[], isToolchain: boolean): void {
    this.#places.push(...paths.map((path) => ({ path, isToolchain })));
    this.#places.sort((a, b) => b.path.length - a.path.length || +a.isToolchain - +b.isToolchain);
  }
}
