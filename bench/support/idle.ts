import { setTimeout } from "node:timers/promises";

/** Stands for the time in which the user reads: until this process has nothing left to do. */
export async function untilIdle(): Promise<void> {
  for (let used = Number.POSITIVE_INFINITY; used > 10_000; ) {
    const before = process.cpuUsage();
    await setTimeout(300);
    const { user, system } = process.cpuUsage(before);
    used = user + system;
  }
}
