import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { cacheFolder } from "../../src/base/files/folders.ts";
import { outputOf } from "../../src/base/process.ts";

/**
 * The oldest bubblewrap that apt offers, unpacked in the cache folder and not installed: 0.8 on Debian 12, 0.9 on
 * Ubuntu 24.04. Undefined where apt has none.
 */
export async function oldBubblewrap(): Promise<string | undefined> {
  const program = join(cacheFolder(), "old-bubblewrap");
  if (existsSync(program)) return program;
  await mkdir(cacheFolder(), { recursive: true });
  const cwd = await mkdtemp(`${program}-`);
  try {
    const offers = await outputOf(["apt-cache", "madison", "bubblewrap"], { timeoutMs: 60_000 });
    const oldest = offers.trim().split("\n").at(-1)?.split("|")[1]?.trim();
    await outputOf(["apt-get", "download", `bubblewrap=${oldest}`], { cwd, timeoutMs: 60_000 });
    await outputOf(["dpkg", "-x", ...(await readdir(cwd)), "."], { cwd });
    await rename(join(cwd, "usr/bin/bwrap"), program);
    return program;
  } catch {
    console.error("apt offers no bubblewrap: the tests of its older versions are skipped.");
    return undefined;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
