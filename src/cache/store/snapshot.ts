import fs from "node:fs";
import type { Stamp } from "./stamp.ts";

export interface Snapshot {
  bytes: Buffer;
  /** Taken before the bytes, so that a write during the read outdates it. */
  stamp: Stamp;
  /** False for a file that is too large or special, or whose size disagrees with its bytes. */
  isCacheable: boolean;
}

/** Node aborts on a single read of 2 GiB or more. */
const MAX_SINGLE_READ = 2 ** 30;

/** Fails as `fs.promises.readFile` does, and for a file that fits makes no more system calls than that. */
export async function takeSnapshot(path: string, maxBytes: number, flags: number): Promise<Snapshot> {
  const file = await fs.promises.open(path, flags);
  try {
    const askedAt = Date.now();
    const stats = await file.stat({ bigint: true });
    const stamp = { stats, askedAt, answeredAt: performance.now() };
    const size = Number(stats.size);
    if (!stats.isFile() || size > Math.min(maxBytes, MAX_SINGLE_READ)) {
      return { bytes: await file.readFile(), stamp, isCacheable: false };
    }
    // Asking for one byte more reveals a file that is longer than its `stat` says.
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(size + 1), 0, size + 1, null);
    const start = buffer.subarray(0, bytesRead);
    if (bytesRead === size) return { bytes: start, stamp, isCacheable: true };
    const bytes = Buffer.concat([start, await file.readFile()]);
    return { bytes, stamp, isCacheable: bytes.length === size };
  } finally {
    await file.close();
  }
}

/** A copy with memory of its own: `Buffer.from` would use a pool that other buffers can reach. */
export function copyOf(bytes: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}
