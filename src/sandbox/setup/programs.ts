import { constants } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import envPaths from "env-paths";
import { mayAccess } from "../../base/files/node.ts";
import { outputOf } from "../../base/process.ts";

export interface Programs {
  bwrap: string;
  strace: string;
}

export type ProgramSearch =
  { kind: "found"; path: string; version: string } | { kind: "lacking"; problem: string };

/** These versions brought `--overlay` and `--decode-pids`. */
const NEEDED = {
  bwrap: { title: "bubblewrap", least: "0.11" },
  strace: { title: "strace", least: "5.15" },
} as const;

/** What conda-forge is asked for. */
export const PACKAGES = Object.values(NEEDED).map(({ title, least }) => `${title}>=${least}`);

export function sandboxFolder(): string {
  return join(process.env.FORERUN_CACHE_DIR ?? envPaths("forerun", { suffix: "" }).cache, "sandbox");
}

/** Relative PATH entries are passed over: they would let a project supply its own sandbox. */
export function executablesNamed(name: string, first: readonly string[] = []): string[] {
  const folders = [...first, ...(process.env.PATH ?? "").split(delimiter).filter(isAbsolute)];
  return [...new Set(folders)]
    .map((folder) => join(folder, name))
    .filter((path) => mayAccess(path, constants.X_OK));
}

/** The first copy that is new enough, in forerun's cache folder and then on PATH. */
export async function findProgram(name: keyof Programs): Promise<ProgramSearch> {
  const { title, least } = NEEDED[name];
  let problem = `${title} is not installed`;
  for (const path of executablesNamed(name, [join(sandboxFolder(), "bin")])) {
    const version = await versionOf(path);
    if (version === undefined) problem = `${path} does not run`;
    else if (version.localeCompare(least, "en", { numeric: true }) >= 0)
      return { kind: "found", path, version };
    else problem = `${title} ${version} is older than ${least}`;
  }
  return { kind: "lacking", problem };
}

async function versionOf(path: string): Promise<string | undefined> {
  const answer = await outputOf([path, "--version"]).catch(() => undefined);
  return answer?.match(/\d+(\.\d+)+/)?.[0];
}
