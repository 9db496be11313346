import { mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../base/error.ts";
import { cacheFolder } from "../base/files/folders.ts";
import { outputOf } from "../base/process.ts";

export const PI = "@earendil-works/pi-coding-agent";
const FETCH_TIMEOUT_MS = 15 * 60_000;
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export interface Pi {
  version: string;
  /** pi's own command. */
  bin: string;
  /** The path of its package.json. */
  manifest: string;
}

interface Manifest {
  version: string;
  bin: { pi: string };
  peerDependencies: Record<string, string>;
}

export function ownManifest(): Manifest {
  return JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
}

/** The pi that is installed beside forerun if it is new enough, or else the one that `ensurePi` fetched. */
export function installedPi(): Pi | undefined {
  return (
    // pi exports neither its package.json nor its bundle, so both are found from its main entry.
    piAt(() => fileURLToPath(new URL("../package.json", import.meta.resolve(PI)))) ??
    piAt(() => join(fetchedFolder(), "node_modules", PI, "package.json"))
  );
}

export function findPi(): Pi {
  const pi = installedPi();
  if (!pi) throw new Error(`${PI} is not installed`);
  return pi;
}

/** pi is several times the size of the library, so only the commands that start it fetch it. */
export async function ensurePi(say: (line: string) => void): Promise<Pi> {
  const known = installedPi();
  if (known) return known;
  const folder = fetchedFolder();
  say(`forerun: fetching pi from npm into ${folder}, once.`);
  try {
    await fetchInto(folder);
    return findPi();
  } catch (error) {
    const remedy = `Try again, or install ${PI}@${oldestPi()} or later where forerun is installed.`;
    throw new Error(`could not fetch pi. ${remedy}\n${messageOf(error)}`);
  }
}

function oldestPi(): string {
  return ownManifest().peerDependencies[PI]?.replace(">=", "") ?? "";
}

/** Each release of forerun fetches anew, so that updating forerun updates pi. */
function fetchedFolder(): string {
  return join(cacheFolder(), `pi-for-${ownManifest().version}`);
}

function piAt(locate: () => string): Pi | undefined {
  try {
    const manifest = locate();
    const { version, bin } = JSON.parse(readFileSync(manifest, "utf8")) as Manifest;
    const isNewEnough = version.localeCompare(oldestPi(), "en", { numeric: true }) >= 0;
    return isNewEnough ? { version, bin: join(manifest, "..", bin.pi), manifest } : undefined;
  } catch {
    return undefined;
  }
}

/** Installs in a folder apart and moves it into place, so that nobody sees half an install. */
async function fetchInto(folder: string): Promise<void> {
  mkdirSync(cacheFolder(), { recursive: true });
  const cwd = mkdtempSync(`${folder}-`);
  const stop = new AbortController();
  const interrupt = (): void => stop.abort(new Error("It was interrupted."));
  for (const name of STOP_SIGNALS) process.on(name, interrupt);
  try {
    writeFileSync(join(cwd, "package.json"), JSON.stringify({ dependencies: { [PI]: `^${oldestPi()}` } }));
    // Windows's npm is a batch file. The npm on PATH may run on an older Node than pi will.
    const npm = process.platform === "win32" ? ["cmd", "/c", "npm"] : ["npm"];
    const flags = ["--prefix=.", "--global=false", "--ignore-scripts", "--engine-strict=false", "--no-audit"];
    const options = { cwd, signal: stop.signal, timeoutMs: FETCH_TIMEOUT_MS };
    await outputOf([...npm, "install", ...flags, "--loglevel=error"], options);
    // Another forerun may have finished first, and be running from its copy.
    if (installedPi()) return;
    rmSync(folder, { recursive: true, force: true });
    renameSync(cwd, folder);
  } finally {
    for (const name of STOP_SIGNALS) process.off(name, interrupt);
    rmSync(cwd, { recursive: true, force: true, maxRetries: 3 });
  }
}
