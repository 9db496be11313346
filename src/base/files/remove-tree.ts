import { chmodSync, lstatSync, readdirSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { rmdir, unlink } from "node:fs/promises";
import { sep } from "node:path";
import { SMALL_FILE_BYTES, timeSlicer } from "./slices.ts";

/** Like `rm -rf`, but also through folders that are read-only or, as overlayfs leaves them, mode 000. */
export async function removeTree(top: string): Promise<void> {
  const pause = timeSlicer();
  for (const { path, stats } of innermostFirst(Buffer.from(top))) {
    // Removing a folder can wait on the disk's journal while the kernel unmounts a sandbox.
    if (stats.isDirectory()) await rmdir(path);
    else if (stats.size > SMALL_FILE_BYTES) await unlink(path);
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
function* innermostFirst(path: Buffer): Generator<{ path: Buffer; stats: Stats }> {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  if (stats.isDirectory()) {
    if ((stats.mode & 0o700) !== 0o700) chmodSync(path, 0o700);
    for (const name of readdirSync(path, "buffer")) {
      yield* innermostFirst(Buffer.concat([path, Buffer.from(sep), name]));
    }
  }
  yield { path, stats };
}
