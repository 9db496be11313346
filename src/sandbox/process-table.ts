import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { timeSlicer } from "../base/files/slices.ts";
import type { ProcessUse, Written } from "./isolation.ts";

/**
 * The folder of each process in bubblewrap's own /proc, given that of its process 1. The strace log names them
 * too, but a command can make the reading of the strace log fall seconds behind.
 */
export function processesUnder(reaper: string | undefined): string[] {
  return reaper === undefined ? [] : processesIn(`${reaper}/root/proc`);
}

/** The folder in /proc of each process of a group that has not ended. */
export async function processesInGroup(group: number | undefined): Promise<string[]> {
  const pause = timeSlicer();
  const members: string[] = [];
  for (const folder of processesIn("/proc")) {
    const stat = unlessEnded(() => readFileSync(`${folder}/stat`, "latin1"), "");
    const [state, , itsGroup] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 3);
    if (Number(itsGroup) === group && state !== "Z") members.push(folder);
    await pause();
  }
  return members;
}

export async function usesOf(folders: readonly string[]): Promise<ProcessUse[]> {
  const pause = timeSlicer();
  const uses: ProcessUse[] = [];
  for (const folder of folders) {
    const status = unlessEnded(() => readFileSync(`${folder}/status`, "latin1"), "");
    uses.push({
      program: /^Name:\s+(.*)/.exec(status)?.[1] ?? "",
      threads: Math.max(1, sumOf(status, /^Threads:\s+(\d+)/gm)),
      ownBytes: 1024 * sumOf(status, /^(?:RssAnon|VmSwap|VmPTE):\s+(\d+)/gm),
      sharedBytes: 1024 * sumOf(status, /^RssShmem:\s+(\d+)/gm),
    });
    await pause();
  }
  return uses;
}

/** The disk space of files that these processes have open and that have no name, which no walk finds. */
export async function removedFiles(processes: readonly string[]): Promise<Written> {
  let isWhole = true;
  const sizes = new Map<string, number>();
  const pause = timeSlicer();
  for (const folder of processes.map((process) => `${process}/fd`)) {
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

/** The machine's memory in memfds, System V segments and tmpfs. macOS does not say. */
export function sharedMemory(): number {
  const table = unlessEnded(() => readFileSync("/proc/meminfo", "latin1"), "");
  return 1024 * sumOf(table, /^Shmem:\s+(\d+)/gm);
}

function processesIn(proc: string): string[] {
  return unlessEnded(() => readdirSync(proc), []).flatMap((name) =>
    Number(name) > 1 ? `${proc}/${name}` : [],
  );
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
