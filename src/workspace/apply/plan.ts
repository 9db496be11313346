import { lstatSync, readdirSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { Change, Entry } from "../../base/files/change.ts";
import { isInside } from "../../base/files/inside.ts";
import { type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { stampOf } from "../view/observation.ts";
import { type GitRole, gitRoles } from "./git-files.ts";

/** The real tree is not as the step needs it. The message follows the path's name. */
export class Conflict extends Error {
  readonly path: string;

  constructor(path: string, message = "has changed") {
    super(message);
    this.path = path;
  }
}

/** One name that is made, replaced or removed. A new or removed folder moves whole, with its content. */
export interface Move {
  path: string;
  before: Node;
  entry: Entry;
  /** What goes into a new folder, outermost first. */
  content: Change[];
  /** Of all that it displaces, to notice an edit made while the step is being applied. */
  stamps: Map<string, string>;
  git: GitRole | undefined;
}

export interface ModeChange {
  path: string;
  from: number;
  to: number;
}

export interface Plan {
  moves: Move[];
  /** For folders that stay, innermost first. */
  modes: ModeChange[];
  locks: string[];
}

/** Turns changes into ordered moves, looking only at the changed paths. */
export async function planChanges(changes: readonly Change[]): Promise<Plan> {
  const entries = new Map(changes.map(({ path, entry }) => [path, entry]));
  const roleOf = gitRoles();
  const pause = timeSlicer();
  const moves: Move[] = [];
  const modes: ModeChange[] = [];
  const carriedBy = new Map<string, Move>();
  for (const path of [...entries.keys()].sort()) {
    await pause();
    if (!isAbsolute(path) || resolve(path) !== path) throw new Error(`${path} is not a resolved path`);
    const entry = entries.get(path) ?? { kind: "absent" };
    const carrier = carriedBy.get(dirname(path));
    if (carrier) {
      carriedBy.set(path, carrier);
      if (entry.kind !== "absent") carrier.content.push({ path, entry });
      continue;
    }
    const before = realNode(path);
    if (before.kind === "absent" && entry.kind === "absent") continue;
    if (before.kind === "dir" && entry.kind === "dir") {
      if (before.mode !== entry.mode) modes.unshift({ path, from: before.mode, to: entry.mode });
      else continue;
    }
    const git = roleOf(path, entry.kind === "absent");
    checkPlace(path, before, entry);
    if (modes[0]?.path === path) continue;
    const move: Move = { path, before, entry, content: [], stamps: new Map(), git };
    for (const displaced of tree(path)) {
      if (!entries.has(displaced)) throw new Conflict(displaced, "is new");
      move.stamps.set(displaced, stampAt(displaced));
      await pause();
    }
    moves.push(move);
    carriedBy.set(path, move);
  }
  moves.sort((a, b) => (a.git?.rank ?? 0) - (b.git?.rank ?? 0));
  return { moves, modes, locks: locksFor(moves) };
}

export function stampAt(path: string): string {
  const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return stats ? stampOf(stats) : "absent";
}

function checkPlace(path: string, before: Node, entry: Entry): void {
  const folder = dirname(path);
  if (realNode(folder).kind !== "dir" || realpathSync.native(folder) !== folder) throw new Conflict(folder);
  if (before.kind === "file" && entry.kind === "file" && before.stats.nlink > 1n) {
    throw new Conflict(path, "has other hard links");
  }
  // Modes are set last, when the step can no longer be undone.
  const me = process.getuid?.() ?? 0;
  if (before.kind === "dir" && entry.kind === "dir" && me !== 0 && lstatSync(path).uid !== me) {
    throw new Conflict(path, "belongs to someone else");
  }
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
