import { readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cacheFolder } from "../base/files/folders.ts";

export const PI = "@earendil-works/pi-coding-agent";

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
  devDependencies: Record<string, string>;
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
  const { fetchPackage } = await import("./fetch-package.ts");
  say(`forerun: fetching pi from npm into ${folder}, once.`);
  try {
    await fetchPackage(PI, testedPi(), (fetched) => {
      // Another forerun may have finished first, and be running from its copy.
      if (installedPi()) return;
      rmSync(folder, { recursive: true, force: true });
      renameSync(fetched, folder);
    });
    return findPi();
  } catch (error) {
    const remedy = `Try again, or install ${PI}@${oldestPi()} or later where forerun is installed.`;
    throw new Error(`could not fetch pi. ${remedy}\n${(error as Error).message}`);
  }
}

function testedPi(): string {
  return ownManifest().devDependencies[PI] ?? "latest";
}

function oldestPi(): string {
  return ownManifest().peerDependencies[PI]?.replace(">=", "") ?? "";
}

/** Each release of forerun fetches anew, so that updating forerun updates pi. */
function fetchedFolder(): string {
  return join(cacheFolder(), `pi-for-${ownManifest().version}`);
}

/** A numeric `localeCompare` would do, but loading its collation tables adds 20 ms to pi's start. */
function isAtLeast(version: string, oldest: string): boolean {
  const has = version.split(".").map((part) => Number.parseInt(part, 10));
  const gaps = oldest.split(".").map((part, at) => (has[at] ?? 0) - Number(part));
  return (gaps.find((gap) => gap !== 0) ?? 0) >= 0;
}

function piAt(locate: () => string): Pi | undefined {
  try {
    const manifest = locate();
    const { version, bin } = JSON.parse(readFileSync(manifest, "utf8")) as Manifest;
    return isAtLeast(version, oldestPi())
      ? { version, bin: join(manifest, "..", bin.pi), manifest }
      : undefined;
  } catch {
    return undefined;
  }
}
