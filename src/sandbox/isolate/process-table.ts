import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { timeSlicer } from "../../base/files/slices.ts";
import type { LayerSize } from "./layer-files.ts";

/**
 * A sandbox's processes, as its own /proc lists them. The strace log names them too, but a command can make the
 * reading of the strace log fall seconds behind.
 */
export class ProcessTable {
  readonly #reaper: () => string | undefined;

  /** `reaper` gives the folder in /proc of the sandbox's process 1, once the command has started. */
  constructor(reaper: () => string | undefined) {
    this.#reaper = reaper;
  }

  /** The folder of each of the command's processes. */
  processes(): string[] {
    const reaper = this.#reaper();
    if (reaper === undefined) return [];
    const proc = `${reaper}/root/proc`;
    const names = unlessEnded(() => readdirSync(proc), []);
    return names.flatMap((name) => (Number(name) > 1 ? `${proc}/${name}` : []));
  }

  /** The disk space of files that are open and have no name, which no walk of the layers finds. */
  async removed(): Promise<LayerSize> {
    let isWhole = true;
    const sizes = new Map<string, number>();
    const pause = timeSlicer();
    for (const folder of this.processes().map((process) => `${process}/fd`)) {
      const descriptors = unlessEnded(() => readdirSync(folder), undefined);
      // An undumpable process hides its descriptors.
      isWhole &&= descriptors !== undefined || !existsSync(folder);
      for (const descriptor of descriptors ?? []) {
        const link = `${folder}/${descriptor}`;
        const isRemoved = /^\/(?!memfd:).* \(deleted\)$/s.test(unlessEnded(() => readlinkSync(link), ""));
        const stats = isRemoved && unlessEnded(() => statSync(link), undefined);
        if (stats) sizes.set(`${stats.dev}:${stats.ino}`, stats.blocks * 512);
        await pause();
      }
    }
    return { bytes: [...sizes.values()].reduce((sum, bytes) => sum + bytes, 0), isWhole };
  }
}

/** What the process with this folder in /proc takes. */
export function useOf(folder: string): { otherThreads: number; ownBytes: number; sharedBytes: number } {
  const status = unlessEnded(() => readFileSync(`${folder}/status`, "latin1"), "");
  return {
    otherThreads: Math.max(0, sumOf(status, /^Threads:\s+(\d+)/gm) - 1),
    ownBytes: 1024 * sumOf(status, /^(?:RssAnon|VmSwap|VmPTE):\s+(\d+)/gm),
    sharedBytes: 1024 * sumOf(status, /^RssShmem:\s+(\d+)/gm),
  };
}

/** The machine's memory in memfds, System V segments and tmpfs. */
export function sharedMemory(): number {
  return 1024 * sumOf(readFileSync("/proc/meminfo", "latin1"), /^Shmem:\s+(\d+)/gm);
}

function sumOf(text: string, numbers: RegExp): number {
  return [...text.matchAll(numbers)].reduce((sum, [, value]) => sum + Number(value), 0);
}

function unlessEnded<T>(read: () => T, otherwise: T): T {
  try {
    return read();
  } catch {
    return otherwise;
  }
}
