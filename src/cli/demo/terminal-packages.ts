import { existsSync, renameSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { messageOf } from "../../base/error.ts";
import { cacheFolder } from "../../base/files/folders.ts";
import { fetchPackage } from "../fetch-package.ts";
import { ownManifest } from "../pi-package.ts";

interface Packages {
  "@lydell/node-pty": typeof import("@lydell/node-pty");
  "@xterm/headless": typeof import("@xterm/headless");
}
type Name = keyof Packages;

const NAMES: readonly Name[] = ["@lydell/node-pty", "@xterm/headless"];
const require = createRequire(import.meta.url);

/** From beside forerun, as in a checkout, or else the copy that `ensureTerminalPackages` fetched. */
export function terminalPackage<Which extends Name>(name: Which): Packages[Which] {
  const path = locate(name);
  if (!path) throw new Error(`${name} is not installed`);
  return require(path);
}

/** Only a demo that plays by itself drives a terminal, so no one else installs the packages for that. */
export async function ensureTerminalPackages(say: (line: string) => void): Promise<void> {
  for (const name of NAMES.filter((each) => !locate(each))) {
    const folder = fetchedFolder(name);
    say(`forerun: fetching ${name} from npm into ${folder}, once.`);
    await fetchPackage(name, rangeOf(name), (fetched) => {
      // Another forerun may have finished first.
      if (!existsSync(folder)) renameSync(fetched, folder);
    }).catch((error: unknown) => {
      const remedy = "Try again, or run the demo in a terminal without --headless.";
      throw new Error(`could not fetch ${name}. ${remedy}\n${messageOf(error)}`);
    });
  }
}

function locate(name: Name): string | undefined {
  try {
    return require.resolve(name, { paths: [import.meta.dirname, fetchedFolder(name)] });
  } catch {
    return undefined;
  }
}

function rangeOf(name: Name): string {
  return ownManifest().devDependencies[name] ?? "latest";
}

function fetchedFolder(name: Name): string {
  return join(cacheFolder(), `${name.slice(1).replace("/", "-")}-for-${ownManifest().version}`);
}
