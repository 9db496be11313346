import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isInside } from "../base/files/inside.ts";

/** Whether a changed path is one of the project's own files: not git's, and not a cache or temporary file outside. */
export function isUsersFile(path: string, root: string): boolean {
  if (!isInside(root, path)) return false;
  for (let at = path; at !== root; at = dirname(at)) if (isGitFolder(at)) return false;
  return true;
}

/** A repository can have any name, such as `.bare`, so it is also known by what git itself looks for. */
function isGitFolder(path: string): boolean {
  return (
    basename(path) === ".git" || ["HEAD", "objects", "refs"].every((name) => existsSync(join(path, name)))
  );
}
