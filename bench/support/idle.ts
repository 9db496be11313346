import { setTimeout } from "node:timers/promises";

const PAUSE_MS = 300;

/** Stands for the time in which the user reads: until this process uses less than that share of a core. */
export async function untilIdle(share = 0.03): Promise<void> {
  for (let usedMs = Number.POSITIVE_INFINITY; usedMs > share * PAUSE_MS; ) {
    const before = process.cpuUsage();
    await setTimeout(PAUSE_MS);
    const { user, system } = process.cpuUsage(before);
    usedMs = (user + system) / 1000;
  }
}
