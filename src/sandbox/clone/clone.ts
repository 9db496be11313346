import {
  chmodSync,
  constants,
  lstatSync,
  mkdirSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { copyFile, statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Dated, isSameTime, mtimeOf, setExactMtimes, setMtime } from "../../base/files/times.ts";
import { outputOf } from "../../base/process.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refusal } from "../causes.ts";
import type { Limits } from "../limits.ts";
import { copyAll } from "./copy.ts";
import { carryIndex, statsAt, workTreeOfIndex } from "./indexes.ts";
import { ancestorsOf, type Mirror } from "./mirror.ts";
import { Relocation } from "./relocate.ts";
import { isShut, type Scan, type Seen, scanClone, scanOverlay, seenAt, targetOf } from "./scan.ts";

/** The clone as a command finds it. */
export interface Start {
  /** What the clone was made from, and what it holds. */
  sources: Scan;
  copies: Scan;
  /** The paths that the clone holds only a stand-in for: denied and unreadable files, sockets and FIFOs. */
  closed: string[];
}

export interface Keeping {
  overlay: Overlay;
  isDenied(path: string): boolean;
  limits: Limits;
  signal: AbortSignal;
}

/** How a path was cloned. `copy` is the copy's stamp, which is unknown until the copy is whole. */
interface Made {
  source: string;
  copy?: string;
  isRelocated?: boolean;
}

const MOST_PATHS = 200_000;
/** On macOS a copy shares its bytes with the original. */
const MOST_BYTES = process.platform === "darwin" ? Infinity : 2 * 1024 ** 3;

/** A copy of the project with the overlay laid over it. It is kept, and only what differs is copied again. */
export class Clone {
  readonly mirror: Mirror;
  readonly relocation: Relocation;
  readonly #made = new Map<string, Made>();
  /** How many paths it was last meant to hold. */
  size = 0;

  constructor(mirror: Mirror) {
    this.mirror = mirror;
    this.relocation = new Relocation(mirror);
  }

  scan(signal: AbortSignal): Promise<Scan> {
    return scanClone(this.mirror.prefix, this.mirror.trees, signal);
  }

  async bringInStep(keeping: Keeping): Promise<Start> {
    const { overlay, signal } = keeping;
    const sources = await scanOverlay(overlay, this.mirror.trees, signal, MOST_PATHS);
    const closed = await this.#survey(sources, keeping);
    await this.mirror.prepare();
    const wanted = (path: string): string => `${closed.has(path)} ${sources.get(path)?.stamp}`;
    const copies = await this.#removeStale(sources, wanted, keeping);
    const missing = [...sources].filter(([path]) => !copies.has(path));
    const { bavail, bsize } = await statfs(this.mirror.prefix);
    const needed = MOST_BYTES < Infinity ? missing.reduce((sum, [, { size }]) => sum + size, 0) : 0;
    if (bavail * bsize < needed + keeping.limits.spareBytes) throw refusal("disk-full");
    for (const [path] of missing) this.#made.set(path, { source: wanted(path) });
    await this.#copy(missing, closed, keeping);
    await this.#finish(sources, copies, keeping);
    return { sources, copies, closed: [...closed] };
  }

  /** Where the overlay's bytes for a path lie. */
  static sourceOf(overlay: Overlay, path: string): string | undefined {
    const entry = overlay.entries.get(path);
    return entry ? (entry.kind === "file" ? entry.blob : undefined) : path;
  }

  /** Refuses a project that is too large, and finds the paths whose content must stay out of the clone. */
  async #survey(sources: Scan, { overlay, isDenied }: Keeping): Promise<Set<string>> {
    const closed = new Set<string>();
    const pause = timeSlicer();
    let bytes = 0;
    for (const [path, seen] of sources) {
      const { kind, size } = seen;
      bytes += size;
      if (kind === "special" || (kind === "file" && isDenied(path)) || isShut(overlay, path, seen))
        closed.add(path);
      await pause();
    }
    if (sources.size > MOST_PATHS || bytes > MOST_BYTES) throw refusal("too-large");
    this.size = sources.size;
    return closed;
  }

  async #removeStale(sources: Scan, wanted: (path: string) => string, keeping: Keeping): Promise<Scan> {
    const copies = await this.scan(keeping.signal);
    for (const [path, copy] of copies) {
      const source = sources.get(path);
      const made = this.#made.get(path);
      if (source?.kind === "dir" && copy.kind === "dir" && made) continue;
      // `cp` sets a file's time last, so a copy that was cut short does not have it.
      const isWhole = made?.copy
        ? made.copy === copy.stamp
        : copy.size === source?.size && copy.mtimeNs === source.mtimeNs && copy.mode === source.mode;
      const isCurrent = made?.source === wanted(path) && source?.kind === copy.kind;
      if (isWhole && isCurrent && !workTreeOfIndex(path, keeping.overlay)) continue;
      if (source?.kind === "dir" && copy.kind === "dir") this.#made.set(path, { source: wanted(path) });
      else copies.delete(path);
      if (!copies.has(path) && (copies.has(dirname(path)) || this.mirror.trees.includes(path)))
        await removeTree(this.mirror.cloned(path));
    }
    for (const path of this.#made.keys()) if (!copies.has(path)) this.#made.delete(path);
    return copies;
  }

  /** Makes what is unlike the real tree by hand, and has the rest copied in whole folders. */
  async #copy(missing: [string, Seen][], closed: Set<string>, { overlay, signal }: Keeping): Promise<void> {
    const unlike = new Set(
      [...overlay.entries.keys(), ...closed].flatMap((path) => [path, ...ancestorsOf(path)]),
    );
    const covered = new Set<string>();
    const pause = timeSlicer();
    const wholes: string[] = [];
    const dated: Dated[] = [];
    for (const [path, { kind, mode, size, mtimeNs }] of missing) {
      const copy = this.mirror.cloned(path);
      const entry = overlay.entries.get(path);
      if (!unlike.has(path)) {
        if (!covered.has(dirname(path))) wholes.push(path);
        covered.add(path);
      } else if (kind === "dir") mkdirSync(copy);
      else if (kind === "symlink") symlinkSync(targetOf(overlay, path), copy);
      // Git passes over a FIFO as it does a socket, and Node can make neither.
      else if (kind === "special") await outputOf(["mkfifo", copy], { signal });
      else {
        if (entry?.kind === "file" && !closed.has(path))
          await copyFile(entry.blob, copy, constants.COPYFILE_FICLONE);
        else {
          writeFileSync(copy, "");
          truncateSync(copy, size);
        }
        chmodSync(copy, mode);
        if (entry?.kind === "file" && entry.keepMtime) dated.push({ path: copy, mtimeNs });
        else setMtime(copy, mtimeNs);
      }
      await pause();
    }
    await setExactMtimes(dated);
    await copyAll(wholes, this.mirror, signal);
  }

  /** Points what is new at the clone, and gives folders their modes and times. Notes what each copy is like. */
  async #finish(sources: Scan, copies: Scan, { overlay, signal }: Keeping): Promise<void> {
    const pause = timeSlicer();
    const indexes: [path: string, workTree: string][] = [];
    const note = (path: string, made: Made): void => {
      const copy = seenAt(this.mirror.cloned(path));
      if (!copy) throw refusal("changed-while-running", path, overlay.root);
      copies.set(path, copy);
      made.copy = copy.stamp;
    };
    for (const [path, { kind }] of sources) {
      const made = this.#made.get(path);
      if (!made || made.copy || kind === "dir") continue;
      made.isRelocated ||= kind === "file" && this.#relocate(path);
      const workTree = kind === "file" && workTreeOfIndex(path, overlay);
      if (workTree) indexes.push([path, workTree]);
      else note(path, made);
      await pause()?.then(() => signal.throwIfAborted());
    }
    for (const [path, workTree] of indexes) {
      const inClone = (file: string) => {
        // Git would call the file modified.
        if (this.#made.get(file)?.isRelocated) throw refusal("real-path", file, overlay.root);
        return statsAt(this.mirror.cloned(file));
      };
      const copy = this.mirror.cloned(path);
      const source = (file: string) => statsAt(sources.has(file) ? Clone.sourceOf(overlay, file) : undefined);
      rewrite(copy, await carryIndex(copy, workTree, source, inClone));
      note(path, this.#made.get(path) ?? { source: "" });
    }
    for (const [path, source] of sources) {
      if (source.kind !== "dir") continue;
      const folder = this.mirror.cloned(path);
      const copy = seenAt(folder);
      if (copy?.mode !== source.mode) chmodSync(folder, source.mode);
      // A folder of the overlay's has no time of its own.
      const mtimeNs = overlay.folderTimes.get(path)?.mtimeNs || source.mtimeNs || mtimeOf(folder);
      if (copy && !isSameTime(copy.mtimeNs, mtimeNs)) setMtime(folder, mtimeNs);
      if (copy) copies.set(path, { ...copy, mode: source.mode, mtimeNs });
      await pause();
    }
  }

  #relocate(path: string): boolean {
    const copy = this.mirror.cloned(path);
    const content = this.relocation.fileInward(path, copy);
    if (content) rewrite(copy, content);
    return content !== undefined;
  }
}

/** Gives a file other content, and keeps its mode and time. */
export function rewrite(file: string, content: Buffer): void {
  const { mode } = lstatSync(file);
  const mtimeNs = mtimeOf(file);
  rmSync(file);
  writeFileSync(file, content);
  chmodSync(file, mode & 0o7777);
  setMtime(file, mtimeNs);
}
