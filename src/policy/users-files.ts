import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, sep } from "node:path";
import { isInside } from "../base/files/inside.ts";

/** Whether a changed path is one of the project's own files: not git's, and not a cache or temporary file outside. */
export function isUsersFile(path: string, root: string): boolean {
  if (!isInside(root, path)) return false;
  for (let at = path; at !== root; at = dirname(at)) if (isGitFolder(at)) return false;
  return true;
}

/** A path as it is shown: from the project, from `~`, or whole. */
export function nameOf(path: string, root: string): string {
  if (isInside(root, path)) return relative(root, path).replaceAll(sep, "/") || ".";
  const home = homedir();
  const isAtHome = home !== sep && isInside(home, path);
  return (isAtHome ? join("~", relative(home, path)) : path).replaceAll(sep, "/");
}

/** A repository can have any name, such as `.bare`, so it is also known by what git itself looks for. */
function isGitFolder(path: string): boolean {
  return (
    basename(path) === ".git" || ["HEAD", "objects", "refs"].every((name) => existsSync(join(path, name)))
  );
}
