import { basename, dirname } from "node:path";
import { isInside } from "../base/files/inside.ts";
import { realPath } from "../base/files/real-path.ts";
import type { Overlay } from "../overlay/overlay.ts";
import { Installed } from "./installed.ts";
import { NAME_CACHES } from "./name-caches.ts";
import type { Project } from "./project.ts";
import type { Touch } from "./strace/accesses.ts";
import type { Syscall } from "./strace/syscall.ts";
import { SOUGHT_ABOVE } from "./toolchain.ts";

/** Without a `name`, any read of a program on PATH counts as running it. */
type Outcome = Pick<Syscall, "error" | "flags" | "opened"> & { name?: string };

const KERNEL_PATH = /^\/(proc|sys|dev(?!\/shm(\/|$)))(\/|$)/;
/** A path that goes on through one of the kernel's links, and so may end anywhere. */
const THROUGH_KERNEL_LINK = /\/(proc\/.*\/(root|cwd|fd\/\d+)|dev\/(fd\/\d+|std\w+))\/+[^/]/;

/** Finds the first path that a command learns about which is neither the project's nor toolchain. */
export class OutsideReads {
  readonly #project: Project;
  readonly #overlay: Overlay;
  readonly #installed: Installed;
  /** What the command may look at each folder on the way to. A shell checks PWD and OLDPWD when it starts. */
  readonly #destinations: Set<string>;
  /** Paths that were looked at but not opened. What the command does next may yet show why. */
  readonly #glanced = new Set<string>();
  #opened: string | undefined;
  #hasStarted = false;

  constructor(project: Project, overlay: Overlay) {
    this.#project = project;
    this.#overlay = overlay;
    this.#installed = new Installed(project);
    const shellFolders = project.places.spell("$PWD $OLDPWD").flatMap((path) => [path, realPath(path)]);
    this.#destinations = new Set([project.root, ...project.gitFolders, ...shellFolders]);
  }

  get first(): string | undefined {
    for (const path of this.#glanced) if (this.#isExplained(path)) this.#glanced.delete(path);
    return this.#opened ?? [...this.#glanced][0];
  }

  /** `programs` are the names that the process has run as, oldest first. */
  note(touch: Touch, call: Outcome, programs: readonly string[] = []): void {
    if (this.#opened !== undefined) return;
    const { path, given, uses } = touch;
    // A shell itself interprets a script that has no `#!` line.
    const starts = call.name?.startsWith("execve") ?? uses.includes("read");
    if (starts && (!call.error || call.error === "ENOEXEC")) this.#noteStart(touch, call);
    // Where the call opened something, the strace log names the real file, and that is noted too.
    if (!call.opened && call.error !== "ENOENT" && THROUGH_KERNEL_LINK.test(given)) this.#opened = given;
    else if (this.#project.holds(path) || this.#tellsNothing(touch, call)) return;
    else if (this.#belongsToProject(touch) || this.#installed.covers(touch, programs)) return;
    else if (uses.includes("list") || (uses.includes("read") && touch.before?.kind !== "dir"))
      this.#opened = path;
    else if (uses.includes("remove") && !call.error) this.#glanced.delete(path);
    else this.#glanced.add(path);
  }

  #noteStart(touch: Touch, call: Outcome): void {
    // The first program is the host's choice: its shell, or its own copy of ripgrep.
    const isHosts = !this.#hasStarted && call.name !== undefined;
    this.#hasStarted = true;
    if (isHosts || this.#installed.isOnPath(touch.given)) this.#installed.addProgram(touch.path);
  }

  /** Tools try hundreds of paths that are not there, so finding one missing cannot count. */
  #tellsNothing({ path, before, uses }: Touch, call: Outcome): boolean {
    if (!before) return !KERNEL_PATH.test(path) || call.error === "ENOENT";
    if (before.kind === "absent") {
      if (uses.includes("create") && !call.error) this.#destinations.add(path);
      return call.error !== "ENOTDIR";
    }
    if (!call.error && /O_CREAT.*O_TRUNC/.test(call.flags)) {
      this.#overlay.overwritten.add(path);
      this.#destinations.add(path);
    }
    return this.#isOwnWork(path) || NAME_CACHES.test(path);
  }

  /** Whether all that the path holds was put there by this command or an earlier step. */
  #isOwnWork(path: string): boolean {
    const entry = this.#overlay.entries.get(path);
    if (entry?.kind === "dir") return this.#overlay.hasMade(path);
    const real = entry?.kind === "file" ? entry.origin?.real : undefined;
    if (real !== undefined) return this.#project.holds(real) || this.#overlay.overwritten.has(real);
    return entry !== undefined || this.#overlay.overwritten.has(path);
  }

  #belongsToProject({ path, uses, before }: Touch): boolean {
    const { root, workTree } = this.#project;
    const settingsFolder = dirname(path.replace(/\/\.cargo\/config(\.toml)?$/, "/.cargo"));
    const isSought = SOUGHT_ABOVE.has(basename(path)) || settingsFolder !== dirname(path);
    if (isSought && !uses.includes("list") && isInside(settingsFolder, root)) return true;
    // From a subfolder, git looks at the names and sizes in its whole work tree.
    const isByName =
      before?.kind === "dir" || !uses.includes("read") || /\/\.git(ignore|attributes)?$/.test(path);
    // A repository may be a whole home folder, as for dotfiles.
    return isByName && isInside(workTree, path) && !this.#installed.holdsUsersFolder(workTree);
  }

  #isExplained(path: string): boolean {
    return (
      this.#installed.isReachedThrough(path) || [...this.#destinations].some((inner) => isInside(path, inner))
    );
  }
}
