import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** Undefined if the path cannot be resolved to its end. */
export function realPathOf(path: string): string | undefined {
  try {
    // Throwing costs ten times as much as asking.
    return existsSync(path) ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}

/** Resolves the symlinks in as much of the path as exists, and keeps the rest as written. */
export function realPath(path: string): string {
  return realPathOf(path) ?? (dirname(path) === path ? path : join(realPath(dirname(path)), basename(path)));
}
