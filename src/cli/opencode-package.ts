import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../base/error.ts";
import { cacheFolder } from "../base/files/folders.ts";
import { fetchPackage } from "./fetch-package.ts";
import { installedHost } from "./installed-host.ts";

/** The release that the tests run. */
const TESTED_VERSION = "2.2.5";

/** OpenCode 1 has another plugin API, and does not load forerun. */
export function isTooOld(version: string | undefined): boolean {
  return /^[01]\./.test(version ?? "");
}

/** The user's OpenCode if it can load forerun, or else the one that the tests run. */
export async function ensureOpenCode(say: (line: string) => void): Promise<string> {
  const { program, version } = (await installedHost("opencode")) ?? {};
  return program && version && !isTooOld(version) ? program : testedOpenCode(say);
}

/** Fetched into the cache folder once. */
export async function testedOpenCode(say: (line: string) => void): Promise<string> {
  const program = join(cacheFolder(), `opencode-${TESTED_VERSION}`);
  if (existsSync(program)) return program;
  say(`forerun: fetching OpenCode ${TESTED_VERSION} from npm into ${program}, once.`);
  // `@opencode/cli` would fetch three builds of 240 MB, to pick one in its install script.
  const name = `@opencode/cli-${process.platform}-${process.arch}`;
  const keep = (folder: string): void =>
    renameSync(join(folder, "node_modules", name, "bin/opencode"), program);
  await fetchPackage(name, TESTED_VERSION, keep).catch((error: unknown) => {
    const remedy = `Try again, or put OpenCode ${TESTED_VERSION} on your PATH.`;
    throw new Error(`could not fetch OpenCode. ${remedy}\n${messageOf(error)}`);
  });
  return program;
}
