import {
  chmodSync,
  chownSync,
  createReadStream,
  createWriteStream,
  lstatSync,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { pipeline } from "node:stream/promises";
import type { Entry } from "../../base/files/change.ts";
import { SMALL_FILE_BYTES, timeSlicer } from "../../base/files/slices.ts";
import type { Move } from "./plan.ts";

/** Builds what a move puts in place at `temporary`. All that needs disk space happens here. */
export async function stage(move: Move, temporary: string): Promise<void> {
  const pause = timeSlicer();
  const parts = [move, ...move.content].map(({ path, entry }) => ({
    at: temporary + path.slice(move.path.length),
    entry,
  }));
  for (const { at, entry } of parts) {
    await create(at, entry);
    await pause();
  }
  if (move.before.kind === "file" && move.entry.kind === "file") {
    const { uid, gid } = move.before.stats;
    const made = lstatSync(temporary, { bigint: true });
    if (made.uid !== uid || made.gid !== gid) chownSync(temporary, Number(uid), Number(gid));
  }
  // Last and innermost first: chown clears set-id bits, and a folder may become read-only.
  for (const { at, entry } of parts.reverse()) {
    if ("mode" in entry) chmodSync(at, entry.mode);
    await pause();
  }
}

async function create(path: string, entry: Entry): Promise<void> {
  if (entry.kind === "dir") mkdirSync(path, 0o700);
  if (entry.kind === "symlink") symlinkSync(entry.target, path);
  if (entry.kind !== "file") return;
  const { size, atimeMs, mtimeMs } = statSync(entry.blob);
  // Not copyFile, which on some systems brings the blob's mode, group, times and attributes along.
  if (size <= SMALL_FILE_BYTES) writeFileSync(path, readFileSync(entry.blob), { flag: "wx", mode: 0o600 });
  else {
    const from = createReadStream(entry.blob, { highWaterMark: SMALL_FILE_BYTES });
    await pipeline(from, createWriteStream(path, { flags: "wx", mode: 0o600 }));
  }
  if (entry.keepMtime) utimesSync(path, atimeMs / 1000, mtimeMs / 1000);
}
