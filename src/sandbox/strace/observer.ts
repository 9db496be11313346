import { lstatSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import type { Boundary } from "../../base/boundary.ts";
import { isInside } from "../../base/files/inside.ts";
import type { FileNode, Node } from "../../base/files/node.ts";
import type { Dated } from "../../base/files/times.ts";
import { digestOfStaged } from "../../overlay/git-index.ts";
import type { Listing } from "../../overlay/observation.ts";
import { hasRested, type Recorder } from "../../overlay/recorder.ts";
import { refusal } from "../causes.ts";
import type { Project } from "../project.ts";
import { NAME_CACHES } from "../visible/name-caches.ts";
import type { Resolved, Touch } from "./accesses.ts";
import { Origins } from "./origins.ts";
import type { Syscall } from "./syscall.ts";

const MAX_SYMLINKS = 40;
/** Its name vouches for its content. Any git that would store it again touches it, as OpenCode's snapshots do. */
const GIT_OBJECT = /\/objects\/([\da-f]{2}\/[\da-f]{38,62}|pack\/pack-[\da-f]{40,64}\.pack)$/;
const KERNEL_PATH = /^\/(proc|sys|dev(?!\/shm(\/|$)))(\/|$)/;

/**
 * Turns a command's accesses into observations. It looks at each path a moment after the command did, so it
 * refuses a path that has changed since the command started.
 */
export class Observer {
  /** Paths that the command unlinked or renamed away or over, whatever it put there next. */
  readonly removed = new Set<string>();
  /** The folders that held the `removed` paths. */
  readonly emptied = new Set<string>();
  readonly origins = new Origins((path) => this.#isOwn(path));
  readonly startNs: bigint;
  readonly #created = new Set<string>();
  readonly #links = new Map<string, string>();
  readonly #nodes = new Map<string, Node | undefined>();
  /** Where each spelling of a folder leads, until the command removes a name or makes a symlink. */
  readonly #folders = new Map<string, { path: string; links: number; jumped: boolean }>();
  /** A real file that was first looked at for the call in hand, and is older than the command. */
  #justSeen: string | undefined;
  readonly #read = new Set<string>();
  readonly #listings = new Map<string, Listing>();
  /**
   * Paths that the command found present and we found absent, or the reverse. A later line of the strace log may
   * yet show that another of the command's processes made or removed the path.
   */
  readonly #doubts = new Set<string>();
  readonly #recorder: Recorder;
  readonly #project: Project;
  /** Hears of each path that is there, also one that is only passed on the way. */
  readonly #onFound: ((path: string) => void) | undefined;
  /** Of the project files and folders that the command used: the newest real one, and the oldest that a step wrote. */
  #newestReal: Dated | undefined;
  #oldestWrittenNs: bigint | undefined;

  constructor(recorder: Recorder, project: Project, startNs: bigint, onFound?: (path: string) => void) {
    this.#onFound = onFound;
    this.#recorder = recorder;
    this.#project = project;
    this.startNs = startNs;
  }

  /** Walks a path as the kernel did at this point of the command, observing each component. */
  resolve(given: string, follow: boolean): Resolved {
    const cut = given.lastIndexOf("/");
    const folder = given.slice(0, Math.max(0, cut));
    let known = this.#folders.get(folder);
    const rest = known ? [given.slice(cut + 1)] : given.split("/").reverse();
    let { path, links, jumped } = known ?? { path: "", links: 0, jumped: false };
    for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
      if (!known && rest.length === 0) {
        known = { path, links, jumped };
        this.#folders.set(folder, known);
      }
      if (name === "" || name === ".") continue;
      if (name === "..") {
        path = path.slice(0, Math.max(0, path.lastIndexOf("/")));
        continue;
      }
      const next = `${path}/${name}`;
      const node = this.look(next);
      const target = this.#links.get(next) ?? (node?.kind === "symlink" ? node.target : undefined);
      if (target !== undefined && (follow || rest.length > 0)) {
        if (++links > MAX_SYMLINKS) return { path: next, before: undefined, loops: true };
        rest.push(...target.split("/").reverse());
        if (target.startsWith("/")) {
          path = "";
          jumped = true;
        }
      } else if (node && node.kind !== "dir" && rest.length > 0) {
        return { path: [next, ...rest.reverse()].join("/"), before: { kind: "absent" }, jumped };
      } else path = next;
    }
    return { path: path || "/", before: this.look(path || "/"), jumped };
  }

  /** Records what one call's accesses learnt, and what they did to the names that later ones use. */
  async note(call: Syscall, touches: readonly Touch[]): Promise<void> {
    for (const touch of touches) {
      const { path, before, uses } = touch;
      if (!before || this.#ignores(path)) continue;
      const denies = before.kind !== "absent" && call.error === "ENOENT" && touches.length === 1;
      const affirms = before.kind === "absent" && !call.error && !uses.includes("create");
      if (denies || affirms) this.#doubts.add(path);
      if (before.kind === "file" && !call.error && !uses.includes("probe")) await this.read(path, before);
      if (uses.includes("alter") && !this.#project.inGit(path))
        this.#recorder.qualify(path, { unlocked: true });
      // Whether a folder can be removed depends on what is in it.
      const emptied = uses.includes("remove") && (!call.error || call.error === "ENOTEMPTY");
      if (before.kind === "dir" && (emptied || uses.includes("list"))) await this.list(path);
    }
    if (call.descriptor && /\bLOCK_(SH|EX)|[GS]ETLK/.test(call.flags))
      this.#recorder.qualify(call.descriptor, { unlocked: true });
    this.origins.note(call, touches);
    if (!call.error) this.#rename(call, touches);
    this.#justSeen = undefined;
  }

  /** Call when the strace log is over. */
  settle(): void {
    for (const path of this.#doubts) if (!this.#isOwn(path)) throw this.#changed(path);
    // Once applied, earlier steps' files are newer than any real file. make must have seen the same order.
    const real = this.#newestReal;
    if (real && real.mtimeNs > (this.#oldestWrittenNs ?? real.mtimeNs))
      throw refusal("changed-after-step", real.path, this.#project.root);
  }

  /** Observes the time of a folder that was there before the command. Call before `settle`. */
  readTime(folder: string): void {
    if (this.#ignores(folder)) return;
    const left = this.#recorder.overlay.folderTimes.get(folder);
    if (left) {
      this.#recorder.lookAtTime(folder, { datedByStep: true });
      if (left.isNow) this.#noteWritten(left.mtimeNs);
      return;
    }
    const stats = lstatSync(folder, { bigint: true, throwIfNoEntry: false });
    if (!stats || stats.ctimeNs > this.startNs) throw this.#changed(folder);
    this.#recorder.lookAtTime(folder, { mtimeNs: stats.mtimeNs });
    if (isInside(this.#project.root, folder) && !this.#project.inGit(folder))
      this.#noteReal(folder, stats.mtimeNs);
  }

  async read(path: string, node: FileNode): Promise<void> {
    if (this.#read.has(path) || (GIT_OBJECT.test(path) && this.#project.inGit(path))) return;
    this.#read.add(path);
    const isAtRest = hasRested(path, node);
    await this.#recorder.lookInside(path, node);
    this.#recorder.qualify(path, {
      mtimeNs: node.source === path ? node.stats.mtimeNs : undefined,
      staged: basename(path) === "index" ? await digestOfStaged(await readFile(node.source)) : undefined,
    });
    if (isInside(this.#project.root, path) && !this.#project.inGit(path)) this.#noteTime(path, node);
    // A stamp from a moment ago needs no second look, as content that has been read since would.
    if (path !== this.#justSeen || !isAtRest || basename(path) === "index") this.#requireUnchanged(path);
  }

  async list(path: string): Promise<Listing> {
    const listing = this.#listings.get(path) ?? (await this.#recorder.list(path));
    this.#listings.set(path, listing);
    // At every listing: an earlier step may have been applied to the real folder since the last one.
    this.#requireUnchanged(path);
    return listing;
  }

  look(path: string): Node | undefined {
    if (this.#isOwn(path)) return undefined;
    if (!this.#nodes.has(path)) this.#nodes.set(path, this.#firstLook(path));
    return this.#nodes.get(path);
  }

  /** Frees the memory that a look took. The observation stays. */
  release(path: string): void {
    this.#nodes.delete(path);
  }

  #firstLook(path: string): Node | undefined {
    if (KERNEL_PATH.test(path)) return undefined;
    let node: Node;
    try {
      node = this.#ignores(path) ? this.#recorder.overlay.lookup(path) : this.#recorder.look(path);
    } catch (error) {
      // The command was refused in the same way, and the folder that refuses has been observed.
      if (["EACCES", "ENAMETOOLONG", "ELOOP"].includes((error as NodeJS.ErrnoException).code ?? ""))
        return undefined;
      throw error;
    }
    if (node.kind !== "absent") this.#onFound?.(path);
    if (node.kind === "file" && node.source === path && node.stats.ctimeNs <= this.startNs)
      this.#justSeen = path;
    else if (node.kind === "symlink") this.#requireUnchanged(path);
    else if (node.kind !== "absent" && this.#project.keeps(path)) this.#requireSameThing(path);
    return node;
  }

  #noteTime(path: string, node: FileNode): void {
    const entry = this.#recorder.overlay.entries.get(path);
    const { mtimeNs } = node.stats;
    if (entry?.kind !== "file") this.#noteReal(path, mtimeNs);
    else if (!entry.keepMtime) this.#noteWritten(mtimeNs);
  }

  #noteReal(path: string, mtimeNs: bigint): void {
    // A file dated in the future stays newer than the applied files, so its order does not change.
    if (mtimeNs <= this.startNs && mtimeNs > (this.#newestReal?.mtimeNs ?? 0n))
      this.#newestReal = { path, mtimeNs };
  }

  #noteWritten(mtimeNs: bigint): void {
    if (mtimeNs <= (this.#oldestWrittenNs ?? mtimeNs)) this.#oldestWrittenNs = mtimeNs;
  }

  #rename(call: Syscall, touches: readonly Touch[]): void {
    const [from, to] = touches;
    const moved = new Map<string, string>();
    if (from && to) {
      if (from.before?.kind === "symlink") moved.set(to.path, from.before.target);
      for (const [link, target] of this.#links) {
        if (isInside(from.path, link)) moved.set(to.path + link.slice(from.path.length), target);
      }
    } else if (from && call.name.startsWith("symlink")) moved.set(from.path, call.strings[0]?.text ?? "");

    for (const { path, before, uses } of touches) {
      if (uses.includes("remove")) {
        this.removed.add(path);
        this.#folders.clear();
        this.emptied.add(dirname(path));
        this.#links.delete(path);
      } else if (uses.includes("create") && before?.kind === "absent") this.#created.add(path);
    }
    for (const [link, target] of moved) this.#links.set(link, target);
    if (moved.size > 0) this.#folders.clear();
  }

  #isOwn(path: string): boolean {
    if (this.#created.size + this.removed.size === 0) return false;
    for (let at = path; at.length > 1; at = at.slice(0, at.lastIndexOf("/"))) {
      if (this.#created.has(at) || this.removed.has(at)) return true;
    }
    return false;
  }

  #ignores(path: string): boolean {
    return this.#project.drops(path) || NAME_CACHES.test(path);
  }

  #requireUnchanged(path: string): void {
    const entry = this.#recorder.overlay.entries.get(path);
    if (entry && entry.kind !== "dir") return;
    const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
    if (stats ? stats.ctimeNs > this.startNs : !entry) throw this.#changed(path);
  }

  /**
   * Throws if the path was replaced, moved or chmodded during the run. The last two set only ctime, while a
   * write or a new name in a folder sets both times, and is no concern here.
   */
  #requireSameThing(path: string): void {
    if (this.#recorder.overlay.entries.has(path)) return;
    const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
    if (stats && stats.ctimeNs <= this.startNs) return;
    if (!stats || stats.ctimeNs !== stats.mtimeNs || stats.birthtimeNs > this.startNs)
      throw this.#changed(path);
  }

  #changed(path: string): Boundary {
    return refusal("changed-while-running", path, this.#project.root);
  }
}
