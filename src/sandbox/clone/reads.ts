import { resolve } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { Locks } from "../../base/files/locks.ts";
import type { Node } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { refusal } from "../causes.ts";
import type { Place } from "../isolation.ts";
import { Observer } from "../strace/observer.ts";
import type { Mirror } from "./mirror.ts";
import { isShut, type Scan } from "./scan.ts";
import { roughWords } from "./script.ts";

/** Observes what a command in a clone relied on, where no trace has shown it. */
export class Reads {
  /** Why the command's result must not reach the model yet. */
  held: string | undefined;
  readonly #place: Place;
  /** What the clone was made from. */
  readonly #sources: Scan;
  readonly #observer: Observer;
  /** The folders whose times the command may have gone by. */
  readonly #dated = new Set<string>();
  #usedIndex: boolean | undefined;

  constructor(place: Place, mirror: Mirror, sources: Scan) {
    this.#place = place;
    this.#sources = sources;
    this.#observer = new Observer(place.recorder, place.project, place.startNs);
    for (const tree of mirror.trees) this.#observer.resolve(tree, false);
  }

  /** Whether the command may have compared files with git's index. */
  get usedIndex(): boolean {
    const { project, recorder } = this.#place;
    this.#usedIndex ??= recorder
      .effects()
      .observations.some(({ path }) => path.endsWith("/index") && project.inGit(path));
    return this.#usedIndex;
  }

  /**
   * Where reads cannot be traced, the whole project counts, and so does each denied file that a script names. Gives
   * the files that do not count, and so must not be used: those that are locked, which on macOS is any that is open
   * for writing, like Vim's swap file or a server's log. A command would get the lock on the copy at once.
   */
  async everything(script: string, cwd: string): Promise<string[]> {
    const { project, denied, recorder, signal } = this.#place;
    const locks = await Locks.read();
    const pause = timeSlicer();
    const busy: string[] = [];
    for (const [path, seen] of this.#sources) {
      if (seen.kind === "dir") this.#dated.add(path);
      const node = this.#observe(path);
      const mayBeLocked = node?.kind === "file" && !project.inGit(path);
      if (mayBeLocked && node.source === path && locks.has(node.stats.ino)) busy.push(path);
      else {
        if (!isShut(recorder.overlay, path, seen)) await this.#observeContent(path, node);
        if (mayBeLocked) recorder.qualify(path, { unlocked: true });
      }
      if (node?.kind === "file") this.#observer.release(path);
      await pause()?.then(() => signal.throwIfAborted());
    }
    for (const word of roughWords(script)) {
      if (!word.startsWith("process.")) this.held ??= denied(resolve(cwd, word));
    }
    return busy;
  }

  /** Observes what a path held that the command has changed. */
  async beforeChange(path: string): Promise<Node> {
    const node = this.#observe(path);
    await this.#observeContent(path, node);
    return node ?? { kind: "absent" };
  }

  /** Call when the command is over. */
  settle(): void {
    const { project } = this.#place;
    for (const folder of this.#dated) {
      // Every shell looks at the folder that it starts in, and git at its own, but not for their times.
      if (!isInside(folder, project.root) && !project.inGit(folder)) this.#observer.readTime(folder);
    }
    this.#observer.settle();
  }

  #observe(path: string): Node | undefined {
    // The command may have put a folder where there was a symlink or a file, below which nothing was.
    const { path: reached, before } = this.#observer.resolve(path, false);
    const node = reached === path ? before : ({ kind: "absent" } as const);
    if (node?.kind !== (this.#sources.get(path)?.kind ?? "absent"))
      throw refusal("changed-while-running", path, this.#place.project.root);
    return node;
  }

  async #observeContent(path: string, node: Node | undefined): Promise<void> {
    if (node?.kind === "dir") await this.#observer.list(path);
    if (node?.kind === "file") await this.#observer.read(path, node);
  }
}
