import { dirname, join, parse, sep } from "node:path";
import type { Change, Entry, FolderTime, Origin } from "../base/files/change.ts";
import { isInside } from "../base/files/inside.ts";
import type { FileNode, Node } from "../base/files/node.ts";
import { SMALL_FILE_BYTES } from "../base/files/slices.ts";
import { mtimeOf } from "../base/files/times.ts";
import {
  digestOfFile,
  type FileTerms,
  type FolderTerms,
  type Listing,
  type Observation,
  stampOf,
} from "./observation.ts";
import type { Overlay } from "./overlay.ts";
import { Sightings } from "./sightings.ts";

export interface Effects {
  observations: Observation[];
  changes: Change[];
  /** Set after the changes. A step can date a folder and change no file, as `touch folder` does. */
  folderTimes?: FolderTime[];
}

const MAX_SYMLINKS = 40;
const GIT_FOLDER = /\/\.git(\/|$)/;
/** The coarsest common file clock (FAT) ticks every two seconds. */
const CLOCK_TICK_MS = 2000;
/** A clock that shows finer digits than FAT's finest, which is 10 ms, goes by the kernel's much shorter tick. */
const FINE_CLOCK = { belowNs: 10_000_000n, tickMs: 100 };

/** Whether this is the real file, and old enough that any later write will change its stamp. */
export function hasRested(path: string, { source, stats }: FileNode): boolean {
  // A digest also outlasts a rewrite of the same bytes, so it is spared only where it is dear.
  const isFine = stats.size > SMALL_FILE_BYTES && stats.ctimeNs % FINE_CLOCK.belowNs !== 0n;
  return source === path && Date.now() - Number(stats.ctimeMs) > (isFine ? FINE_CLOCK.tickMs : CLOCK_TICK_MS);
}

/**
 * Collects what one tool step observes and changes. The first observation of a path is kept, since that is
 * what the real tree must show before the step. Changes reach the overlay at once.
 */
export class Recorder {
  readonly overlay: Overlay;
  readonly #seen = new Map<string, Observation>();
  readonly #listed = new Map<string, Observation>();
  readonly #changes = new Map<string, Entry>();
  readonly #folderTimes = new Map<string, FolderTime>();
  readonly #sightings = new Sightings();

  constructor(overlay: Overlay) {
    this.overlay = overlay;
  }

  /** Walks an absolute path as the kernel would, observing each component. A missing tail is kept as written. */
  resolve(path: string, { follow = true }: { follow?: boolean } = {}): { path: string; node: Node } {
    let current = parse(path).root;
    let node = this.look(current);
    const rest = path.slice(current.length).split(sep).reverse();
    for (let links = 0; rest.length > 0; ) {
      if (node.kind !== "dir") return { path: join(current, ...rest.reverse()), node: { kind: "absent" } };
      const next = join(current, rest.pop() ?? "");
      const found = this.look(next);
      if (found.kind === "symlink" && (follow || rest.length > 0)) {
        if (++links > MAX_SYMLINKS) throw new Error(`too many symlinks in ${path}`);
        const { root } = parse(found.target);
        rest.push(...found.target.slice(root.length).split(sep).reverse());
        current = root || current;
      } else {
        current = next;
        node = found;
      }
    }
    return { path: current, node };
  }

  /** Observes what kind of thing is at a resolved path, but not a file's content. */
  look(path: string): Node {
    const node = this.overlay.lookup(path);
    if (!this.#seen.has(path)) {
      if (isInside(this.overlay.root, path)) this.#sightings.note(path, node);
      this.#seen.set(
        path,
        node.kind === "file" ? { path, kind: "file", mode: node.mode } : { path, ...node },
      );
    }
    return node;
  }

  /**
   * Observes a file's content too. A stamp is enough for a real file that has been at rest for a clock tick.
   * A younger file, or the overlay's copy, needs a digest, which a caller that has the bytes may pass.
   */
  async lookInside(path: string, node: FileNode, digest?: string): Promise<void> {
    const before = this.#seen.get(path);
    if (this.#changes.has(path) || (before?.kind === "file" && (before.stamp ?? before.digest))) return;
    if (before && before.kind !== "file") return;
    const atRest = hasRested(path, node);
    this.#seen.set(path, {
      path,
      kind: "file",
      mode: before?.mode ?? node.mode,
      stamp: atRest ? stampOf(node.stats) : undefined,
      digest: digest ?? (atRest ? undefined : await digestOfFile(node.source)),
    });
  }

  /** Adds conditions to the observation that `lookInside` made of a file. */
  qualify(path: string, terms: FileTerms): void {
    const seen = this.#seen.get(path);
    if (seen?.kind === "file" && !this.#changes.has(path)) this.#seen.set(path, { ...seen, ...terms });
  }

  async list(folder: string): Promise<Listing> {
    const entries = await this.overlay.list(folder);
    if (!this.#listed.has(folder) && !this.#created(folder)) {
      this.#listed.set(folder, { path: folder, kind: "listing", entries: this.#beforeStep(folder, entries) });
    }
    return entries;
  }

  /** The caller must first have observed what the path held, content included. */
  change(path: string, entry: Entry): void {
    const before = this.look(path);
    this.#changes.set(path, entry);
    if (entry.kind === "file") this.overlay.scratch.keep(entry.blob);
    this.overlay.commit([{ path, entry }]);
    if (entry.kind !== "dir") this.#folderTimes.delete(path);
    if (keepsName(path, before, entry)) return;
    const isWritten = entry.kind === "file" && !entry.keepMtime && !entry.origin;
    const mtimeNs = isWritten ? mtimeOf(entry.blob) : BigInt(Date.now()) * 1_000_000n;
    for (const folder of entry.kind === "dir" ? [dirname(path), path] : [dirname(path)]) {
      const isLater = mtimeNs > (this.#folderTimes.get(folder)?.mtimeNs ?? 0n);
      if (isLater && this.followsTimeOf(folder)) this.dateFolder({ path: folder, mtimeNs, isNow: true });
    }
  }

  /**
   * Whether a folder's time is recorded when its names change. git's folders and shared ones such as /tmp are
   * left to the apply's own renames: to a command that is running, a time set there would look like a move.
   */
  followsTimeOf(folder: string): boolean {
    if (GIT_FOLDER.test(folder)) return false;
    return isInside(this.overlay.root, folder) || this.overlay.entries.has(folder);
  }

  /** Call after the changes in that folder, each of which dates it to the present. */
  dateFolder(time: FolderTime): void {
    this.#folderTimes.set(time.path, time);
    this.overlay.commit([], [time]);
  }

  /** Observes the time of a folder that `look` has seen. */
  lookAtTime(folder: string, terms: FolderTerms): void {
    const seen = this.#seen.get(folder);
    if (seen?.kind === "dir") this.#seen.set(folder, { ...terms, ...seen });
  }

  /** The `origin` to record when the file now at `path` is written in place, moved or linked. */
  originOf(path: string): Origin | undefined {
    const entry = this.overlay.entries.get(path);
    if (!entry) return { path, real: path };
    if (entry.kind !== "file") return undefined;
    return this.#changes.has(path) ? entry.origin : { path, real: entry.origin?.real };
  }

  /** The `timeOf` to record for a file that takes its mtime from `path`, whose own is set only on apply. */
  timeOf(path: string): string | undefined {
    const own = this.#changes.get(path);
    return own?.kind === "file" ? own.timeOf : path;
  }

  effects(): Effects {
    return {
      observations: [...this.#seen.values(), ...this.#listed.values()],
      changes: [...this.#changes].map(([path, entry]) => ({ path, entry })),
      folderTimes: [...this.#folderTimes.values()],
    };
  }

  /** A path of the project that something outside has touched since the step looked at it. */
  firstTouched(): Promise<string | undefined> {
    return this.#sightings.firstTouched(this.effects().observations);
  }

  #created(folder: string): boolean {
    return this.#changes.has(folder) && this.#seen.get(folder)?.kind !== "dir";
  }

  #beforeStep(folder: string, entries: Listing): Listing {
    const before = new Map(entries);
    for (const path of this.#changes.keys()) {
      const kind = this.#seen.get(path)?.kind;
      if (dirname(path) !== folder || kind === undefined || kind === "listing") continue;
      if (kind === "absent") before.delete(parse(path).base);
      else before.set(parse(path).base, kind);
    }
    return before;
  }
}

/** Whether a change leaves the names in its folder as they are, as a write in place or a chmod does. */
function keepsName(path: string, before: Node, entry: Entry): boolean {
  if (entry.kind === "file") return entry.origin?.path === path;
  return entry.kind === before.kind && entry.kind !== "symlink";
}
