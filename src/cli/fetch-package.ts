import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder } from "../base/files/folders.ts";
import { outputOf } from "../base/process.ts";

const TIMEOUT_MS = 15 * 60_000;
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** The npm on PATH may run on an older Node than the package will. */
const FLAGS = ["--prefix=.", "--global=false", "--ignore-scripts", "--engine-strict=false", "--no-audit"];

/**
 * Installs a package from npm in a folder apart, within the cache folder. `keep` renames what it wants out of
 * there, so that nobody sees half an install. The rest is removed.
 */
export async function fetchPackage(
  name: string,
  range: string,
  keep: (folder: string) => void,
): Promise<void> {
  mkdirSync(cacheFolder(), { recursive: true });
  const cwd = mkdtempSync(join(cacheFolder(), "fetching-"));
  const stop = new AbortController();
  const interrupt = (): void => stop.abort(new Error("It was interrupted."));
  for (const signal of STOP_SIGNALS) process.on(signal, interrupt);
  try {
    writeFileSync(join(cwd, "package.json"), JSON.stringify({ dependencies: { [name]: range } }));
    // Windows's npm is a batch file.
    const npm = process.platform === "win32" ? ["cmd", "/c", "npm"] : ["npm"];
    const options = { cwd, signal: stop.signal, timeoutMs: TIMEOUT_MS };
    await outputOf([...npm, "install", ...FLAGS, "--loglevel=error"], options);
    keep(cwd);
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
    rmSync(cwd, { recursive: true, force: true, maxRetries: 3 });
  }
}
