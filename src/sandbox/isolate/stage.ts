import { execFile } from "node:child_process";
import { chmodSync, constants, linkSync, lstatSync, mkdirSync, symlinkSync } from "node:fs";
import { chmod, copyFile, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import type { Entry } from "../../base/files/change.ts";
import { realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Overlay } from "../../workspace/view/overlay.ts";

/** A link shows in a file's link count, which gzip minds, so files are copied while that is cheap. */
const COPY_BUDGET_BYTES = 16 << 20;
const LEAST_COPY_COST_BYTES = 128 << 10;

/**
 * Builds, under `stage`, a mirror of `/` that holds only the overlay's entries, to be the top lower layer
 * of each mount. `anchors` get their folders too: the kernel cannot copy up a folder of another owner,
 * such as /home, on the way to a write below it.
 */
export async function stageOverlay(
  overlay: Overlay,
  stage: string,
  anchors: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const folders = new Map<string, { mode: number; real: boolean } | undefined>();
  const stageFolder = (path: string): { real: boolean } | undefined => {
    if (folders.has(path)) return folders.get(path);
    const parent = path === "/" ? { real: true } : stageFolder(dirname(path));
    const node = parent && overlay.lookup(path);
    if (node?.kind === "dir") {
      mkdirSync(join(stage, path));
      folders.set(path, { mode: node.mode, real: parent?.real === true && realNode(path).kind === "dir" });
    } else folders.set(path, undefined);
    return folders.get(path);
  };

  for (const anchor of anchors) stageFolder(anchor);
  const pause = timeSlicer();
  let whiteout: string | undefined;
  let budget = COPY_BUDGET_BYTES;
  for (const [path, entry] of overlay.entries) {
    signal.throwIfAborted();
    const parent = stageFolder(dirname(path));
    if (!parent) continue;
    const staged = join(stage, path);
    if (entry.kind === "dir") stageFolder(path);
    else if (entry.kind === "symlink") symlinkSync(entry.target, staged);
    else if (entry.kind === "file") budget -= await stageFile(entry, staged, budget);
    // A whiteout with no real folder below it would show up in listings.
    else if (parent.real) {
      whiteout ??= await makeWhiteout(`${stage}-whiteout`);
      linkSync(whiteout, staged);
    }
    await pause();
  }
  for (const [path, folder] of [...folders].reverse()) {
    if (folder && path !== "/") chmodSync(join(stage, path), folder.mode);
    await pause();
  }
}

/** Returns what it spent of the budget. */
async function stageFile(
  entry: Extract<Entry, { kind: "file" }>,
  staged: string,
  budget: number,
): Promise<number> {
  const blob = lstatSync(entry.blob);
  const cost = Math.max(blob.size, LEAST_COPY_COST_BYTES);
  if (cost > budget && (blob.mode & 0o7777) === entry.mode) {
    linkSync(entry.blob, staged);
    return 0;
  }
  await copyFile(entry.blob, staged, constants.COPYFILE_FICLONE);
  await utimes(staged, blob.atimeMs / 1000, blob.mtimeMs / 1000);
  await chmod(staged, entry.mode);
  return cost;
}

/** Node has no mknod. */
async function makeWhiteout(path: string): Promise<string> {
  await promisify(execFile)("mknod", [path, "c", "0", "0"], {
    env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
  });
  return path;
}
