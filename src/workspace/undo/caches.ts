import { homedir } from "node:os";
import { join, sep } from "node:path";
import { isInside } from "../../base/files/inside.ts";

const NAMES = new Set(
  `node_modules __pycache__ .cache .pytest_cache .mypy_cache .ruff_cache .eslintcache .turbo .parcel-cache
   .next .gradle`.split(/\s+/),
);
const IN_HOME = [".npm", ".cargo/registry", ".m2/repository", "go/pkg", "Library/Caches"];

/** The cache that a path is in, which its tool fills again by itself. */
export function cacheOf(path: string, root: string): string | undefined {
  const names = path.split(sep);
  const first = isInside(root, path) ? root.split(sep).length : 0;
  const at = names.findIndex((name, index) => index >= first && NAMES.has(name));
  if (at >= 0) return names.slice(0, at + 1).join(sep);
  if (first > 0) return undefined;
  return IN_HOME.map((name) => join(homedir(), name)).find((folder) => isInside(folder, path));
}
