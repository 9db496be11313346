import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { stateFolder } from "../../base/files/folders.ts";
import { isAbandoned, ownName, shortHash } from "../../overlay/owner.ts";
import { Conflict } from "./conflict.ts";

const MAX_WAIT_MS = 2000;
/** Far longer than any apply takes. */
export const APPLY_PATIENCE_MS = 5 * 60 * 1000;

/**
 * Runs `work` while no other forerun changes this project. Each contender leaves a claim and goes ahead if it
 * then sees no other. A claim names its process, so a killed process holds nobody up. A lock that expires by
 * age would.
 */
export async function withProjectLock<T>(root: string, work: () => Promise<T>): Promise<T> {
  const folder = join(stateFolder(), "locks");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const project = shortHash(root);
  const mine = `${project}.${ownName()}.${randomUUID()}`;
  const deadline = performance.now() + MAX_WAIT_MS;
  do {
    try {
      writeFileSync(join(folder, mine), "");
      const rivals = liveClaims(folder).filter((name) => name !== mine && name.startsWith(project));
      if (rivals.length === 0) return await work();
    } finally {
      withdraw(join(folder, mine));
    }
    await setTimeout(1 + Math.random() * 10);
  } while (performance.now() < deadline);
  throw new Conflict(root, "busy", "is being changed by another forerun");
}

function liveClaims(folder: string): string[] {
  return readdirSync(folder).filter((name) => {
    const abandoned = isAbandoned(name.split(".")[1] ?? "", join(folder, name), APPLY_PATIENCE_MS);
    if (abandoned) withdraw(join(folder, name));
    return !abandoned;
  });
}

function withdraw(claim: string): void {
  try {
    rmSync(claim, { force: true });
  } catch {
    // The work's own outcome matters more, and the claim lapses with its process.
  }
}
