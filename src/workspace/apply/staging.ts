import { lstatSync, mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Journal, type JournalMove, UNSEEN } from "./journal.ts";
import type { Move } from "./plan.ts";

const OWNER_WRITES = 0o200;

export interface Staging {
  places: Map<Move, Pick<JournalMove, "staging" | "subfolder">>;
  inStateFolder: Set<Move>;
}

/**
 * Chooses where each move's temporary names lie, so that a kill leaves nothing for `git add -A` to find. A rename
 * cannot cross mounts, so the choice is the first on the move's own: the state folder, git's folder, or a hidden
 * folder in the project.
 */
export async function planStaging(moves: readonly Move[], root: string, id: string): Promise<Staging> {
  const state = realPath(stateFolder());
  const parents = [state, join(root, ".git")].filter(
    (parent) => realNode(parent).kind === "dir" && !moves.some(({ path }) => isInside(path, parent)),
  );
  const chosen = new Map<string, { parent: string; subfolder: string }>();
  const staging: Staging = { places: new Map(), inStateFolder: new Set() };
  const pause = timeSlicer();
  for (const move of moves) {
    await pause();
    if (isReadOnlyFolder(move.before) || isReadOnlyFolder(move.entry)) continue;
    const folder = dirname(move.path);
    const choice = chosen.get(folder) ?? {
      parent: parents.find((parent) => sharesMount(parent, folder)) ?? folder,
      subfolder: String(chosen.size),
    };
    chosen.set(folder, choice);
    if (!parents.includes(choice.parent)) parents.push(choice.parent);
    const isMadeThere = move.entry.kind !== "absent" && !move.built;
    staging.places.set(move, {
      staging: join(choice.parent, `.forerun-${id}`),
      subfolder: isMadeThere ? choice.subfolder : undefined,
    });
    if (choice.parent === state) staging.inStateFolder.add(move);
  }
  return staging;
}

/**
 * A folder passes its group, access list and security label on to what is made in it. So each subfolder is made
 * in the folder that its files are meant for, and renamed away while it is still empty.
 */
export async function makeStagingFolders(journal: Journal): Promise<void> {
  for (const folder of journal.stagingFolders)
    mkdirSync(join(folder, UNSEEN), { recursive: true, mode: 0o700 });
  const made = new Set<string>();
  const pause = timeSlicer();
  for (const move of journal.record.moves) {
    if (!move.staging || !move.subfolder || made.has(move.subfolder)) continue;
    made.add(move.subfolder);
    mkdirSync(journal.subfolderAtFirst(move), 0o700);
    renameSync(journal.subfolderAtFirst(move), join(move.staging, UNSEEN, move.subfolder));
    await pause();
  }
}

/** One disk may be mounted twice. Linux compares a rename's mounts before it finds the source missing. */
export function sharesMount(one: string, other: string): boolean {
  if (lstatSync(one).dev !== lstatSync(other).dev) return false;
  try {
    renameSync(join(one, ".forerun-missing"), join(other, ".forerun-missing"));
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOENT";
  }
}

/** Such a folder can be renamed only within its parent, since moving it rewrites its `..` entry. */
function isReadOnlyFolder(thing: Move["before" | "entry"]): boolean {
  return thing.kind === "dir" && !(thing.mode & OWNER_WRITES);
}
