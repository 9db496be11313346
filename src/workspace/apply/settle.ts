import { chmodSync, renameSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { isPresent, realNode } from "../../base/files/node.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { realFingerprint } from "./fingerprint.ts";
import type { Journal, JournalMove } from "./journal.ts";
import { stateOf, undoPatch } from "./patch.ts";

/**
 * What to take back of a step that was cut off.
 * - `all`: all but the paths that have been edited since.
 * - `all but git objects`: for when time has passed, since git may have relied on an object being there.
 * - `torn parts`: only a file that is half written or a name that is half replaced.
 */
export type Undoing = "all" | "all but git objects" | "torn parts";

/** Whether every move was made, and so every patch. A step without moves enters `applied` by itself. */
export function isComplete(journal: Journal): boolean {
  const { moves } = journal.record;
  return moves.length > 0 && moves.every((_, index) => journal.wasMade(index));
}

/**
 * Takes a journal from any phase to its end: the step is finished if every move was made, and undone
 * otherwise. It may be interrupted and run again.
 */
export async function settle(journal: Journal, undoing: Undoing): Promise<void> {
  const { patches, moves, modes, locks, undoFolder } = journal.record;
  const pause = timeSlicer();
  if (journal.phase === "moving" && isComplete(journal)) journal.enter("applied");
  if (journal.phase === "moving") {
    for (const [index, move] of [...moves.entries()].reverse()) {
      if (undoing === "all but git objects" && move.isGitObject && !move.displaces) continue;
      if (undoing !== "torn parts" || !journal.wasMade(index)) await undo(journal, move, index);
      await pause();
    }
    for (const patch of patches) {
      if (undoing !== "torn parts" || (await stateOf(patch)) === "torn") await undoPatch(patch);
      await pause();
    }
    journal.enter("unapplied");
  }
  const isApplied = journal.phase === "applied";
  for (const [index, move] of moves.entries()) {
    // Once every move is made, only what was displaced is left.
    if (isApplied && !move.displaces) continue;
    const old = journal.temporary(index, "old");
    if (!isApplied) {
      if (move.subfolder) await removeIfPresent(journal.subfolderAtFirst(move));
      await removeIfPresent(journal.temporary(index, "new"));
    }
    // The undo log may have been swept since a crash.
    if (isApplied && move.keepAs && isPresent(old) && isPresent(dirname(move.keepAs)))
      renameSync(old, move.keepAs);
    else await removeIfPresent(old);
    await pause();
  }
  for (const folder of journal.stagingFolders) await removeIfPresent(folder);
  if (!isApplied && undoFolder) await removeIfPresent(undoFolder);
  for (const lock of locks) {
    const node = realNode(lock);
    if (node.kind === "symlink" && node.target === journal.lockTarget) unlinkSync(lock);
  }
  for (const { path, from, to } of isApplied ? modes : []) {
    const node = realNode(path);
    if (node.kind === "dir" && node.mode === from) chmodSync(path, to);
  }
  journal.end();
}

/** `removeTree` alone fails where a folder above has become a file. */
async function removeIfPresent(path: string): Promise<void> {
  if (isPresent(path)) await removeTree(path);
}

/** A path that has been edited since the move stays as it is. */
async function undo(journal: Journal, move: JournalMove, index: number): Promise<void> {
  const old = journal.temporary(index, "old");
  if (move.places && journal.wasMade(index)) {
    if ((await realFingerprint(move.path)) !== move.fingerprint) return;
    if (move.overwrites) renameSync(old, move.path);
    else renameSync(move.path, journal.temporary(index, "new"));
  }
  if (!move.overwrites && isPresent(old) && !isPresent(move.path)) renameSync(old, move.path);
}
