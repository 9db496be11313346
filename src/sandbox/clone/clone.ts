import {
  chmodSync,
  constants,
  lstatSync,
  mkdirSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { copyFile, statfs, unlink, writeFile } from "node:fs/promises";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Dated, isSameTime, mtimeOf, setExactMtimes, setMtime } from "../../base/files/times.ts";
import { outputOf } from "../../base/process.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refusal } from "../causes.ts";
import type { Limits } from "../limits.ts";
import { copyAll, sharesBytes } from "./copy.ts";
import { type Copy, type Drift, driftOf, type Mark, markNow, notMetIn } from "./drift.ts";
import { carryIndex, statsAt, workTreeOfIndex } from "./indexes.ts";
import type { LeftOut } from "./left-out.ts";
import { ancestorsOf, type Mirror } from "./mirror.ts";
import { Relocation } from "./relocate.ts";
import { isShut, type Scan, type Seen, seenAt, seenThrough, targetOf, walk } from "./scan.ts";

/** The clone as a command finds it. */
export interface Start {
  /** What the clone holds. Each `uid` is that of the real path. */
  copies: Scan;
  /** The paths that the clone holds only a stand-in for: denied and unreadable files, sockets and FIFOs. */
  closed: string[];
}

export interface Keeping {
  overlay: Overlay;
  isDenied(path: string): boolean;
  /** Undefined where no trace would show that a command has missed something. */
  leftOut: LeftOut | undefined;
  limits: Limits;
  signal: AbortSignal;
}

const MOST_PATHS = 200_000;
/** Where a copy takes room of its own. */
const MOST_BYTES = 2 * 1024 ** 3;
/** What a folder with more names than this holds is copied by several processes. */
const WIDE = 200;

/**
 * A copy of the project with the overlay laid over it. It is kept, and only what differs is copied again. There is
 * one record for each path, which a walk updates in place: a new set for each command would bloat the host's heap.
 */
export class Clone {
  readonly mirror: Mirror;
  readonly relocation: Relocation;
  readonly #copies = new Map<string, Copy>();
  #round = 0;
  /** Unset while the clone is being changed. */
  #mark: Mark | undefined;

  constructor(mirror: Mirror) {
    this.mirror = mirror;
    this.relocation = new Relocation(mirror);
  }

  /** How many paths it is meant to hold. */
  get size(): number {
    return this.#copies.size;
  }

  drift(signal: AbortSignal): Promise<Drift> {
    return driftOf(this.mirror, this.#copies, { round: ++this.#round, mark: this.#mark, signal });
  }

  async bringInStep(keeping: Keeping): Promise<Start> {
    await this.mirror.prepare();
    await this.#removeDrift(keeping.signal);
    const { missing, closed, apart } = await this.#survey(keeping);
    await this.#copy(missing, [...closed, ...apart], keeping);
    await this.#finish(keeping);
    this.#mark = await markNow(this.mirror);
    return { copies: this.#copies, closed };
  }

  /** Where the overlay's bytes for a path lie. */
  static sourceOf(overlay: Overlay, path: string): string | undefined {
    const entry = overlay.entries.get(path);
    return entry ? (entry.kind === "file" ? entry.blob : undefined) : path;
  }

  async #remove(path: string): Promise<void> {
    this.#copies.delete(path);
    await removeTree(this.mirror.cloned(path));
  }

  /** Removes what the last command wrote, and what was being copied when it was stopped. */
  async #removeDrift(signal: AbortSignal): Promise<void> {
    const { removed, written } = await this.drift(signal);
    this.#mark = undefined;
    for (const path of removed) this.#copies.delete(path);
    const pause = timeSlicer();
    for (const [path, { kind }] of written) {
      if (kind !== "dir" || this.#copies.get(path)?.kind !== "dir") await this.#remove(path);
      await pause();
    }
  }

  /** Removes each copy that is out of date, and notes what is to be copied. Refuses a project that is too large. */
  async #survey({ overlay, isDenied, leftOut, limits, signal }: Keeping) {
    const round = ++this.#round;
    const missing: string[] = [];
    const closed: string[] = [];
    const apart: string[] = [];
    const isFree = sharesBytes(this.mirror);
    const total = { paths: 0, bytes: 0, missingBytes: 0 };
    const add = (path: string, seen: Seen, isClosed: boolean): void => {
      const { kind, mode, uid, stamp, identity, size, mtimeNs } = seen;
      // A spread would give each record a larger layout.
      const copy = {
        kind,
        mode,
        uid,
        stamp,
        identity,
        size,
        mtimeNs,
        source: stamp,
        isClosed,
        isWhole: false,
        isRelocated: false,
        round,
      };
      this.#copies.set(path, copy);
      missing.push(path);
      total.missingBytes += size;
    };
    const namesIn = async (folder: string): Promise<Iterable<string>> => {
      if (leftOut?.mayTake(folder) && (await leftOut.take(folder))) {
        apart.push(folder);
        return [];
      }
      const listing = await overlay.list(folder);
      if (listing.size > WIDE) apart.push(folder);
      return listing.keys();
    };
    await walk(this.mirror.trees, signal, (path) => {
      const seen = seenThrough(overlay, path);
      if (!seen) return undefined;
      const { kind, mode, uid, mtimeNs } = seen;
      total.bytes += seen.size;
      if (++total.paths > MOST_PATHS || (!isFree && total.bytes > MOST_BYTES)) throw refusal("too-large");
      const isClosed =
        kind === "special" || (kind === "file" && isDenied(path)) || isShut(overlay, path, seen);
      if (isClosed) closed.push(path);
      const goOn = () => (kind === "dir" && !isClosed ? namesIn(path) : undefined);
      const copy = this.#copies.get(path);
      if (!copy) add(path, seen, isClosed);
      else if (kind === "dir" && copy.kind === "dir") Object.assign(copy, { mode, uid, mtimeNs, round });
      else if (isCurrent(copy, seen, isClosed) && !workTreeOfIndex(path, overlay)) copy.round = round;
      else
        return this.#remove(path)
          .then(() => add(path, seen, isClosed))
          .then(goOn);
      return goOn();
    });
    const pause = timeSlicer();
    for (const path of notMetIn(round, this.#copies)) await this.#remove(path).then(pause);
    const { bavail, bsize } = await statfs(this.mirror.prefix);
    const needed = isFree ? 0 : total.missingBytes;
    if (bavail * bsize < needed + limits.spareBytes) throw refusal("disk-full");
    return { missing, closed, apart };
  }

  /** Makes the overlay's paths, those `apart` and the folders above them by hand. The rest is copied in whole folders. */
  async #copy(
    missing: readonly string[],
    apart: readonly string[],
    { overlay, signal }: Keeping,
  ): Promise<void> {
    const byHand = new Set(
      [...overlay.entries.keys(), ...apart].flatMap((path) => [path, ...ancestorsOf(path)]),
    );
    const pause = timeSlicer();
    const wholes: string[] = [];
    const dated: Dated[] = [];
    let covered = "\0";
    for (const path of missing) {
      // A walk is done with a folder before it leaves it.
      if (path.startsWith(covered)) continue;
      const { kind, mode, size, mtimeNs, isClosed } = this.#copies.get(path) as Copy;
      const copy = this.mirror.cloned(path);
      const entry = overlay.entries.get(path);
      if (!byHand.has(path)) {
        wholes.push(path);
        covered = `${path}/`;
      } else if (kind === "dir") mkdirSync(copy);
      else if (kind === "symlink") symlinkSync(targetOf(overlay, path), copy);
      // Git passes over a FIFO as it does a socket, and Node can make neither.
      else if (kind === "special") await outputOf(["mkfifo", copy], { signal });
      else {
        if (entry?.kind === "file" && !isClosed) await copyFile(entry.blob, copy, constants.COPYFILE_FICLONE);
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
  async #finish({ overlay, signal }: Keeping): Promise<void> {
    const pause = timeSlicer();
    const indexes: [path: string, workTree: string][] = [];
    const folders: string[] = [];
    const look = (path: string): [Copy, Seen] => {
      const copy = this.#copies.get(path);
      const seen = seenAt(this.mirror.cloned(path));
      if (!copy || seen?.kind !== copy.kind) throw refusal("changed-while-running", path, overlay.root);
      return [copy, seen];
    };
    const note = (path: string): void => {
      const [copy, { mode, stamp, identity, size, mtimeNs }] = look(path);
      Object.assign(copy, { mode, stamp, identity, size, mtimeNs, isWhole: true });
    };
    for (const [path, copy] of this.#copies) {
      if (copy.kind === "dir") folders.push(path);
      else if (!copy.isWhole) {
        const moved = copy.kind === "file" && this.relocation.fileInward(path, this.mirror.cloned(path));
        if (moved) {
          copy.isRelocated = true;
          await rewrite(this.mirror.cloned(path), moved);
        }
        const workTree = copy.kind === "file" && workTreeOfIndex(path, overlay);
        if (workTree) indexes.push([path, workTree]);
        else note(path);
      }
      const turn = pause();
      if (turn) await turn.then(() => signal.throwIfAborted());
    }
    for (const [path, workTree] of indexes) {
      const inClone = (file: string) => {
        // Git would call the file modified.
        if (this.#copies.get(file)?.isRelocated) throw refusal("real-path", file, overlay.root);
        return statsAt(this.mirror.cloned(file));
      };
      const copy = this.mirror.cloned(path);
      const source = (file: string) =>
        statsAt(this.#copies.has(file) ? Clone.sourceOf(overlay, file) : undefined);
      await rewrite(copy, await carryIndex(copy, workTree, source, inClone));
      note(path);
    }
    for (const path of folders) {
      const [copy, seen] = look(path);
      const folder = this.mirror.cloned(path);
      if (seen.mode !== copy.mode) chmodSync(folder, copy.mode);
      // A folder of the overlay's has no time of its own.
      const mtimeNs = overlay.folderTimes.get(path)?.mtimeNs || copy.mtimeNs || seen.mtimeNs;
      if (!isSameTime(seen.mtimeNs, mtimeNs)) setMtime(folder, mtimeNs);
      Object.assign(copy, { identity: seen.identity, mtimeNs, isWhole: true });
      await pause();
    }
  }
}

function isCurrent(copy: Copy, original: Seen, isClosed: boolean): boolean {
  return copy.kind === original.kind && copy.source === original.stamp && copy.isClosed === isClosed;
}

/** Gives a file other content, and keeps its mode and time. */
export async function rewrite(file: string, content: Buffer): Promise<void> {
  const { mode } = lstatSync(file);
  const mtimeNs = mtimeOf(file);
  await unlink(file);
  await writeFile(file, content);
  chmodSync(file, mode & 0o7777);
  setMtime(file, mtimeNs);
}
