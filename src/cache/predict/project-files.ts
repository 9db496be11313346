import fs from "node:fs";
import { isAbsolute, join, relative, sep } from "node:path";
import { disk, type Files } from "./files.ts";

/** `path` relative to `root`, or undefined if it lies outside. */
export function below(root: string, path: string): string | undefined {
  const way = relative(root, path);
  return way.split(sep, 1)[0] === ".." || isAbsolute(way) ? undefined : way;
}

/** The disk, on which whatever is denied or outside `root`, by name or through a symlink, is absent. */
export function projectFiles(root: string, isDenied: (path: string) => boolean): Files {
  let realRoot: string | undefined;

  async function isAllowed(path: string): Promise<boolean> {
    try {
      if (below(root, path) === undefined || isDenied(path)) return false;
      realRoot ??= await fs.promises.realpath(root);
      const real = await fs.promises.realpath(path);
      const way = below(realRoot, real);
      // The root may be a symlink itself, and a rule may be written for either spelling.
      return way !== undefined && !isDenied(real) && !isDenied(join(root, way));
    } catch {
      return false;
    }
  }

  return {
    isFile: async (path) => (await isAllowed(path)) && disk.isFile(path),
    list: async (folder) => ((await isAllowed(folder)) ? disk.list(folder) : []),
    head: async (path) => ((await isAllowed(path)) ? disk.head(path) : ""),
  };
}
