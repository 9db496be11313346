import { readFileSync } from "node:fs";
import { devNull } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import type { Change } from "../../base/files/change.ts";
import { readOnlyObjects } from "../../base/files/git-objects.ts";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import { outputOf } from "../../base/process.ts";

/**
 * An index written in the sandbox describes the overlay's inodes, so git's plumbing would call the
 * applied files modified. Never throws: at worst the next `git status` does the same.
 */
export async function refreshGitIndex(root: string): Promise<void> {
  try {
    const names = (await git(root, ["config", "--list", "--name-only", "-z"], [])).split("\0");
    // Each of these would have the refresh run a program. A filtered file just stays unrefreshed.
    const settings: Setting[] = [
      ["core.fsmonitor", ""],
      ["core.hooksPath", devNull],
      ...names.filter((name) => name.startsWith("filter.")).map((name): Setting => [name, ""]),
    ];
    // `-c` works in every git, but cannot say a name that holds an equals sign.
    if (settings.some(([name]) => name.includes("="))) return;
    await git(root, ["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"], settings);
  } catch {
    // No git, no repository, or a held lock.
  }
}

/** Refreshes each index that a step changed in a submodule, worktree or other repository in the project. */
export async function refreshInnerIndexes(changes: readonly Change[], root: string): Promise<void> {
  for (const { path, entry } of changes) {
    if (entry.kind !== "file" || basename(path) !== "index" || !isInside(root, path)) continue;
    const folder = dirname(path);
    const has = (name: string): boolean => realNode(join(folder, name)).kind === "file";
    if (!has("HEAD")) continue;
    // A linked worktree's folder names its `.git` file. A submodule's settings lead git to its work tree.
    const dotGit = has("gitdir")
      ? resolve(folder, readFileSync(join(folder, "gitdir"), "utf8").trimEnd())
      : folder;
    const workTree = basename(dotGit) === ".git" ? dirname(dotGit) : folder;
    if (workTree !== root) await refreshGitIndex(workTree);
  }
}

/** Of the objects that `ids` and the index file `index` name, those that the repository does not have. */
export async function missingObjects(
  gitFolder: string,
  ids: readonly string[],
  index?: string,
): Promise<string[]> {
  const git = ["git", `--git-dir=${gitFolder}`, "-c", "core.fsmonitor="];
  const objects = await outputOf([...git, "rev-parse", "--git-path", "objects"], { cwd: gitFolder });
  const readOnly = readOnlyObjects(resolve(gitFolder, objects.trimEnd()));
  const env = { ...process.env, ...readOnly, GIT_ALLOW_PROTOCOL: "", GIT_INDEX_FILE: index };
  const staged = index ? await outputOf([...git, "ls-files", "--stage"], { cwd: gitFolder, env }) : "";
  // Mode 160000 is a submodule's commit, which lies in another repository.
  const all = [...ids, ...(staged.match(/(?<=^1[02]\d{4} )\w+/gm) ?? [])];
  const input = all.map((id) => `${id}\n`).join("");
  const found = await outputOf([...git, "cat-file", "--batch-check"], { cwd: gitFolder, env, input });
  return found.match(/^\w+(?= missing$)/gm) ?? [];
}

type Setting = [name: string, value: string];

async function git(cwd: string, args: string[], settings: Setting[]): Promise<string> {
  const overrides = settings.flatMap(([name, value]) => ["-c", `${name}=${value}`]);
  // With no protocol allowed, a partial clone cannot fetch a missing object.
  const env = { ...process.env, GIT_ALLOW_PROTOCOL: "" };
  return outputOf(["git", ...overrides, ...args], { cwd, env });
}
