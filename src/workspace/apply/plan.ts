import { lstatSync, readdirSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { Change, Entry, FileEntry } from "../../base/files/change.ts";
import { isInside } from "../../base/files/inside.ts";
import { type FileNode, identityOf, type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { folded, isRespelled } from "../../base/files/spelling.ts";
import { type Dated, isSameTime, mtimeOf } from "../../base/files/times.ts";
import { Conflict, Stamps } from "./conflict.ts";
import { type GitRole, gitRoles } from "./git-files.ts";
import { MAX_PATCH_BYTES, type Patch, planPatch } from "./patch.ts";

/** One name that is made, replaced or removed. A new or removed folder moves whole, with its content. */
export interface Move {
  path: string;
  before: Node;
  entry: Entry;
  /** What goes into a new folder, outermost first. */
  content: Change[];
  /** The mtimes of what is new in it, under their final paths. */
  times: Dating[];
  built: Built | undefined;
  /** The path and all that is under it now. */
  displaced: string[];
  git: GitRole | undefined;
}

/** What a move puts in place, if that was built ahead, outside the project. Times that stay are set already. */
export interface Built extends Pick<Move, "content" | "times"> {
  at: string;
  fingerprint: string | undefined;
}

export interface ModeChange {
  path: string;
  from: number;
  to: number;
}

/** The mtime that a file will get. With `isNow` that is the present, and `mtimeNs` only sets the order. */
export type Dating = Dated & { isNow: boolean };

export interface Plan {
  /** Made first. A file that is also moved is patched under its old name. */
  patches: Patch[];
  moves: Move[];
  patchedTimes: Dating[];
  /** Changes to the modes of existing folders, innermost first. */
  modes: ModeChange[];
  locks: string[];
  stamps: Stamps;
}

/**
 * Turns changes into patches and ordered moves, looking only at the changed paths. `changes` leaves out the
 * content of the folders in `built`.
 */
export async function planChanges(
  changes: readonly Change[],
  built?: ReadonlyMap<string, Built>,
): Promise<Plan> {
  const entries = new Map(changes.map(({ path, entry }) => [path, entry]));
  checkSpellings(entries.keys());
  const roleOf = gitRoles();
  const pause = timeSlicer();
  const plan: Plan = {
    patches: [],
    moves: [],
    patchedTimes: [],
    modes: [],
    locks: [],
    stamps: new Stamps(),
  };
  const carriedBy = new Map<string, Move>();
  const checked = new Set<string>();
  const checkFolderOf = (path: string): void => {
    const folder = dirname(path);
    if (!checked.has(folder)) checkFolder(folder);
    checked.add(folder);
  };
  const kept = new Map<string, FileEntry>();
  for (const path of [...entries.keys()].sort()) {
    await pause();
    if (!isAbsolute(path) || resolve(path) !== path) throw new Error(`${path} is not a resolved path`);
    let entry = entries.get(path) ?? { kind: "absent" };
    const carrier = carriedBy.get(dirname(path));
    const git = carrier ? undefined : roleOf(path, entry.kind === "absent");
    // Git's logs are replaced, not patched: patches come first, and would name objects not yet there.
    if (entry.kind === "file" && git?.lock) entry = { ...entry, origin: undefined };
    const origin = entry.kind === "file" ? entry.origin?.path : undefined;
    if (entry.kind === "file" && origin) kept.set(origin, entry);
    const ahead = built?.get(path);
    const times = ahead?.times ?? (entry.kind === "file" && !origin ? [datingOf(path, entry)] : []);
    if (ahead && carrier) throw new Conflict(carrier.path);
    if (carrier) {
      carriedBy.set(path, carrier);
      carrier.times.push(...times);
      if (entry.kind !== "absent") carrier.content.push({ path, entry });
      continue;
    }
    const before = realNode(path);
    if (origin === path) continue;
    if (origin && identityOf(before) === identityOf(fileAt(origin))) {
      // On the overlay the two looked like different files, and live `mv` would have refused.
      if (entries.get(origin)?.kind === "absent")
        throw new Conflict(path, "hard-links", "has other hard links");
      // The name was linked again to the file that it had, as rustc does with its outputs.
      continue;
    }
    if (before.kind === "absent" && entry.kind === "absent") continue;
    if (before.kind === "dir" && entry.kind === "dir") {
      if (ahead) throw new Conflict(path);
      if (before.mode === entry.mode) continue;
      checkFolderOf(path);
      // Modes are set last, when the step can no longer be undone.
      checkOwner(path);
      plan.modes.unshift({ path, from: before.mode, to: entry.mode });
      continue;
    }
    checkFolderOf(path);
    if (git?.lock && before.kind === "file") checkSoleName(before);
    const move: Move = {
      path,
      before,
      entry,
      content: ahead?.content ?? [],
      times,
      built: ahead,
      displaced: [],
      git,
    };
    for (const displaced of before.kind === "dir" ? tree(path) : [path]) {
      if (!entries.has(displaced)) throw new Conflict(displaced, "changed", "is new");
      plan.stamps.note(displaced);
      move.displaced.push(displaced);
      await pause();
    }
    plan.moves.push(move);
    carriedBy.set(path, move);
  }
  for (const path of kept.keys()) checkFolderOf(path);
  await planPatches(plan, kept);
  plan.moves.sort((a, b) => (a.git?.rank ?? 0) - (b.git?.rank ?? 0));
  return { ...plan, locks: locksFor(plan.moves) };
}

/** `kept` holds the files that keep their inode, each under its path before the step. */
async function planPatches(plan: Plan, kept: ReadonlyMap<string, FileEntry>): Promise<void> {
  const pause = timeSlicer();
  let room = 2 * MAX_PATCH_BYTES;
  for (const [path, entry] of kept) {
    await pause();
    plan.stamps.note(path);
    const before = fileAt(path);
    const patch = await planPatch(before, entry);
    const dating = datingOf(path, entry);
    const keepsTime = !dating.isNow && isSameTime(dating.mtimeNs, before.stats.mtimeNs);
    if (keepsTime && !patch.bytes && before.mode === entry.mode) continue;
    checkSoleName(before);
    checkOwner(path);
    room -= (patch.bytes?.from.length ?? 0) + (patch.bytes?.to.length ?? 0);
    if (room < 0) throw new Conflict(path, "not-in-place", "is too large to write in place");
    plan.patches.push(patch);
    if (patch.bytes || !keepsTime) plan.patchedTimes.push(dating);
  }
}

function datingOf(path: string, { blob, keepMtime, timeOf }: FileEntry): Dating {
  if (timeOf) return { path, mtimeNs: fileAt(timeOf).stats.mtimeNs, isNow: false };
  return { path, mtimeNs: mtimeOf(blob), isNow: !keepMtime };
}

function fileAt(path: string): FileNode {
  const node = realNode(path);
  if (node.kind !== "file") throw new Conflict(path);
  return node;
}

/** Where case is ignored, `mv a A` would put the new name over the old one, and then remove both. */
function checkSpellings(paths: Iterable<string>): void {
  for (const twins of Map.groupBy(paths, folded).values()) {
    const respelled = twins.length > 1 && twins.find(isRespelled);
    if (respelled) throw new Conflict(respelled, "spelling", "is stored under another spelling");
  }
}

function checkFolder(folder: string): void {
  if (realNode(folder).kind !== "dir" || realpathSync.native(folder) !== folder) throw new Conflict(folder);
}

/** A write to a hard-linked file changes its other names too, which the overlay did not show. */
function checkSoleName({ source, stats }: FileNode): void {
  if (stats.nlink > 1n) throw new Conflict(source, "hard-links", "has other hard links");
}

/** Only the owner may set a mode or a time. */
function checkOwner(path: string): void {
  const me = process.getuid?.() ?? 0;
  if (me !== 0 && lstatSync(path).uid !== me) throw new Conflict(path, "owner", "belongs to someone else");
}

function* tree(path: string): Generator<string> {
  yield path;
  if (realNode(path).kind !== "dir") return;
  for (const name of readdirSync(path)) yield* tree(join(path, name));
}

function locksFor(moves: readonly Move[]): string[] {
  const locks = new Set(moves.flatMap(({ git }) => git?.lock ?? []));
  // A folder that is missing has no ref to guard, and one that moves would carry our lock away.
  const moving = moves.filter(({ before }) => before.kind === "dir");
  return [...locks].filter(
    (lock) => realNode(dirname(lock)).kind === "dir" && !moving.some(({ path }) => isInside(path, lock)),
  );
}
