import { readFileSync } from "node:fs";
import { statfs, writeFile } from "node:fs/promises";
import { freemem } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { boundary } from "../base/boundary.ts";
import type { Isolation } from "./isolate/isolation.ts";
import type { Limits } from "./limits.ts";
import type { Processes } from "./trace/processes.ts";

/** Where a command takes up room. `folder` is on the scratch disk. */
export interface Usage {
  folder: string;
  isolation: Isolation;
  processes: Processes;
}

const SPARE_INODES = 1000;
const TRIAL_BYTES = 64 << 10;

/** Watches disk, memory and layer size. Each promise rejects past its limit, or when `signal` aborts. */
export function watchRoom(usage: Usage, limits: Limits, signal: AbortSignal): Promise<never>[] {
  const every = async (ms: number, check: () => unknown): Promise<never> => {
    for (let waitMs = ms; ; ) {
      await setTimeout(waitMs, undefined, { signal });
      const since = performance.now();
      await check();
      waitMs = Math.max(ms, 10 * (performance.now() - since));
    }
  };
  return [
    every(10, () => checkDisk(usage.folder, limits)),
    every(100, () => checkMemory(usage.processes.pids, limits)),
    every(250, () => usage.isolation.checkSize(limits)),
  ];
}

export async function checkRoomAfter({ folder, isolation }: Usage, limits: Limits): Promise<void> {
  await checkDisk(folder, limits);
  // A user's quota does not show in the free space, only in a write that fails.
  await writeFile(join(folder, "trial"), Buffer.alloc(TRIAL_BYTES, 1));
  await isolation.checkSize(limits);
}

/**
 * Writes are not traced, and a script may swallow their errors. So the command is stopped while there is
 * still more room than it can fill between two checks.
 */
export async function checkDisk(folder: string, { spareBytes }: Limits): Promise<void> {
  const { bavail, bsize, files, ffree } = await statfs(folder);
  // File systems that make inodes as needed report none.
  if (bavail * bsize < spareBytes || (files > 0 && ffree < SPARE_INODES)) throw boundary("disk-full");
}

/**
 * Counts memory in use. A limit on address space would stop Go, the JVM and V8, which reserve far more than
 * they touch, and would show to the command as a failure of its own.
 */
function checkMemory(pids: Iterable<number>, { memoryBytes }: Limits): void {
  let bytes = 0;
  for (const pid of pids) bytes += memoryOf(pid);
  // Using more than is still free means that the command has taken over half of what was free before.
  if (bytes > Math.min(memoryBytes, freemem())) throw boundary("too-much-memory");
}

export function memoryOf(pid: number): number {
  try {
    const sizes = readFileSync(`/proc/${pid}/status`, "latin1").match(/(?<=^Rss(Anon|Shmem):\s+)\d+/gm) ?? [];
    return sizes.reduce((sum, kilobytes) => sum + Number(kilobytes) * 1024, 0);
  } catch {
    // The process has ended.
    return 0;
  }
}
