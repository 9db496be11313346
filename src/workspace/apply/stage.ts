import {
  chmodSync,
  chownSync,
  createReadStream,
  createWriteStream,
  linkSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { pipeline } from "node:stream/promises";
import type { Entry } from "../../base/files/change.ts";
import { identityOf, realNode } from "../../base/files/node.ts";
import { SMALL_FILE_BYTES, timeSlicer } from "../../base/files/slices.ts";
import type { Journal } from "./journal.ts";
import type { Plan } from "./plan.ts";

/**
 * Builds what each move puts in place under the move's temporary name, and returns where that is for each
 * path. A file that is moved gets a new link there, so that it stays the same file.
 */
export async function stage({ moves, stamps }: Plan, journal: Journal): Promise<Map<string, string>> {
  const pause = timeSlicer();
  const staged = new Map<string, string>();
  const modes: [at: string, mode: number][] = [];
  const copies = new Map<string | undefined, string>();
  for (const [index, move] of moves.entries()) {
    for (const { path, entry } of [move, ...move.content]) {
      await pause();
      const at = journal.temporary(index, "new") + path.slice(move.path.length);
      staged.set(path, at);
      if (entry.kind === "file" && entry.origin) {
        stamps.check(entry.origin.path);
        linkSync(entry.origin.path, at);
        stamps.adopt(at);
        continue;
      }
      const blob = entry.kind === "file" ? identityOf(realNode(entry.blob)) : undefined;
      const twin = copies.get(blob);
      if (twin) linkSync(twin, at);
      else await create(at, entry);
      if (blob) copies.set(blob, at);
      if (blob && move.before.kind === "file" && path === move.path) keepOwner(path, at);
      if ("mode" in entry) modes.push([at, entry.mode]);
    }
  }
  // Last and innermost first: chown clears set-id bits, and a folder may become read-only.
  for (const [at, mode] of modes.reverse()) {
    chmodSync(at, mode);
    await pause();
  }
  return staged;
}

function keepOwner(old: string, made: string): void {
  const [{ uid, gid }, now] = [lstatSync(old), lstatSync(made)];
  if (now.uid !== uid || now.gid !== gid) chownSync(made, uid, gid);
}

async function create(path: string, entry: Entry): Promise<void> {
  if (entry.kind === "dir") mkdirSync(path, 0o700);
  if (entry.kind === "symlink") symlinkSync(entry.target, path);
  if (entry.kind !== "file") return;
  // Not copyFile, which on some systems brings the blob's mode, group, times and attributes along.
  if (statSync(entry.blob).size <= SMALL_FILE_BYTES) {
    writeFileSync(path, readFileSync(entry.blob), { flag: "wx", mode: 0o600 });
  } else {
    const from = createReadStream(entry.blob, { highWaterMark: SMALL_FILE_BYTES });
    await pipeline(from, createWriteStream(path, { flags: "wx", mode: 0o600 }));
  }
}
