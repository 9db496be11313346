import { chmodSync, renameSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { realNode } from "../../base/files/node.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { realFingerprint } from "./fingerprint.ts";
import type { Journal, JournalMove } from "./journal.ts";

/**
 * Takes a journal from any phase to its end: the step is finished if every move was made, and undone
 * otherwise. It may be interrupted and run again. Returns the paths that it left because they were edited.
 *
 * `keepGitObjects` is for when time has passed: git may since have relied on an object being there.
 */
export async function settle(
  journal: Journal,
  { keepGitObjects }: { keepGitObjects: boolean },
): Promise<string[]> {
  const { moves, modes, locks } = journal.record;
  const edited: string[] = [];
  const pause = timeSlicer();
  if (journal.phase === "moving") {
    const complete = moves.every((move, index) => wasMade(journal, move, index));
    for (const [index, move] of complete ? [] : [...moves.entries()].reverse()) {
      if (keepGitObjects && move.isGitObject && !move.displaces) continue;
      if (!(await undo(journal, move, index))) edited.unshift(move.path);
      await pause();
    }
    journal.enter(complete ? "applied" : "unapplied");
  }
  for (const [index, move] of moves.entries()) {
    if (realNode(dirname(move.path)).kind !== "dir") continue;
    await removeTree(journal.temporary(index, "new"));
    await removeTree(journal.temporary(index, "old"));
    await pause();
  }
  for (const lock of locks) {
    const node = realNode(lock);
    if (node.kind === "symlink" && node.target === journal.lockTarget) unlinkSync(lock);
  }
  for (const { path, from, to } of journal.phase === "applied" ? modes : []) {
    const node = realNode(path);
    if (node.kind === "dir" && node.mode === from) chmodSync(path, to);
  }
  journal.end();
  return edited;
}

function wasMade(journal: Journal, move: JournalMove, index: number): boolean {
  if (!move.places) return exists(journal.temporary(index, "old"));
  if (exists(journal.temporary(index, "new"))) return false;
  // Undoing an overwrite uses up the old name. A single rename has neither that nor a fingerprint.
  return !move.displaces || move.fingerprint === undefined || exists(journal.temporary(index, "old"));
}

/** False if the path has been edited since the move, in which case it stays as it is. */
async function undo(journal: Journal, move: JournalMove, index: number): Promise<boolean> {
  const old = journal.temporary(index, "old");
  if (move.places && wasMade(journal, move, index)) {
    if ((await realFingerprint(move.path)) !== move.fingerprint) return false;
    if (move.overwrites) renameSync(old, move.path);
    else renameSync(move.path, journal.temporary(index, "new"));
  }
  if (move.overwrites || !exists(old)) return true;
  if (exists(move.path)) return false;
  renameSync(old, move.path);
  return true;
}

function exists(path: string): boolean {
  return realNode(path).kind !== "absent";
}
