import { basename, resolve } from "node:path";
import type { DeniedCheck } from "../../base/boundary.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { printsNoContent } from "../../policy/shell/git/quiet.ts";
import type { Project } from "../project.ts";
import type { RunState } from "../signals/signal.ts";
import type { Touch } from "./accesses.ts";
import { type Event, programOf } from "./processes.ts";

const GIT_OBJECT = /\/objects\/([\da-f]{2}\/[\da-f]{38,}|pack\/.+\.pack)$/;
const ARCHIVE = /\.(tar|t[gx]z|tbz2?|gz|xz|bz2|zst|zip|7z|bundle|gpg|age|enc)$/i;
const UNPACKERS = /^(git|(bsd)?tar|unzip|cpio|7z.?|gpg2?|age|sops)$/;

/** Finds out whether a command has read content that must not reach the model yet. */
export class DeniedReads {
  /** The reason for each denied path that was read. */
  readonly #read = new Map<string, string>();
  /** Paths whose content may no longer be the real file's. */
  readonly #written = new Set<string>();
  /** The names under which the installed git was last started. Any program can be given git's name. */
  readonly #gits = new Set<string>();
  /** Whether the command has opened anything that may hold files of any name. */
  #unpacks = false;
  readonly #overlay: Overlay;
  readonly #project: Project;
  readonly #denied: DeniedCheck;

  constructor({ overlay, project }: RunState, denied: DeniedCheck) {
    this.#project = project;
    this.#overlay = overlay;
    this.#denied = denied;
  }

  note({ path, given, before, uses }: Touch, { call, process }: Event): void {
    if (call.error) return;
    if (!before || uses.includes("alter")) this.#written.add(path);
    if (call.name === "execve") {
      const isGit = basename(path) === "git" && !this.#written.has(path) && !this.#project.keeps(path);
      if (isGit) this.#gits.add(resolve(given));
      else this.#gits.delete(resolve(given));
    }
    const isFile = before ? before.kind === "file" : !call.flags.includes("O_DIRECTORY");
    if (!isFile || !uses.includes("read")) return;
    this.#unpacks ||=
      GIT_OBJECT.test(path) || (!!before && ARCHIVE.test(path)) || UNPACKERS.test(programOf(process));
    // A file that the command made counts too, but for what a test has put together in the temporary folder.
    const isFixture = !before && !this.#unpacks && !this.#project.holds(path) && this.#project.keeps(path);
    const { hashedByGit } = this.#overlay;
    const onlyHashes = this.#gits.has(process.file) && printsNoContent(process.args);
    // Git may have stored what it hashed, and the trace does not say in which object.
    if (!onlyHashes && GIT_OBJECT.test(path))
      for (const [name, why] of hashedByGit) this.#read.set(name, why);
    for (const name of given === path ? [path] : [resolve(given), path]) {
      const why = this.#denied(name, process.programs, { isFixture });
      if (why) (onlyHashes ? hashedByGit : this.#read).set(name, why);
    }
  }

  /** Why the result is held, once the command has ended. `fixtures` is asked only if a denied path was read. */
  async held(fixtures: () => Promise<ReadonlySet<string>>): Promise<string | undefined> {
    const excused = this.#read.size > 0 ? await fixtures() : new Set();
    const isExcused = (path: string): boolean =>
      excused.has(path) && !this.#written.has(path) && !this.#overlay.entries.has(path);
    return [...this.#read].find(([path]) => !isExcused(path))?.[1];
  }
}
