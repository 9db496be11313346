import { randomBytes } from "node:crypto";
import { constants, copyFileSync, linkSync, lstatSync, realpathSync, renameSync, symlinkSync } from "node:fs";
import { rename } from "node:fs/promises";
import type { Change } from "../../base/files/change.ts";
import { shortPath } from "../../base/files/inside.ts";
import { SMALL_FILE_BYTES, timeSlicer } from "../../base/files/slices.ts";
import { setExactMtimes } from "../../base/files/times.ts";
import { firstBroken, type Observation } from "../../overlay/observation.ts";
import type { Effects } from "../../overlay/recorder.ts";
import { Conflict, type ConflictCause } from "./conflict.ts";
import { Digests } from "./digests.ts";
import { plannedFingerprint } from "./fingerprint.ts";
import { FolderDates } from "./folder-dates.ts";
import { refreshInnerIndexes } from "./git-index.ts";
import { Journal, type JournalMove } from "./journal.ts";
import { makePatch } from "./patch.ts";
import { type Built, type Move, type Plan, planChanges } from "./plan.ts";
import { withProjectLock } from "./project-lock.ts";
import { settle } from "./settle.ts";
import { stage } from "./stage.ts";
import { planStaging } from "./staging.ts";

export type ApplyResult =
  | { kind: "applied" }
  | { kind: "conflict"; cause: ConflictCause; path: string; reason: string }
  | { kind: "failed"; reason: string };

/** Keeps what steps replace, so that they can be undone. */
export interface Keeper {
  /** Writes nothing yet. `renamable` holds the moves whose displaced part can be renamed into the state folder. */
  plan(step: {
    plan: Plan;
    changes: readonly Change[];
    renamable: ReadonlySet<Move>;
    digests: Digests;
  }): Promise<Keeping>;
}

export interface Keeping {
  folder: string;
  /** Where the displaced part of a move goes, once the step is applied. */
  keepAs: ReadonlyMap<Move, string>;
  /** Makes the folder and copies all else into it, before the project is touched. */
  save(): Promise<void>;
}

export interface ApplyOptions {
  root: string;
  built?: ReadonlyMap<string, Built>;
  digests?: Digests;
  keeper?: Keeper;
}

/** Checks a step's observations against the real tree, then makes all of its changes or none. Never throws. */
export async function applyEffects(effects: Effects, options: ApplyOptions): Promise<ApplyResult> {
  let { root } = options;
  try {
    const dates = new FolderDates(effects.folderTimes);
    if (effects.changes.length === 0) await validate(effects.observations);
    else {
      root = realpathSync.native(root);
      await withProjectLock(root, () => validateAndApply(effects, dates, { ...options, root }));
      await refreshInnerIndexes(effects.changes, root).catch(() => {});
    }
    await dates.set();
    return { kind: "applied" };
  } catch (error) {
    if (error instanceof Conflict) {
      const { cause, path, message } = error;
      const name = path === root ? "the project folder" : shortPath(root, path);
      return { kind: "conflict", cause, path, reason: `${name} ${message}` };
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
  dates: FolderDates,
  { root, built, keeper, digests = new Digests() }: ApplyOptions,
): Promise<void> {
  // Planning stamps the changed paths. It comes first so that an edit during the validation is noticed too.
  const plan = await planChanges(changes, built);
  await validate(observations);
  const { patches, modes, locks } = plan;
  const parts = patches.length + plan.moves.length + modes.length;
  if (parts === 0) return;
  // One rename is all or nothing by itself, so it needs no way back.
  const isAtomic = parts === 1 && plan.moves.some(isOneRename);
  const id = randomBytes(6).toString("hex");
  const staging = await planStaging(plan.moves, root, id);
  const keeping = await keeper?.plan({ plan, changes, renamable: staging.inStateFolder, digests });
  const moves: JournalMove[] = [];
  const pause = timeSlicer();
  for (const move of plan.moves) {
    const places = move.entry.kind !== "absent";
    moves.push({
      path: move.path,
      displaces: move.before.kind !== "absent",
      places,
      overwrites: overwrites(move),
      fingerprint:
        places && !isAtomic
          ? (move.built?.fingerprint ?? (await plannedFingerprint(move, digests)))
          : undefined,
      isGitObject: move.git?.isObject ?? false,
      ...staging.places.get(move),
      keepAs: keeping?.keepAs.get(move),
    });
    await pause();
  }
  const journal = Journal.begin({ id, root, patches, moves, modes, locks, undoFolder: keeping?.folder });
  const work = async (): Promise<void> => {
    await keeping?.save();
    await carryOut(plan, journal, dates, isAtomic);
  };
  const [outcome] = await Promise.allSettled([work()]);
  const finish = (): Promise<unknown> => settle(journal, "all");
  // If the disk keeps failing, the journal stays for the next start.
  await Promise.allSettled([finish().catch(finish)]);
  if (outcome.status === "rejected" && journal.phase !== "applied") throw outcome.reason;
}

function overwrites({ before, entry }: Move): boolean {
  return before.kind === "file" && entry.kind === "file";
}

function isOneRename(move: Move): boolean {
  return overwrites(move) || move.before.kind === "absent" || move.entry.kind === "absent";
}

async function carryOut(plan: Plan, journal: Journal, dates: FolderDates, isAtomic: boolean): Promise<void> {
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
  await dates.dateFilesNow(times.filter(({ isNow }) => isNow));
  for (const { path } of patches) stamps.adopt(path);
  for (const [index, move] of moves.entries()) {
    for (const path of move.displaced.toReversed()) {
      await pause();
      stamps.check(path);
    }
    const old = journal.temporary(index, "old");
    if (overwrites(move)) {
      if (!isAtomic || journal.record.moves[index]?.keepAs) keepCopy(move.path, old);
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
    throw (error as NodeJS.ErrnoException).code === "EEXIST"
      ? new Conflict(lock, "git-lock", "is held by git")
      : error;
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
