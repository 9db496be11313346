import {
  type BigIntStats,
  chmodSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { open } from "node:fs/promises";
import type { Entry } from "../../base/files/change.ts";
import { identityOf, realNode } from "../../base/files/node.ts";
import { SMALL_FILE_BYTES, timeSlicer } from "../../base/files/slices.ts";

export const BLOCK_BYTES = 4096;

/** Makes new files, folders and symlinks from entries. Blobs that are hard links become hard links. */
export class Builder {
  readonly #copies = new Map<string | undefined, string>();
  readonly #modes: [at: string, mode: number][] = [];
  readonly #signal: AbortSignal | undefined;

  constructor(signal?: AbortSignal) {
    this.#signal = signal;
  }

  /** Only the owner can open what is made, until `setModes`. */
  async make(at: string, entry: Entry): Promise<void> {
    if (entry.kind === "dir") mkdirSync(at, 0o700);
    if (entry.kind === "symlink") symlinkSync(entry.target, at);
    if (entry.kind !== "file") return;
    const blob = realNode(entry.blob);
    const twin = blob.kind === "file" && this.#copies.get(identityOf(blob));
    if (twin) return linkSync(twin, at);
    const stats = blob.kind === "file" ? blob.stats : lstatSync(entry.blob, { bigint: true });
    // Not copyFile, which fills holes, and on some systems brings the blob's mode, group and attributes along.
    if (stats.size <= SMALL_FILE_BYTES && !hasHoles(stats))
      writeFileSync(at, readFileSync(entry.blob), { flag: "wx", mode: 0o600 });
    else await copyInPieces(entry.blob, at, hasHoles(stats), this.#signal);
    this.#copies.set(identityOf(blob), at);
  }

  wantMode(at: string, entry: Entry): void {
    if ("mode" in entry) this.#modes.push([at, entry.mode]);
  }

  /** Last and innermost first: chown clears set-id bits, and a folder may become read-only. */
  async setModes(): Promise<void> {
    const pause = timeSlicer();
    for (const [at, mode] of this.#modes.toReversed()) {
      chmodSync(at, mode);
      await pause();
    }
  }
}

/** Also true of a file that the file system has compressed. */
export function hasHoles({ blocks, size }: Pick<BigIntStats, "blocks" | "size">): boolean {
  return blocks * 512n + BigInt(BLOCK_BYTES) <= size;
}

/** Node cannot ask where a file's holes are, so with `sparse` every block of zeros becomes one. */
async function copyInPieces(from: string, to: string, sparse: boolean, signal?: AbortSignal): Promise<void> {
  const source = await open(from, "r");
  try {
    const target = await open(to, "wx", 0o600);
    try {
      const buffer = Buffer.allocUnsafe(SMALL_FILE_BYTES);
      const zeros = Buffer.alloc(SMALL_FILE_BYTES);
      for (let position = 0; ; ) {
        signal?.throwIfAborted();
        const { bytesRead } = await source.read(buffer, 0, buffer.length, position);
        if (bytesRead === 0) return await target.truncate(position);
        const runs = sparse ? filledRuns(buffer.subarray(0, bytesRead), zeros) : [[0, bytesRead] as const];
        for (let [start, end] of runs) {
          while (start < end)
            start += (await target.write(buffer, start, end - start, position + start)).bytesWritten;
        }
        position += bytesRead;
      }
    } finally {
      await target.close();
    }
  } finally {
    await source.close();
  }
}

function filledRuns(bytes: Buffer, zeros: Buffer): [start: number, end: number][] {
  const isEmpty = (start: number, end: number): boolean => zeros.compare(bytes, start, end, start, end) === 0;
  const runs: [start: number, end: number][] = [];
  if (isEmpty(0, bytes.length)) return runs;
  for (let start = 0; start < bytes.length; start += BLOCK_BYTES) {
    const end = Math.min(start + BLOCK_BYTES, bytes.length);
    if (isEmpty(start, end)) continue;
    const last = runs.at(-1);
    if (last?.[1] === start) last[1] = end;
    else runs.push([start, end]);
  }
  return runs;
}
