import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../base/error.ts";
import { cacheFolder } from "../base/files/folders.ts";
import { TESTED_VERSION } from "../hosts/claude/settings.ts";
import { fetchPackage } from "./fetch-package.ts";

export const PLUGIN = fileURLToPath(new URL("../../src/hosts/claude/mod", import.meta.url));

/** Fetched into the cache folder once. */
export async function testedClaude(say: (line: string) => void): Promise<string> {
  const program = join(cacheFolder(), `claude-code-${TESTED_VERSION}`);
  if (existsSync(program)) return program;
  say(`forerun: fetching Claude Code ${TESTED_VERSION} from npm into ${program}, once.`);
  // `@anthropic-ai/claude-code` only picks this build, in its install script.
  const name = `@anthropic-ai/claude-code-${process.platform}-${process.arch}`;
  const keep = (folder: string): void => renameSync(join(folder, "node_modules", name, "claude"), program);
  await fetchPackage(name, TESTED_VERSION, keep).catch((error: unknown) => {
    throw new Error(`could not fetch Claude Code. Try again.\n${messageOf(error)}`);
  });
  return program;
}
