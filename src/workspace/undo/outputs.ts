import { dirname, relative } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { runProcess } from "../../base/process.ts";
import { nameOf } from "../../policy/users-files.ts";
import { remadeKind } from "../losses/remade.ts";

/** The outermost folder or file, at or above a path, that is named like a build's output. People use such names too. */
export function outputOf(path: string, root: string): string | undefined {
  const isOutput = (name: string): boolean => remadeKind(name) === "ignored" || remadeKind(name) === "built";
  const isOutputFolder = (folder: string): boolean => isOutput(`${nameOf(folder, root)}/`);
  let top = path;
  while (dirname(top) !== top && isOutputFolder(dirname(top))) top = dirname(top);
  return isOutputFolder(top) || isOutput(nameOf(top, root)) ? top : undefined;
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
