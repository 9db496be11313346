import { dirname, join, relative, sep } from "node:path";
import { isPresent } from "../../base/files/node.ts";

export interface GitRole {
  /** The git folder that the path is in. */
  folder: string;
  /** Lower goes first. Files outside git's folder are 0. */
  rank: number;
  /** The lock that git takes to replace this file. */
  lock?: string;
  isObject: boolean;
}

/**
 * The order in which git's files are applied, so that a git that runs meanwhile never finds a reference to
 * something that is not there yet. The first matching row counts, and its pattern captures the file to lock.
 */
const ROLES: readonly { pattern: RegExp; rank: number; why: string }[] = [
  { pattern: /^objects\/(?:info\/|.*\.idx$)/, rank: -1, why: "objects/pack/p.idx announces its pack" },
  { pattern: /^objects(?:\/|$)/, rank: -2, why: "objects/ab/cd is named by the index and refs" },
  { pattern: /^(index|config|config\.worktree|shallow)$/, rank: 1, why: "index names objects" },
  { pattern: /^logs\/(HEAD|refs\/.+)$/, rank: 2, why: "logs/HEAD is written under its ref's lock" },
  { pattern: /^(packed-refs|reftable\/tables\.list)$/, rank: 3, why: "packed-refs replaces loose refs" },
  { pattern: /^(refs\/.+)$/, rank: 4, why: "refs/heads/main publishes the commit" },
  { pattern: /^([A-Z_]*HEAD)$/, rank: 5, why: "HEAD names a ref" },
];
/** An object may go only when nothing names it any more. */
const OBJECT_REMOVAL_RANK = 6;

/** Returns a function that says what git uses a path for, or undefined if it is not in a git folder. */
export function gitRoles(): (path: string, isRemoval: boolean) => GitRole | undefined {
  const known = new Map<string, string | undefined>();
  const gitFolderOf = (folder: string): string | undefined => {
    if (!known.has(folder)) {
      const above = (): string | undefined =>
        dirname(folder) === folder ? undefined : gitFolderOf(dirname(folder));
      known.set(folder, isGitFolder(folder) ? folder : above());
    }
    return known.get(folder);
  };
  return (path, isRemoval) => {
    const folder = gitFolderOf(dirname(path));
    if (folder === undefined) return undefined;
    const name = relative(folder, path).replaceAll(sep, "/");
    const row = ROLES.find(({ pattern }) => pattern.test(name));
    if (!row) return { folder, rank: 0, isObject: false };
    const isObject = row.rank < 0;
    const locked = row.pattern.exec(name)?.[1];
    const lock = locked && join(folder, `${locked}.lock`);
    return { folder, rank: isObject && isRemoval ? OBJECT_REMOVAL_RANK : row.rank, lock, isObject };
  };
}

/** Judged by content: the folders of submodules, worktrees and bare repositories are not called `.git`. */
function isGitFolder(folder: string): boolean {
  const has = (name: string): boolean => isPresent(join(folder, name));
  return has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
}
