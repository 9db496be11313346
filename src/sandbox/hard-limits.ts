import { readFileSync } from "node:fs";
import type { Limits } from "./limits.ts";

/**
 * The kernel's limits, by their names in `prlimit`. The limits themselves are watched from outside; these bound what a command can do
 * between two looks. The strace log shows when one is reached.
 */
export function hardLimits({ layerBytes, logBytes, processes }: Limits): {
  nproc: number;
  fsize: number;
  core: number;
} {
  const table = readFileSync("/proc/self/limits", "latin1");
  const current = (name: string): number[] =>
    (new RegExp(`^Max ${name} +(\\w+) +(\\w+)`, "m").exec(table) ?? [])
      .slice(1)
      .map((value) => (value === "unlimited" ? Infinity : Number(value)));
  // The kernel counts all of the user's threads against this limit, and it does not apply to root.
  const threads = Number(/\/(\d+)/.exec(readFileSync("/proc/loadavg", "latin1"))?.[1]);
  return {
    nproc: Math.min(threads + 2 * processes, ...current("processes")),
    fsize: Math.min(2 * Math.max(layerBytes, logBytes), ...current("file size")),
    // At exactly one byte, the kernel hands no crash to the system's reporter, which would record it outside.
    core: Math.min(1, ...current("core file size").slice(1)),
  };
}
