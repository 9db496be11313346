import { cpSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, parse, resolve } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { isInside } from "../../base/files/inside.ts";
import { isPresent, realNode } from "../../base/files/node.ts";
import { realFingerprint } from "./fingerprint.ts";
import type { Journal } from "./journal.ts";
import { oldBytes, type Patch, stateOf } from "./patch.ts";

/** Whether the user has edited a path of a half-applied step, or committed, since the step was cut off. */
export async function isBuiltOn(journal: Journal): Promise<boolean> {
  const { root, moves } = journal.record;
  const { writtenNs } = journal;
  const isNewer = (path: string): boolean => {
    const stats = isPresent(path) && lstatSync(path, { bigint: true });
    return stats && stats.mtimeNs > writtenNs && stats.ctimeNs > writtenNs;
  };
  const made = moves.filter((_, index) => journal.wasMade(index));
  for (const move of moves) {
    if (!made.includes(move)) {
      if (!move.isGitObject && !isPatched(journal, move.path) && isNewer(move.path)) return true;
    } else if (!move.places) {
      if (isPresent(move.path)) return true;
    } else if (!move.isGitObject && (await realFingerprint(move.path)) !== move.fingerprint) return true;
  }
  for (const patch of patchesInPlace(journal)) if ((await stateOf(patch)) === "edited") return true;
  return headFiles(root)
    .filter((file) => realNode(file).kind === "file")
    .some((file) => !made.some(({ path }) => isInside(path, file)) && isNewer(file));
}

/**
 * Saves what the applied part of a step replaced or removed, since the rest of the step may have been about
 * to move it elsewhere. Returns the folder, in which each copy lies under its full path.
 */
export async function saveReplaced(journal: Journal): Promise<string | undefined> {
  const folder = join(stateFolder(), "replaced", journal.record.id);
  let saved: string | undefined;
  const placeFor = (path: string): string => {
    const place = join(folder, path.slice(parse(path).root.length));
    mkdirSync(dirname(place), { recursive: true, mode: 0o700 });
    saved = folder;
    return place;
  };
  for (const [index, { path, displaces }] of journal.record.moves.entries()) {
    if (!displaces || !journal.wasMade(index)) continue;
    cpSync(journal.temporary(index, "old"), placeFor(path), { recursive: true, verbatimSymlinks: true });
  }
  for (const patch of patchesInPlace(journal)) {
    if (patch.bytes && (await stateOf(patch)) === "new")
      writeFileSync(placeFor(patch.path), await oldBytes(patch));
  }
  return saved;
}

function isPatched({ record }: Journal, path: string): boolean {
  return record.patches.some((patch) => patch.path === path);
}

/** The patches whose file no move has taken away. */
function patchesInPlace(journal: Journal): Patch[] {
  const { moves, patches } = journal.record;
  const gone = moves.filter(({ path }, index) => journal.wasMade(index) || !isPresent(path));
  return patches.filter((patch) => !gone.some(({ path }) => isInside(path, patch.path)));
}

/** The files of which a commit or a switch of branch makes or changes at least one. */
export function headFiles(folder: string): string[] {
  const dotGit = join(folder, ".git");
  if (!isPresent(dotGit)) return dirname(folder) === folder ? [] : headFiles(dirname(folder));
  const lineOf = (file: string, prefix: string): string =>
    realNode(file).kind === "file" ? readFileSync(file, "utf8").trimEnd().replace(prefix, "") : ".";
  const own = realNode(dotGit).kind === "file" ? resolve(folder, lineOf(dotGit, "gitdir: ")) : dotGit;
  const common = resolve(own, lineOf(join(own, "commondir"), ""));
  const head = join(own, "HEAD");
  return [
    head,
    join(own, "logs/HEAD"),
    join(common, lineOf(head, "ref: ")),
    join(common, "reftable/tables.list"),
  ];
}
