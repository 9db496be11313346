import { dirname, join, relative } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { isPresent } from "../../base/files/node.ts";
import { runProcess } from "../../base/process.ts";
import { nameOf } from "../../policy/users-files.ts";
import { FOLDER_MARKS, type Remade, remadeKind } from "../losses/remade.ts";

/** The cache that a path is or is in, which its tool fills again by itself. */
export function cacheOf(path: string, root: string): string | undefined {
  const cache = outermost("cache", path, root);
  if (cache) return cache;
  const output = outputOf(path, root);
  return output && FOLDER_MARKS.some((mark) => isPresent(join(output, mark))) ? output : undefined;
}

/** The folder or file, at or above a path, that is named like a build's output. People use such names too. */
export function outputOf(path: string, root: string): string | undefined {
  return outermost("ignored", path, root) ?? outermost("built", path, root);
}

function outermost(kind: Remade, path: string, root: string): string | undefined {
  const isFolderOfKind = (folder: string): boolean => remadeKind(`${nameOf(folder, root)}/`) === kind;
  let top = path;
  while (dirname(top) !== top && isFolderOfKind(dirname(top))) top = dirname(top);
  return top !== path || remadeKind(nameOf(path, root)) === kind || isFolderOfKind(path) ? top : undefined;
}

/** Those of the paths that git ignores. Empty where there is no git or no repository. */
export async function gitIgnored(paths: readonly string[], root: string): Promise<Set<string>> {
  const inside = paths.filter((path) => isInside(root, path));
  // With `./` before it, a name that starts with a colon is not read as a pattern.
  const names = new Map(inside.map((path) => [`./${relative(root, path)}`, path]));
  if (names.size === 0) return new Set();
  const argv = ["git", "-c", "core.fsmonitor=", "check-ignore", "--stdin", "-z"];
  const input = [...names.keys()].join("\0");
  const result = await runProcess(argv, { cwd: root, input }).catch(() => undefined);
  const printed = result?.stdout.toString().split("\0") ?? [];
  return new Set(printed.flatMap((name) => names.get(name) ?? []));
}
