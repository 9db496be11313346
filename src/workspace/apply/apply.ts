import { constants, copyFileSync, linkSync, lstatSync, realpathSync, renameSync, symlinkSync } from "node:fs";
import { rename } from "node:fs/promises";
import { shortPath } from "../../base/files/inside.ts";
import { SMALL_FILE_BYTES, timeSlicer } from "../../base/files/slices.ts";
import { dateNow, setExactMtimes } from "../../base/files/times.ts";
import { firstBroken, type Observation } from "../../overlay/observation.ts";
import type { Effects } from "../../overlay/recorder.ts";
import { Conflict } from "./conflict.ts";
import { plannedFingerprint } from "./fingerprint.ts";
import { refreshInnerIndexes } from "./git-index.ts";
import { Journal, type JournalMove } from "./journal.ts";
import { makePatch } from "./patch.ts";
import { type Built, type Move, type Plan, planChanges } from "./plan.ts";
import { withProjectLock } from "./project-lock.ts";
import { settle } from "./settle.ts";
import { stage } from "./stage.ts";

export type ApplyResult =
  | { kind: "applied" }
  | { kind: "conflict"; path: string; reason: string }
  | { kind: "failed"; reason: string };

/** Checks a step's observations against the real tree, then makes all of its changes or none. Never throws. */
export async function applyEffects(
  effects: Effects,
  options: { root: string; built?: ReadonlyMap<string, Built> },
): Promise<ApplyResult> {
  let { root } = options;
  try {
    if (effects.changes.length === 0) await validate(effects.observations);
    else {
      root = realpathSync.native(root);
      await withProjectLock(root, () => validateAndApply(effects, root, options.built));
      await refreshInnerIndexes(effects.changes, root).catch(() => {});
    }
    return { kind: "applied" };
  } catch (error) {
    if (error instanceof Conflict) {
      const name = error.path === root ? "the project folder" : shortPath(root, error.path);
      return { kind: "conflict", path: error.path, reason: `${name} ${error.message}` };
    }
    // A system error's message names its paths after the comma. They are cut, as they may be the overlay's.
    const { code, message } = error as NodeJS.ErrnoException;
    return {
      kind: "failed",
      reason: `could not apply the changes: ${code ? message.split(",")[0] : message}`,
    };
  }
}

async function validate(observations: readonly Observation[]): Promise<void> {
  const broken = await firstBroken(observations);
  if (broken) throw new Conflict(broken.path);
}

async function validateAndApply(
  { observations, changes }: Effects,
  root: string,
  built?: ReadonlyMap<string, Built>,
): Promise<void> {
  // Planning stamps the changed paths. It comes first so that an edit during the validation is noticed too.
  const plan = await planChanges(changes, built);
  await validate(observations);
  const { patches, modes, locks } = plan;
  const parts = patches.length + plan.moves.length + modes.length;
  if (parts === 0) return;
  // One rename is all or nothing by itself, so it needs no way back.
  const isAtomic = parts === 1 && plan.moves.some(isOneRename);
  const moves: JournalMove[] = [];
  const pause = timeSlicer();
  for (const move of plan.moves) {
    moves.push(await journalMove(move, isAtomic));
    await pause();
  }
  const journal = Journal.begin({ root, patches, moves, modes, locks });
  const [outcome] = await Promise.allSettled([carryOut(plan, journal, isAtomic)]);
  const finish = (): Promise<unknown> => settle(journal, "all");
  // If the disk keeps failing, the journal stays for the next start.
  await Promise.allSettled([finish().catch(finish)]);
  if (outcome.status === "rejected" && journal.phase !== "applied") throw outcome.reason;
}

async function journalMove(move: Move, isAtomic: boolean): Promise<JournalMove> {
  const places = move.entry.kind !== "absent";
  return {
    path: move.path,
    displaces: move.before.kind !== "absent",
    places,
    overwrites: overwrites(move),
    fingerprint:
      places && !isAtomic ? (move.built?.fingerprint ?? (await plannedFingerprint(move))) : undefined,
    isGitObject: move.git?.isObject ?? false,
  };
}

function overwrites({ before, entry }: Move): boolean {
  return before.kind === "file" && entry.kind === "file";
}

function isOneRename(move: Move): boolean {
  return overwrites(move) || move.before.kind === "absent" || move.entry.kind === "absent";
}

async function carryOut(plan: Plan, journal: Journal, isAtomic: boolean): Promise<void> {
  const { patches, moves, stamps } = plan;
  const pause = timeSlicer();
  for (const lock of plan.locks) takeGitLock(lock, journal);
  await stage(plan, journal);
  journal.enter("moving");
  // The usual edit, of one file, goes unflushed: a power cut would tear a live write in the same way.
  if (!isAtomic && patches.length + moves.length + plan.modes.length > 1) await journal.flush();
  for (const patch of patches) {
    stamps.check(patch.path);
    makePatch(patch);
    await pause();
  }
  const times = [
    ...plan.patchedTimes,
    ...moves.flatMap((move, index) => {
      const top = journal.temporary(index, "new");
      return move.times.map(({ path, mtimeNs, isNow }) => ({
        path: top + path.slice(move.path.length),
        mtimeNs,
        isNow,
      }));
    }),
  ];
  await setExactMtimes(times.filter(({ isNow }) => !isNow));
  await dateNow(times.filter(({ isNow }) => isNow));
  for (const { path } of patches) stamps.adopt(path);
  for (const [index, move] of moves.entries()) {
    for (const path of move.displaced.toReversed()) {
      await pause();
      stamps.check(path);
    }
    const old = journal.temporary(index, "old");
    if (overwrites(move)) {
      if (!isAtomic) keepCopy(move.path, old);
    } else if (move.before.kind !== "absent") renameSync(move.path, old);
    const fresh = journal.temporary(index, "new");
    // ext4 writes a file out when it replaces another, which for a large file would hold the event loop.
    if (overwrites(move) && lstatSync(fresh).size > SMALL_FILE_BYTES) await rename(fresh, move.path);
    else if (move.entry.kind !== "absent") renameSync(fresh, move.path);
    if (move.before.kind === "file") stamps.adopt(old);
    if (move.entry.kind === "file" && move.entry.origin) stamps.adopt(move.path);
  }
  if (moves.length === 0) journal.enter("applied");
}

/** A symlink gets its target atomically, so even after a kill our lock can be told from git's own. */
function takeGitLock(lock: string, journal: Journal): void {
  try {
    symlinkSync(journal.lockTarget, lock);
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === "EEXIST" ? new Conflict(lock, "is held by git") : error;
  }
}

function keepCopy(path: string, copy: string): void {
  try {
    linkSync(path, copy);
  } catch {
    // FAT and some network file systems have no hard links.
    copyFileSync(path, copy, constants.COPYFILE_EXCL);
  }
}
