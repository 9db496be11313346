import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { isPresent } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import { nameOf } from "../../policy/users-files.ts";
import { CACHE_VARIABLES, FOLDER_MARKS, remadeKind } from "./remade.ts";

/**
 * Gives the outermost cache that a path is or is in, which its tool fills again by itself. The warnings, the preview
 * and undo all ask this. Answers are remembered, so each pass over the files makes its own function.
 */
export function cachesIn(root: string): (path: string) => string | undefined {
  const home = realPath(homedir());
  const named = CACHE_VARIABLES.flatMap((name) => process.env[name] || []).map((folder) => realPath(folder));
  const known = new Map<string, string | undefined>();
  const isNamedCache = (path: string): boolean => remadeKind(`${nameOf(path, root)}/`) === "cache";
  const isCache = (folder: string): boolean =>
    isNamedCache(folder) ||
    named.includes(folder) ||
    FOLDER_MARKS.some((mark) => isPresent(join(folder, mark)));

  function around(folder: string): string | undefined {
    if (isInside(folder, root) || isInside(folder, home)) return undefined;
    if (!known.has(folder))
      known.set(folder, around(dirname(folder)) ?? (isCache(folder) ? folder : undefined));
    return known.get(folder);
  }
  return (path) =>
    around(dirname(path)) ??
    (remadeKind(nameOf(path, root)) === "cache" || isNamedCache(path) ? path : undefined);
}
