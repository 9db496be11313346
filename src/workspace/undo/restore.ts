import { lchownSync, lstatSync } from "node:fs";
import { basename } from "node:path";
import type { Change, FileEntry } from "../../base/files/change.ts";
import type { Node } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Observation, stampOf } from "../../overlay/observation.ts";
import { type ApplyResult, applyEffects } from "../apply/apply.ts";
import { hasHoles } from "../apply/build.ts";
import { refreshGitIndex } from "../apply/git-index.ts";
import { MAX_PATCH_BYTES } from "../apply/patch.ts";
import { cachesIn } from "../losses/caches.ts";
import { bytesOf } from "../losses/content.ts";
import { GENERATED, HANDWRITTEN, HEAD_BYTES } from "../losses/remade.ts";
import type { Writer } from "../losses/writer.ts";
import { gitIgnored } from "./outputs.ts";
import type { Restore } from "./review.ts";

/** Puts the old states back, all or none, through the journal. The saved copies are only read. */
export async function restore(restores: readonly Restore[], root: string): Promise<ApplyResult> {
  const files = restores.flatMap(({ path, entry, git }) => (entry.kind === "file" && !git ? path : []));
  const ignored = await gitIgnored(files, root);
  const cacheOf = cachesIn(root);
  const isRoot = process.getuid?.() === 0;
  const owners: { path: string; uid: number; gid: number }[] = [];
  const changes: Change[] = [];
  const pause = timeSlicer();
  // The journal holds both versions of a patch in base64.
  let room = MAX_PATCH_BYTES;
  for (const { path, entry, now, git, writer } of restores) {
    await pause();
    if (entry.kind !== "file") {
      changes.push({ path, entry });
      continue;
    }
    // A source that is written over is dated now, so that it is built again. All else keeps its old time: an
    // output would pass for fresh, and the time of git's index tells git which entries not to trust.
    const isIndex = git !== undefined && basename(path) === "index";
    const isMade = ignored.has(path) || cacheOf(path) !== undefined;
    const keepMtime = isIndex || now.kind === "absent" || (await isOutput(path, entry, writer, isMade));
    const size = git ? Number.POSITIVE_INFINITY : patchSize(now, entry);
    const origin = size <= room ? { path, real: path } : undefined;
    if (origin) room -= size;
    else if (isRoot) owners.push({ ...lstatSync(entry.blob), path });
    changes.push({ path, entry: { ...entry, keepMtime, origin } });
  }
  // Scripts choose among folders by age, so one that comes back is as old as it was.
  const folderTimes = restores.flatMap(({ path, now, folderTime }) =>
    folderTime === undefined || now.kind === "dir" ? [] : { path, mtimeNs: folderTime, isNow: false },
  );
  const result = await applyEffects({ observations: restores.map(observed), changes, folderTimes }, { root });
  if (result.kind !== "applied") return result;
  for (const { path, uid, gid } of owners) giveBack(path, uid, gid);
  if (restores.some(({ git }) => git)) await refreshGitIndex(root);
  return result;
}

/** The bytes that writing in place takes, which keeps a file's open descriptors and attributes. */
function patchSize(now: Node, { blob }: FileEntry): number {
  const old = lstatSync(blob, { bigint: true });
  const me = process.getuid?.() ?? 0;
  const isWritable = now.kind === "file" && (me === 0 || (Number(now.stats.uid) === me && now.mode & 0o200));
  if (!isWritable || now.stats.nlink > 1n || hasHoles(old)) return Number.POSITIVE_INFINITY;
  return Number(old.size + now.stats.size);
}

function observed({ path, now }: Restore): Observation {
  if (now.kind !== "file") return { path, ...now };
  return { path, kind: "file", mode: now.mode, stamp: stampOf(now.stats) };
}

/** What root makes is root's, as in a container over the user's own checkout. */
function giveBack(path: string, uid: number, gid: number): void {
  try {
    if (lstatSync(path).uid !== uid) lchownSync(path, uid, gid);
  } catch {
    // Some file systems have no owners. The bytes are back all the same.
  }
}

/** `isMade` is for a file in a cache or that git ignores. */
async function isOutput(
  path: string,
  { blob }: FileEntry,
  writer: Writer,
  isMade: boolean,
): Promise<boolean> {
  if (writer === "tool" || writer === "hand") return false;
  if (isMade || writer !== "build") return isMade;
  if (!HANDWRITTEN.test(path)) return true;
  const head = await bytesOf({ source: blob, size: lstatSync(blob).size }, 0, HEAD_BYTES);
  return GENERATED.test(head.toString("latin1"));
}
