import { constants } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { cacheFolder } from "../../base/files/folders.ts";
import { mayAccess } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import { outputOf } from "../../base/process.ts";

export interface Programs {
  bwrap: string;
  strace: string;
}

export type ProgramSearch =
  { kind: "found"; path: string; version: string } | { kind: "lacking"; problem: string };

/** These versions brought `--perms` and `--decode-pids`. */
const NEEDED = {
  bwrap: { title: "bubblewrap", least: "0.5" },
  strace: { title: "strace", least: "5.15" },
} as const;

/** What conda-forge is asked for. */
export const PACKAGES = Object.values(NEEDED).map(({ title, least }) => `${title}>=${least}`);

export function sandboxFolder(): string {
  return join(cacheFolder(), "sandbox");
}

/** Relative PATH entries are passed over: they would let a project supply its own sandbox. */
export function executablesNamed(name: string, first: readonly string[] = []): string[] {
  const folders = [...first, ...(process.env.PATH ?? "").split(delimiter).filter(isAbsolute)];
  return [...new Set(folders)]
    .map((folder) => join(folder, name))
    .filter((path) => mayAccess(path, constants.X_OK));
}

export const SYSTEM_BWRAP = "/usr/bin/bwrap";
/** Where the remedy for AppArmor puts a copy of the system's bubblewrap that only root can change. */
export const PERMITTED_BWRAP = "/usr/local/libexec/forerun/bwrap";

/** A program that every Linux has, even where PATH leaves it out. */
export function systemProgram(name: string): string | undefined {
  return executablesNamed(name, ["/usr/bin", "/bin"])[0];
}

/**
 * Each copy that is new enough, and last of all what is wrong with the rest. The system's come first, so that
 * one in forerun's cache folder never hides them.
 */
export async function* copiesOf(name: keyof Programs): AsyncGenerator<ProgramSearch> {
  const { title, least } = NEEDED[name];
  let problem = `${title} is not installed`;
  const own = [dirname(PERMITTED_BWRAP), join(sandboxFolder(), "bin")].map((folder) => join(folder, name));
  const paths = [...executablesNamed(name), ...own.filter((path) => mayAccess(path, constants.X_OK))];
  for (const path of new Set(paths.map(realPath))) {
    const version = await versionOf(path);
    if (version === undefined) problem = `${path} does not run`;
    else if (isAtLeast(version, least)) yield { kind: "found", path, version };
    else problem = `${title} ${version} is older than ${least}`;
  }
  yield { kind: "lacking", problem };
}

export async function findProgram(name: keyof Programs): Promise<ProgramSearch> {
  return (await copiesOf(name).next()).value;
}

export function isAtLeast(version: string, least: string): boolean {
  return version.localeCompare(least, "en", { numeric: true }) >= 0;
}

async function versionOf(path: string): Promise<string | undefined> {
  const answer = await outputOf([path, "--version"]).catch(() => undefined);
  return answer?.match(/\d+(\.\d+)+/)?.[0];
}
