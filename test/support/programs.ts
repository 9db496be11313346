import { executablesNamed } from "../../src/sandbox/setup/programs.ts";

/** What some tests run and a machine may lack. `.ci/run` installs them all. */
export const OPTIONAL_PROGRAMS = [
  "curl",
  "flock",
  "gcc",
  "getfattr",
  "ip",
  "lsof",
  "make",
  "perl",
  "ps",
  "python3",
  "setfattr",
  "sqlite3",
  "unshare",
  "zsh",
];

/** Whether any of these is missing: `test.skipIf(lacks("make"))`. */
export function lacks(...programs: string[]): boolean {
  return programs.some((name) => executablesNamed(name).length === 0);
}

/** Whether these scripts name an optional program that is missing: `skip(lacksFor(setup, command))`. */
export function lacksFor(...scripts: unknown[]): boolean {
  const words = new Set(JSON.stringify(scripts).split(/\\[nt]|[^\w-]/));
  return lacks(...OPTIONAL_PROGRAMS.filter((name) => words.has(name)));
}
