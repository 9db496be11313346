import { constants, renameSync } from "node:fs";
import { dirname } from "node:path";
import type { Change, Entry, FileEntry, FolderTime } from "../../base/files/change.ts";
import { type FileNode, mayAccess, type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { isSameTime } from "../../base/files/times.ts";
import { digestOfFile } from "../../overlay/observation.ts";
import { type Cause, refusal } from "../causes.ts";
import { dater } from "../isolate/collect.ts";
import type { Place } from "../isolation.ts";
import { Clone, rewrite, type Start } from "./clone.ts";
import type { Drift } from "./drift.ts";
import { carryIndex, showsOnlyInCtime, statsAt, workTreeOfIndex } from "./indexes.ts";
import type { Reads } from "./reads.ts";
import type { Seen } from "./scan.ts";
import type { Servable } from "./servable.ts";

export interface Comparing extends Place {
  clone: Clone;
  start: Start;
  /** Here the time when the command began, which is after the copying. */
  startNs: bigint;
  reads: Reads;
  servable: Servable;
}

/** Turns what a command did to the clone into changes. Inode numbers tell a write in place from a move. */
export class Differences {
  readonly #given: Comparing;
  readonly #timeOf: ReturnType<typeof dater>;
  /** Where each file and folder lay before the command. */
  readonly #places = new Map<bigint, string>();

  constructor(given: Comparing) {
    this.#given = given;
    this.#timeOf = dater(given.recorder, given.startNs);
  }

  /** In an order in which they can be applied. They are not committed to the overlay. */
  async collect(): Promise<{ changes: Change[]; folderTimes: FolderTime[] }> {
    const { clone, start, servable, signal } = this.#given;
    const { removed, written, redated } = await clone.drift(signal);
    const pause = timeSlicer();
    const gone = removed.sort();
    this.#requireRoom(written);
    const touched = await servable.writesOf({ before: start.copies, removed: gone, written }, signal);
    for (const path of [...gone, ...touched.map(([path]) => path)]) {
      const before = start.copies.get(path);
      if (before) this.#places.set(before.identity, path);
    }
    const changes: Change[] = [];
    for (const [path, seen] of [...gone.reverse().map((path) => [path, undefined] as const), ...touched]) {
      signal.throwIfAborted();
      const entry = await this.#entryOf(path, seen);
      if (entry) changes.push({ path, entry });
      await pause();
    }
    const folderTimes = this.#folderTimes(redated);
    return { changes: await this.#takeOut(changes, new Set(gone)), folderTimes };
  }

  /** A folder's time also moves by `touch`, or by a file that came and went. */
  #folderTimes(redated: Drift["redated"]): FolderTime[] {
    const { startNs, recorder, project } = this.#given;
    const endNs = BigInt(Date.now() + 1) * 1_000_000n;
    return redated.flatMap(([path, mtimeNs]) => {
      if (mtimeNs < startNs || mtimeNs > endNs) this.#doubt("sets-time", path);
      return recorder.followsTimeOf(path) && !project.inGit(path) ? { path, mtimeNs, isNow: true } : [];
    });
  }

  async #entryOf(path: string, seen: Seen | undefined): Promise<Entry | undefined> {
    const { clone, reads, start } = this.#given;
    const first = seen && this.#places.get(seen.identity);
    if (seen?.kind === "dir" && first !== undefined && first !== path) this.#doubt("moves-folder", first);
    const before = await reads.beforeChange(path);
    if (before.kind !== "absent" && !start.copies.has(path)) this.#refuse("changed-while-running", path);
    const after = seen ? realNode(clone.mirror.cloned(path)) : ({ kind: "absent" } as const);
    if (seen?.kind === "dir" && start.copies.get(path)?.mode === seen.mode && before.kind === "dir")
      return undefined;
    if (after.kind === "file" && first === path && (await this.#isUnchanged(path, before, after)))
      return undefined;
    if (before.kind === "absent" || first !== path) this.#requireWritable(dirname(path));
    if (after.kind === "file") return this.#fileEntry(path, after, first);
    if (after.kind === "special") this.#refuse("left-socket", path);
    if (after.kind === "symlink")
      return { ...after, target: clone.mirror.real(after.target) ?? after.target };
    return seen ? { kind: "dir", mode: seen.mode } : { kind: "absent" };
  }

  async #fileEntry(path: string, file: FileNode, first: string | undefined): Promise<FileEntry> {
    const { reads, recorder, start } = this.#given;
    const before = first === undefined ? undefined : await reads.beforeChange(first);
    const old = before?.kind === "file" ? before : undefined;
    const { nlink, uid } = file.stats;
    // The clone may have split a file's names, or some of them may lie outside it.
    if (old && old.source === first && old.stats.nlink > 1n) {
      const isIntact = (await digestOfFile(old.source)) === (await digestOfFile(file.source));
      if (!isIntact) this.#refuse("writes-hard-link", old.source);
      this.#doubt("writes-hard-link", old.source);
    }
    if (nlink > 1n) this.#doubt("makes-hard-link", path);
    // A copy of another user's file is ours, and may be written where the real one may not.
    if (uid !== (old?.stats.uid ?? BigInt(process.getuid?.() ?? uid))) this.#refuse("other-user", path);
    const copy = first === path ? start.copies.get(path) : undefined;
    if (copy && showsOnlyInCtime(copy, file.stats) && reads.usedIndex) this.#doubt("real-path", path);
    const origin = old && first !== undefined ? recorder.originOf(first) : undefined;
    const times = this.#timeOf(file, origin);
    return { kind: "file", blob: recorder.overlay.scratch.newPath(), mode: file.mode, origin, ...times };
  }

  /** Moves the changed files to their blobs. An index goes last, and then describes the files on the overlay. */
  async #takeOut(changes: Change[], gone: ReadonlySet<string>): Promise<Change[]> {
    const { clone, recorder, start } = this.#given;
    const pause = timeSlicer();
    const files = new Map(
      changes.flatMap(({ path, entry }) => (entry.kind === "file" ? [[path, entry.blob]] : [])),
    );
    const inClone = (path: string) =>
      files.has(path) || (start.copies.has(path) && !gone.has(path)) ? clone.mirror.cloned(path) : undefined;
    const indexes = [...files].flatMap(([path, blob]) => {
      const workTree = workTreeOfIndex(path, recorder.overlay);
      return workTree ? { blob, workTree } : [];
    });
    // A rename sets a file's ctime, by which the index knows it.
    const moved = new Map(
      [...files.keys()].map((path) => [path, indexes.length > 0 ? statsAt(inClone(path)) : undefined]),
    );
    for (const [path, blob] of files) {
      renameSync(clone.mirror.cloned(path), blob);
      await pause();
    }
    for (const { blob, workTree } of indexes) {
      const from = (path: string) => moved.get(path) ?? statsAt(inClone(path));
      const to = (path: string) => statsAt(files.get(path) ?? Clone.sourceOf(recorder.overlay, path));
      await rewrite(blob, await carryIndex(blob, workTree, from, to));
    }
    return changes;
  }

  /** A file's ctime also moves when it is opened for writing, moved and moved back, or loses another name. */
  async #isUnchanged(path: string, before: Node, after: FileNode): Promise<boolean> {
    const copy = this.#given.start.copies.get(path);
    if (before.kind !== "file" || before.mode !== after.mode || before.stats.size !== after.stats.size)
      return false;
    if (!copy || !isSameTime(copy.mtimeNs, after.stats.mtimeNs) || after.stats.nlink > before.stats.nlink)
      return false;
    if (before.stats.uid !== after.stats.uid || before.stats.gid !== after.stats.gid)
      this.#refuse("other-user", path);
    return (await digestOfFile(before.source)) === (await digestOfFile(after.source));
  }

  /** The copy of another user's folder, such as one that Docker made, is ours and takes any change. */
  #requireWritable(folder: string): void {
    const stats = statsAt(this.#given.start.copies.has(folder) ? folder : undefined);
    const isForeign = stats?.isDirectory() && Number(stats.uid) !== process.getuid?.();
    if (isForeign && !mayAccess(folder, constants.W_OK)) this.#refuse("other-user", folder);
  }

  #requireRoom(touched: readonly (readonly [string, Seen])[]): void {
    const { layerFiles, layerBytes } = this.#given.limits;
    if (touched.length > layerFiles) throw refusal("too-many-files");
    if (touched.reduce((sum, [, { size }]) => sum + size, 0) > layerBytes) throw refusal("writes-too-much");
  }

  /** For a change that can be shown, but not applied as it was made. */
  #doubt(reason: Cause, path: string): void {
    this.#given.doubt(refusal(reason, path, this.#given.project.root));
  }

  #refuse(reason: Cause, path: string): never {
    throw refusal(reason, path, this.#given.project.root);
  }
}
