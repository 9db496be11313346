import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Entry } from "../../base/files/change.ts";
import { isInside } from "../../base/files/inside.ts";
import { type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { Digests } from "../apply/digests.ts";
import { type GitRole, gitRoles } from "../apply/git-files.ts";
import { cachesIn } from "../losses/caches.ts";
import { contentAt } from "../losses/future-tree.ts";
import type { Writer } from "../losses/writer.ts";
import { type NetChange, netOf } from "./net.ts";
import { gitIgnored, outputOf } from "./outputs.ts";
import { prunedRepository } from "./pruned.ts";
import type { StoredStep } from "./read-entry.ts";
import { hashed, isSame } from "./states.ts";

export interface Obstacle {
  path: string;
  cause: "changed" | "new" | "committed" | "pruned" | "unsaved" | "lost";
}

/** One path that undo would change from `now` to `entry`. */
export interface Restore {
  path: string;
  entry: Entry;
  now: Node;
  /** The mtime that it had, if it was a folder. */
  folderTime: bigint | undefined;
  git: GitRole | undefined;
  writer: Writer;
}

export interface Review {
  restores: Restore[];
  /** With any of these, nothing is restored. */
  obstacles: Obstacle[];
  /** Caches and build output that have changed since, or were not saved. Each stays whole as it is. */
  leftCaches: string[];
}

/** Compares an entry's steps with the real tree. It changes nothing. */
export async function review(steps: readonly StoredStep[], root: string): Promise<Review> {
  const digests = new Digests();
  const net = await netOf(steps, digests);
  const { restores, obstacles } = await compare(net, digests);
  obstacles.push(...(await misfits(restores, net)), ...(await splitDatabases(net)));

  const leftCaches = await leavable(obstacles, net, root);
  const isLeft = (path: string): boolean =>
    leftCaches.has(path) || (dirname(path) !== path && isLeft(dirname(path)));
  const blocking = obstacles.filter(({ path }) => !isLeft(path));
  const kept = restores.filter(({ path, entry, now }) => {
    if (isLeft(path)) return false;
    if (now.kind !== "dir" || entry.kind === "dir") return true;
    const inner = [...leftCaches].find((cache) => isInside(path, cache));
    if (inner && entry.kind !== "absent") blocking.push({ path: inner, cause: "new" });
    return !inner;
  });

  if (kept.some(({ git }) => git?.lock)) {
    for (const { path, state } of steps.flatMap(({ heads }) => heads)) {
      if (net.has(path) || isSame(state, await hashed(path, realNode(path), digests))) continue;
      blocking.push({ path, cause: "committed" });
    }
    const pruned = blocking.length === 0 && (await prunedRepository(kept));
    if (pruned) blocking.push({ path: pruned, cause: "pruned" });
  }
  return { restores: kept, obstacles: blocking, leftCaches: [...leftCaches] };
}

/**
 * The caches that hold an obstacle. Ignored build output counts too, since a watcher writes it again after every
 * edit, but not where the entry removed the file or did not save it: then it may be the user's own work.
 */
async function leavable(
  obstacles: readonly Obstacle[],
  net: ReadonlyMap<string, NetChange>,
  root: string,
): Promise<Set<string>> {
  const cacheOf = cachesIn(root);
  const left = new Set<string>();
  const rebuilt = new Map<string, string>();
  for (const { path, cause } of obstacles) {
    const cache = cacheOf(path);
    const output = outputOf(path, root);
    const wasWritten = cause === "new" || (cause === "changed" && net.get(path)?.after.kind === "file");
    if (cache) left.add(cache);
    else if (output && wasWritten) rebuilt.set(path, output);
  }
  for (const path of await gitIgnored([...rebuilt.keys()], root)) left.add(rebuilt.get(path) as string);
  return left;
}

async function compare(
  net: ReadonlyMap<string, NetChange>,
  digests: Digests,
): Promise<Pick<Review, "restores" | "obstacles">> {
  const restores: Restore[] = [];
  const obstacles: Obstacle[] = [];
  const roleOf = gitRoles();
  const pause = timeSlicer();
  for (const [path, { old, after, writer, wasInterleaved }] of net) {
    await pause();
    const now = realNode(path);
    const git = roleOf(path, false);
    // Git may have come to rely on any object. Objects go only with a repository that the entry made.
    if (git?.isObject && !wasMade(net.get(git.folder)) && (now.kind !== "absent" || wasMade(net.get(path))))
      continue;
    if (typeof old === "string") {
      obstacles.push({ path, cause: old });
      continue;
    }
    if (!wasInterleaved && isSame(old.state, after)) continue;
    const state = await hashed(path, now, digests);
    if (isSame(old.state, state)) continue;
    if (wasInterleaved || now.kind === "special" || !isSame(after, state))
      obstacles.push({ path, cause: "changed" });
    else restores.push({ path, entry: old.entry, folderTime: old.folderTime, now, git, writer });
  }
  return { restores, obstacles };
}

/**
 * SQLite keeps a database in its own file and a log beside it. Putting back one of them after the other has been
 * written would mix the pages of two states, which damages the database.
 */
async function splitDatabases(net: ReadonlyMap<string, NetChange>): Promise<Obstacle[]> {
  const obstacles: Obstacle[] = [];
  const pause = timeSlicer();
  for (const [path, { after }] of net) {
    await pause();
    if (!path.endsWith("-wal")) {
      if (!net.has(`${path}-wal`) && contentAt(`${path}-wal`)?.size)
        obstacles.push({ path, cause: "changed" });
      continue;
    }
    const database = path.slice(0, -"-wal".length);
    const log = realNode(path);
    const file = realNode(database);
    if (net.has(database) || file.kind !== "file" || after.kind !== "file") continue;
    // A checkpoint moves the log's pages into the database.
    const isMoved = log.kind !== "file" || file.stats.mtimeNs > log.stats.mtimeNs;
    if (isMoved) obstacles.push({ path: database, cause: "changed" });
  }
  return obstacles;
}

function wasMade(change: NetChange | undefined): boolean {
  return typeof change?.old === "object" && change.old.state.kind === "absent";
}

/** What has come into a folder that would be removed, and folders that are gone from under what would be put back. */
async function misfits(
  restores: readonly Restore[],
  net: ReadonlyMap<string, NetChange>,
): Promise<Obstacle[]> {
  const entries = new Map(restores.map(({ path, entry }) => [path, entry]));
  const obstacles: Obstacle[] = [];
  const pause = timeSlicer();
  for (const { path, entry, now } of restores) {
    await pause();
    const folder = dirname(path);
    if (entry.kind !== "absent" && (entries.get(folder) ?? realNode(folder)).kind !== "dir") {
      obstacles.push({ path: folder, cause: "changed" });
    }
    if (now.kind !== "dir" || entry.kind === "dir") continue;
    for (const inner of readdirSync(path).map((name) => join(path, name))) {
      if (!entries.has(inner)) obstacles.push({ path: inner, cause: net.has(inner) ? "changed" : "new" });
    }
  }
  return obstacles;
}
