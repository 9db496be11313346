import { lchownSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Change, Entry } from "../../base/files/change.ts";
import { type FileNode, type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { mtimeOf, setMtime } from "../../base/files/times.ts";
import type { Keeper } from "../apply/apply.ts";
import { Builder } from "../apply/build.ts";
import { headFiles } from "../apply/built-on.ts";
import { Digests } from "../apply/digests.ts";
import type { Move } from "../apply/plan.ts";
import { cachesIn } from "../losses/caches.ts";
import type { Writer } from "../losses/writer.ts";
import { ABSENT, hashed } from "./states.ts";
import { type Saved, STEP_FILE, type StepRecord, writeRecord } from "./store.ts";

/** Copying more of a cache than this would be felt after Tab. A file counts as at least `LEAST_COPY_BYTES`. */
const CACHE_COPY_BYTES = 8 << 20;
const LEAST_COPY_BYTES = 32 << 10;

/** One path of a step, as it is now and as the step will leave it. */
interface Touched {
  before: Node;
  after: Entry;
  /** Set if the step only moves the file or changes its mode, so that its bytes live on. */
  sameAs?: string | undefined;
  /** Set if the path will be renamed into the step's folder, along with all that this move displaces. */
  renamedBy?: Move | undefined;
}

export interface SaveOptions {
  root: string;
  /** The step's folder, which does not exist yet. */
  folder: string;
  /** How many bytes may be kept. */
  room: number;
  writerOf: ((path: string) => Writer) | undefined;
}

/** What will be saved of one step. Nothing is written before `write`. */
export interface StepPlan {
  record: StepRecord;
  bytes: number;
  keepAs: Map<Move, string>;
  write(): Promise<void>;
}

/** For a step that forerun applies. Whatever it displaces is kept by a rename where that is possible. */
export async function planApplied(
  { plan, changes, renamable, digests }: Parameters<Keeper["plan"]>[0],
  options: SaveOptions,
): Promise<StepPlan> {
  const pause = timeSlicer();
  const touched = new Map<string, Touched>();
  const continued = new Map<string, Change>();
  // The plan's own entries count, since it replaces some files that the step wrote in place.
  const moved = plan.moves.flatMap((move) => [move, ...move.content]);
  const movedPaths = new Set(moved.map(({ path }) => path));
  for (const change of [...changes.filter(({ path }) => !movedPaths.has(path)), ...moved]) {
    if (change.entry.kind === "file" && change.entry.origin) continued.set(change.entry.origin.path, change);
  }
  const rewritten = new Set(plan.patches.flatMap(({ path, bytes }) => (bytes ? path : [])));
  const note = (path: string, after: Entry): Touched => {
    const sameAs = rewritten.has(path) ? undefined : continued.get(path)?.path;
    const item = { before: realNode(path), after, sameAs };
    touched.set(path, item);
    return item;
  };
  for (const { path } of plan.patches) note(path, (continued.get(path) as Change).entry);
  for (const { path, to } of plan.modes) note(path, { kind: "dir", mode: to });
  for (const move of plan.moves) {
    const displaced: Touched[] = [];
    for (const path of move.displaced) {
      displaced.push(note(path, ABSENT));
      await pause();
    }
    // A file with another name would go on changing in the undo log, and would count as a link of that name.
    const isShared = move.displaced.some((path) => continued.has(path)) || displaced.some(hasOtherNames);
    if (renamable.has(move) && !isShared && move.before.kind !== "absent") {
      for (const item of displaced) item.renamedBy = move;
    }
    for (const { path, entry } of [move, ...move.content]) {
      touched.set(path, { before: ABSENT, ...touched.get(path), after: entry });
    }
  }
  // `ln a b` over an old `b` leaves `a` as it was, and only a path with a record can vouch for its bytes.
  for (const item of touched.values()) if (item.sameAs && !touched.has(item.sameAs)) item.sameAs = undefined;
  return planStep(touched, digests, options);
}

/** For changes that the host is about to make itself. */
export function planExpected(changes: readonly Change[], options: SaveOptions): Promise<StepPlan> {
  const touched = new Map(changes.map(({ path, entry }) => [path, { before: realNode(path), after: entry }]));
  return planStep(touched, new Digests(), options);
}

async function planStep(
  touched: ReadonlyMap<string, Touched>,
  digests: Digests,
  { root, folder, room, writerOf }: SaveOptions,
): Promise<StepPlan> {
  const { unsaved, bytes } = await whatFits(touched, root, room);
  const dropped = new Set([...unsaved].map((path) => touched.get(path)?.renamedBy));
  const names = new Map<Move, string>();
  const copies = new Map<string, FileNode>();
  const savedOf = (path: string, { before, sameAs, renamedBy }: Touched): Saved => {
    if (before.kind === "special") return ABSENT;
    if (before.kind === "dir") return { ...before, mtimeNs: String(mtimeOf(path)) };
    if (before.kind !== "file") return before;
    const file = { kind: "file", mode: before.mode } as const;
    if (sameAs || unsaved.has(path)) return { ...file, sameAs };
    if (renamedBy && !dropped.has(renamedBy)) {
      const name = names.get(renamedBy) ?? `moved-${names.size}`;
      names.set(renamedBy, name);
      return { ...file, copy: name + path.slice(renamedBy.path.length) };
    }
    const copy = `copy-${copies.size}`;
    copies.set(copy, before);
    return { ...file, copy };
  };
  const record: StepRecord = { paths: [], heads: [] };
  const pause = timeSlicer();
  for (const [path, item] of touched) {
    const after = await hashed(path, item.after, digests);
    record.paths.push({ path, before: savedOf(path, item), after, writer: writerOf?.(path) });
    await pause();
  }
  if (record.paths.some(({ after }) => after.kind === "file" && after.staged)) {
    for (const path of headFiles(root).filter((file) => !touched.has(file))) {
      record.heads.push({ path, state: await hashed(path, realNode(path), new Digests()) });
    }
  }
  return {
    record,
    bytes,
    keepAs: new Map([...names].map(([move, name]) => [move, join(folder, name)])),
    async write() {
      await copyInto(folder, copies);
      writeRecord(join(folder, STEP_FILE), record);
    },
  };
}

/** The user's files are saved all or not at all. Caches are saved if there is room for them too, and it is quick. */
async function whatFits(
  touched: ReadonlyMap<string, Touched>,
  root: string,
  room: number,
): Promise<{ unsaved: Set<string>; bytes: number }> {
  const cacheOf = cachesIn(root);
  const own = { paths: [] as string[], bytes: 0, copied: 0 };
  const caches = { paths: [] as string[], bytes: 0, copied: 0 };
  const pause = timeSlicer();
  for (const [path, { before, sameAs, renamedBy }] of touched) {
    if (before.kind !== "file" || sameAs) continue;
    const share = cacheOf(path) ? caches : own;
    const size = Number(before.stats.size);
    share.paths.push(path);
    share.bytes += size;
    if (!renamedBy) share.copied += Math.max(size, LEAST_COPY_BYTES);
    await pause();
  }
  if (own.bytes > room) return { unsaved: new Set([...own.paths, ...caches.paths]), bytes: 0 };
  if (own.bytes + caches.bytes > room || caches.copied > CACHE_COPY_BYTES)
    return { unsaved: new Set(caches.paths), bytes: own.bytes };
  return { unsaved: new Set(), bytes: own.bytes + caches.bytes };
}

async function copyInto(folder: string, copies: ReadonlyMap<string, FileNode>): Promise<void> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const builder = new Builder();
  const pause = timeSlicer();
  for (const [name, { source, mode, stats }] of copies) {
    const copy = join(folder, name);
    await builder.make(copy, { kind: "file", blob: source, mode, keepMtime: true });
    setMtime(copy, stats.mtimeNs);
    if (process.getuid?.() === 0) lchownSync(copy, Number(stats.uid), Number(stats.gid));
    await pause();
  }
}

function hasOtherNames({ before }: Touched): boolean {
  return before.kind === "file" && before.stats.nlink > 1n;
}
