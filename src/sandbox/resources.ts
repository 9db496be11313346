import { statfs, writeFile } from "node:fs/promises";
import { freemem } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { refusal } from "./causes.ts";
import type { Launched } from "./isolation.ts";
import type { Limits } from "./limits.ts";
import { sharedMemory } from "./process-table.ts";

const SPARE_INODES = 1000;
const TRIAL_BYTES = 64 << 10;
/** How much other programs may write during a command before the command is suspected of it. */
const OTHERS_BYTES = 4 * 2 ** 30;

/**
 * The disk, memory and processes that one command takes. Each is counted where it can be, and the machine's
 * own totals catch what a command keeps from the count.
 */
export class ResourceMonitor {
  readonly #folder: string;
  readonly #limits: Limits;
  readonly #atStart: { disk: number; memory: number; shared: number };

  private constructor(folder: string, limits: Limits, disk: number) {
    this.#folder = folder;
    this.#limits = limits;
    this.#atStart = { disk, memory: freeMemory(), shared: sharedMemory() };
  }

  /** Call before the command starts. `folder` is on the scratch disk. */
  static async measure(folder: string, limits: Limits): Promise<ResourceMonitor> {
    return new ResourceMonitor(folder, limits, await checkDisk(folder, limits));
  }

  /** Each promise rejects past a limit, or when `signal` aborts. */
  watch(launched: Launched, signal: AbortSignal): Promise<never>[] {
    const every = async (ms: number, check: () => unknown): Promise<never> => {
      for (let waitMs = ms; ; ) {
        await setTimeout(waitMs, undefined, { signal });
        const since = performance.now();
        await check();
        waitMs = Math.max(ms, 10 * (performance.now() - since));
      }
    };
    return [
      every(25, () => this.#checkMachine()),
      every(50, () => this.#checkProcesses(launched)),
      every(250, () => this.#checkWrites(launched)),
    ];
  }

  async checkAfter(launched: Launched): Promise<void> {
    // A user's quota does not show in the free space, only in a write that fails.
    const trial = writeFile(join(this.#folder, "trial"), Buffer.alloc(TRIAL_BYTES, 1));
    await Promise.all([trial, this.#checkWrites(launched)]);
  }

  async #checkMachine(): Promise<void> {
    if (freeMemory() < this.#atStart.memory / 4) throw refusal("too-much-memory");
    if ((await this.#lostBytes()) > this.#limits.layerBytes + OTHERS_BYTES) throw refusal("writes-too-much");
  }

  /**
   * Counts memory in use. A limit on address space would stop Go, the JVM and V8, which reserve far more than
   * they touch, and would show to the command as a failure of its own.
   */
  async #checkProcesses(launched: Launched): Promise<void> {
    let threads = 0;
    let own = 0;
    let mapped = 0;
    for (const use of await launched.processes()) {
      threads += use.threads;
      own += use.ownBytes;
      mapped += use.sharedBytes;
    }
    if (threads > this.#limits.processes) throw refusal("too-many-processes");
    // Shared memory that no process has mapped shows only in the machine's total.
    const bytes = own + Math.max(mapped, sharedMemory() - this.#atStart.shared);
    // Using more than is still free means that the command has taken over half of what was free before.
    if (bytes > Math.min(this.#limits.memoryBytes, freeMemory())) throw refusal("too-much-memory");
  }

  /** Where the writes cannot all be counted, what other programs write to the same disk counts too. */
  async #checkWrites(launched: Launched): Promise<void> {
    const { bytes = 0, isWhole = false } = (await launched.measure?.()) ?? {};
    const lost = await this.#lostBytes();
    if (Math.max(bytes, isWhole ? 0 : lost) > Math.max(0, this.#limits.layerBytes))
      throw refusal("writes-too-much");
  }

  async #lostBytes(): Promise<number> {
    return this.#atStart.disk - (await checkDisk(this.#folder, this.#limits));
  }
}

/**
 * Writes are not traced, and a script may swallow their errors. So the command is stopped while there is
 * still more room than it can fill between two checks. Returns the bytes that are free.
 */
async function checkDisk(folder: string, { spareBytes }: Limits): Promise<number> {
  const { bavail, bsize, files, ffree } = await statfs(folder);
  // File systems that make inodes as needed report none.
  if (bavail * bsize < spareBytes || (files > 0 && ffree < SPARE_INODES)) throw refusal("disk-full");
  return bavail * bsize;
}

/** macOS does not count as free what it would take back from its caches, so its figure says nothing. */
function freeMemory(): number {
  return process.platform === "linux" ? freemem() : Infinity;
}
