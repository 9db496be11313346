import { randomUUID } from "node:crypto";
import { chmodSync, lstatSync, readdirSync, renameSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { rmdir, unlink } from "node:fs/promises";
import { sep } from "node:path";
import { SMALL_FILE_BYTES, timeSlicer } from "./slices.ts";

/** A command can nest folders beyond the longest path, so those below this are first moved to the top. */
const DEEPEST_BYTES = 400;

/** Like `rm -rf`, but also through folders that are read-only or, as overlayfs leaves them, mode 000. */
export async function removeTree(top: string): Promise<void> {
  const pause = timeSlicer();
  const start = Buffer.from(top);
  for (const { path, stats } of innermostFirst(start)) {
    // Removing a folder can wait on the disk's journal while the kernel unmounts a sandbox.
    if (stats.isDirectory()) await rmdir(path);
    // So can removing a file that is being written out, and a lone file is not worth that risk.
    else if (stats.size > SMALL_FILE_BYTES || path === start) await unlink(path);
    else removeOne(path, stats);
    await pause();
  }
}

export function removeTreeSync(top: string): void {
  for (const { path, stats } of innermostFirst(Buffer.from(top))) removeOne(path, stats);
}

function removeOne(path: Buffer, stats: Stats): void {
  if (stats.isDirectory()) rmdirSync(path);
  else unlinkSync(path);
}

/** Paths are bytes because a command may leave names that are not UTF-8. */
function* innermostFirst(top: Buffer): Generator<{ path: Buffer; stats: Stats }> {
  const inside = (folder: Buffer, name: Buffer | string): Buffer =>
    Buffer.concat([folder, Buffer.from(sep), Buffer.from(name)]);
  const lifted: Buffer[] = [];
  function* walk(path: Buffer): Generator<{ path: Buffer; stats: Stats }> {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return;
    if (stats.isDirectory()) {
      if ((stats.mode & 0o700) !== 0o700) chmodSync(path, 0o700);
      if (path.length - top.length > DEEPEST_BYTES) {
        const name = inside(top, randomUUID());
        renameSync(path, name);
        lifted.push(name);
        return;
      }
      for (const name of readdirSync(path, "buffer")) yield* walk(inside(path, name));
      if (path === top) for (const folder of lifted) yield* walk(folder);
    }
    yield { path, stats };
  }
  yield* walk(top);
}
