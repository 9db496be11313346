import { copyFile, mkdir, readdir, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Entry } from "../../base/files/change.ts";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";

/** Builds at `target`, out of symlinks, git's `common` folder as the entries would leave it. */
export async function linkFutureGit(
  { own, common }: { own: string; common: string },
  entries: ReadonlyMap<string, Entry>,
  target: string,
): Promise<void> {
  const changed = [...entries.keys()].filter((path) => isInside(common, path));
  const names = new Map<string, Set<string>>();
  // HEAD is copied: git does not accept a repository whose HEAD is a symlink to another folder.
  for (let path of [...changed, join(own, "HEAD"), join(common, "HEAD")]) {
    for (; path !== common; path = dirname(path))
      names.set(dirname(path), (names.get(dirname(path)) ?? new Set<string>()).add(basename(path)));
  }
  const build = async (path: string, to: string): Promise<void> => {
    const now = realNode(path);
    const node = entries.get(path) ?? now;
    const source = "blob" in node ? node.blob : path;
    if (node.kind === "dir" && names.has(path)) {
      await mkdir(to);
      const present = now.kind === "dir" ? await readdir(path) : [];
      for (const name of new Set([...present, ...(names.get(path) ?? [])]))
        await build(join(path, name), join(to, name));
    } else if (node.kind === "dir" && now.kind !== "dir") await mkdir(to);
    else if (node.kind === "file" && basename(path) === "HEAD") await copyFile(source, to);
    else if (node.kind !== "absent") await symlink(source, to);
  };
  await build(common, target);
}
