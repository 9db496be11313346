import { relative, sep } from "node:path";

/** Whether `path` is `folder` or lies under it. Both are absolute and normalised. */
export function isInside(folder: string, path: string): boolean {
  if (!path.startsWith(folder)) return false;
  return path.length === folder.length || path[folder.length] === sep || folder.endsWith(sep);
}

/** A path as the user would write it. */
export function shortPath(root: string, path: string): string {
  return isInside(root, path) ? relative(root, path) || "." : path;
}
