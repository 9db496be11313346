import { statfs, writeFile } from "node:fs/promises";
import { freemem } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { timeSlicer } from "../base/files/slices.ts";
import { refusal } from "./causes.ts";
import type { Isolation } from "./isolate/isolation.ts";
import type { LayerSize } from "./isolate/layer-files.ts";
import { type ProcessTable, sharedMemory, useOf } from "./isolate/process-table.ts";
import type { Limits } from "./limits.ts";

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
    this.#atStart = { disk, memory: freemem(), shared: sharedMemory() };
  }

  /** Call before the command starts. `folder` is on the scratch disk. */
  static async measure(folder: string, limits: Limits): Promise<ResourceMonitor> {
    return new ResourceMonitor(folder, limits, await checkDisk(folder, limits));
  }

  /** Each promise rejects past a limit, or when `signal` aborts. */
  watch(isolation: Isolation, table: ProcessTable, signal: AbortSignal): Promise<never>[] {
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
      every(50, () => this.#checkProcesses(table)),
      every(250, async () => this.#checkLayers(isolation, await table.removed())),
    ];
  }

  async checkAfter(isolation: Isolation): Promise<void> {
    // A user's quota does not show in the free space, only in a write that fails.
    const trial = writeFile(join(this.#folder, "trial"), Buffer.alloc(TRIAL_BYTES, 1));
    await Promise.all([trial, this.#checkLayers(isolation, { bytes: 0, isWhole: true })]);
  }

  async #checkMachine(): Promise<void> {
    if (freemem() < this.#atStart.memory / 4) throw refusal("too-much-memory");
    if ((await this.#lostBytes()) > this.#limits.layerBytes + OTHERS_BYTES) throw refusal("writes-too-much");
  }

  /**
   * Counts memory in use. A limit on address space would stop Go, the JVM and V8, which reserve far more than
   * they touch, and would show to the command as a failure of its own.
   */
  async #checkProcesses(table: ProcessTable): Promise<void> {
    const processes = table.processes();
    const pause = timeSlicer();
    let threads = processes.length;
    let own = 0;
    let mapped = 0;
    for (const folder of processes) {
      const use = useOf(folder);
      threads += use.otherThreads;
      own += use.ownBytes;
      mapped += use.sharedBytes;
      if (threads > this.#limits.processes) throw refusal("too-many-processes");
      await pause();
    }
    // Shared memory that no process has mapped shows only in the machine's total.
    const bytes = own + Math.max(mapped, sharedMemory() - this.#atStart.shared);
    // Using more than is still free means that the command has taken over half of what was free before.
    if (bytes > Math.min(this.#limits.memoryBytes, freemem())) throw refusal("too-much-memory");
  }

  async #checkLayers(isolation: Isolation, removed: LayerSize): Promise<void> {
    const { bytes, isWhole } = await isolation.measure();
    const lost = await this.#lostBytes();
    if (
      Math.max(bytes + removed.bytes, isWhole && removed.isWhole ? 0 : lost) >
      Math.max(0, this.#limits.layerBytes)
    )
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
export async function checkDisk(folder: string, { spareBytes }: Limits): Promise<number> {
  const { bavail, bsize, files, ffree } = await statfs(folder);
  // File systems that make inodes as needed report none.
  if (bavail * bsize < spareBytes || (files > 0 && ffree < SPARE_INODES)) throw refusal("disk-full");
  return bavail * bsize;
}

/** The bytes that a process has in use. */
export function memoryOf(pid: number): number {
  const { ownBytes, sharedBytes } = useOf(`/proc/${pid}`);
  return ownBytes + sharedBytes;
}
