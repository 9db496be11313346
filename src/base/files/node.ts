import { accessSync, type BigIntStats, lstatSync, readlinkSync } from "node:fs";

/** What is at a path, its last component not followed. `source` is where a file's bytes can be read. */
export type Node =
  | { kind: "absent" }
  | { kind: "dir"; mode: number }
  | { kind: "symlink"; target: string }
  | { kind: "special" }
  | { kind: "file"; mode: number; source: string; stats: BigIntStats };

export type FileNode = Extract<Node, { kind: "file" }>;

export type NodeKind = Exclude<Node["kind"], "absent">;

export function kindOf(thing: Pick<BigIntStats, "isFile" | "isDirectory" | "isSymbolicLink">): NodeKind {
  if (thing.isFile()) return "file";
  if (thing.isDirectory()) return "dir";
  return thing.isSymbolicLink() ? "symlink" : "special";
}

export function realNode(path: string): Node {
  const stats = lstatIfPresent(path);
  if (!stats) return { kind: "absent" };
  const mode = Number(stats.mode) & 0o7777;
  switch (kindOf(stats)) {
    case "file":
      return { kind: "file", mode, source: path, stats };
    case "dir":
      return { kind: "dir", mode };
    case "symlink":
      return { kind: "symlink", target: readlinkSync(path) };
    case "special":
      return { kind: "special" };
  }
}

/** Unlike `existsSync`, true for a dangling symlink too. */
export function isPresent(path: string): boolean {
  return lstatIfPresent(path) !== undefined;
}

/** `mode` is one of `fs.constants`' `R_OK`, `W_OK` and `X_OK`. */
export function mayAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

/** Equal for all hard links to a file. The birth time tells it from a later file that reuses the inode. */
export function identityOf(node: Node): string | undefined {
  return node.kind === "file" ? `${node.stats.dev}:${node.stats.ino}:${node.stats.birthtimeNs}` : undefined;
}

function lstatIfPresent(path: string): BigIntStats | undefined {
  try {
    return lstatSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOTDIR") return undefined;
    throw error;
  }
}
