import { basename, resolve } from "node:path";
import type { DeniedCheck } from "../../base/boundary.ts";
import { isInside } from "../../base/files/inside.ts";
import type { Locks } from "../../base/files/locks.ts";
import type { Node } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import { refusal } from "../causes.ts";
import { OutsideReads } from "../outside.ts";
import type { Project } from "../project.ts";
import { Observer } from "../strace/observer.ts";
import { PACKAGE_FOLDERS } from "../toolchain.ts";
import type { Touch } from "./confinement.ts";
import type { Mirror } from "./mirror.ts";
import { isShut, type Scan } from "./scan.ts";
import { asksPlace } from "./script.ts";

export interface Reading {
  mirror: Mirror;
  /** What the clone was made from, at a time after `sinceNs`. */
  sources: Scan;
  sinceNs: bigint;
  project: Project;
  recorder: Recorder;
  locks: Locks;
  denied: DeniedCheck;
}

/** Records what a command in a clone relied on, as observations of the real paths. */
export class Reads {
  /** Why the command's result must not reach the model yet. */
  held: string | undefined;
  /** Whether the command may have compared files with git's index. */
  usedIndex = false;
  readonly #given: Reading;
  readonly #observer: Observer;
  readonly #outside: OutsideReads;
  /** The folders whose times the command may have gone by. */
  readonly #dated = new Set<string>();
  readonly #met = new Set<string>();

  constructor(given: Reading) {
    this.#given = given;
    this.#observer = new Observer(given.recorder, given.project, given.sinceNs);
    this.#outside = new OutsideReads(given.project, given.recorder.overlay);
    for (const tree of given.mirror.trees) this.#observer.resolve(tree, false);
  }

  /** Throws if the path is neither the project's nor the toolchain's: nothing else is where the command expects. */
  async touched(touch: Touch): Promise<void> {
    const { mirror, denied, project, recorder } = this.#given;
    const { use, found, given } = touch;
    const path = mirror.real(touch.path);
    if (path === undefined) return;
    const node = await this.#observe(path, use);
    // A file that the command made itself counts too: it may have come out of git or an archive.
    if (use === "read" && found && node?.kind !== "dir") this.held ??= denied(path, touch.programs);
    if (mirror.holds(path)) {
      if (use === "stat" && node?.kind === "dir") this.#dated.add(path);
      // The command's own text does not name the scripts that npm or make starts.
      const isScript = use === "read" && /^(ba|da|z)?sh$|\.sh$/.test(touch.programs.at(-1) ?? "");
      if (isScript && !PACKAGE_FOLDERS.test(path) && asksPlace(path, recorder.overlay))
        throw refusal("shows-path", path, project.root);
      return;
    }
    if (path !== touch.path) {
      // The clone's temporary folder starts empty, and its project has no neighbours.
      if (!found && node?.kind !== "absent") throw refusal("outside-read", path, project.root);
      return;
    }
    // The command used the real path, a moment before we did.
    if (!this.#met.has(path) && node && found === (node.kind === "absent")) throw this.#changed(path);
    this.#met.add(path);
    if (given === undefined || !found) return;
    const before = node ?? this.#observer.look(path);
    this.#outside.note({ given, path, before, uses: [use], follow: true }, { flags: "" });
    if (this.#outside.first !== undefined) throw refusal("outside-read", this.#outside.first, project.root);
  }

  /** Where reads cannot be traced, the whole project counts, and so does each denied file that a script names. */
  async everything(script: string, cwd: string, signal: AbortSignal): Promise<void> {
    const { sources, denied, recorder } = this.#given;
    const pause = timeSlicer();
    for (const [path, seen] of sources) {
      const use = seen.kind === "dir" ? "list" : "read";
      if (seen.kind === "dir") this.#dated.add(path);
      await this.#observe(path, isShut(recorder.overlay, path, seen) ? "probe" : use);
      await pause()?.then(() => signal.throwIfAborted());
    }
    for (const word of script.split(/[\s"'`;|&<>()=]+/)) {
      if (!word.startsWith("process.")) this.held ??= denied(resolve(cwd, word));
    }
  }

  /** Observes what a path held that the command has changed. */
  async beforeChange(path: string): Promise<Node> {
    const isFolder = this.#given.sources.get(path)?.kind === "dir";
    return (await this.#observe(path, isFolder ? "list" : "read")) ?? { kind: "absent" };
  }

  /** Call when the command is over. */
  settle(): void {
    const { project } = this.#given;
    for (const folder of this.#dated) {
      // Every shell looks at the folder that it starts in, and git at its own, but not for their times.
      if (!isInside(folder, project.root) && !project.inGit(folder)) this.#observer.readTime(folder);
    }
    this.#observer.settle();
  }

  async #observe(path: string, use: Touch["use"]): Promise<Node | undefined> {
    const { mirror, sources, locks, project, recorder } = this.#given;
    if (project.drops(path)) return undefined;
    const isCloned = mirror.holds(path);
    // The command may have put a folder where there was a symlink or a file, below which nothing was.
    const { path: reached, before } = this.#observer.resolve(path, false);
    const node = reached === path ? before : ({ kind: "absent" } as const);
    if (isCloned && node?.kind !== (sources.get(path)?.kind ?? "absent")) throw this.#changed(path);
    if (node?.kind === "dir" && use === "list") await this.#observer.list(path);
    if (node?.kind !== "file" || use === "probe") return node;
    await this.#observer.read(path, node);
    this.usedIndex ||= project.inGit(path) && basename(path) === "index";
    if (!isCloned || use !== "read" || project.inGit(path)) return node;
    // The copy is another file, on which the command would get a lock that it would have waited for live.
    if (node.source === path && locks.has(node.stats.ino)) throw refusal("lock-outside", path, project.root);
    recorder.qualify(path, { unlocked: true });
    return node;
  }

  #changed(path: string): Error {
    return refusal("changed-while-running", path, this.#given.project.root);
  }
}
