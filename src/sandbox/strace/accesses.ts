import type { Node } from "../../base/files/node.ts";
import type { Event } from "./processes.ts";

/**
 * What a call does with a path. `probe` learns only what kind of thing is there. `stat` also learns size
 * and times, from which git and make infer content. `alter` changes a file in place.
 */
export type Use = "probe" | "stat" | "read" | "list" | "alter" | "create" | "remove" | "connect";

export interface Access {
  /** Absolute, but not resolved. */
  given: string;
  uses: readonly Use[];
  /** Whether a symlink in the last place is followed. */
  follow: boolean;
  /** Whether the command named a path in the clone, for which `given` is the real one. */
  isMoved?: boolean;
}

export interface Resolved {
  path: string;
  /**
   * What was there before the command. Undefined where that has no bearing: the command has itself made or
   * removed the path, it belongs to the kernel, or it cannot be looked at.
   */
  before: Node | undefined;
  /** The walk met too many symlinks. */
  loops?: boolean;
  /** The walk followed a symlink to an absolute path, which leads out of a clone. */
  jumped?: boolean;
}

export type Touch = Access & Resolved;

type Operand = { uses: readonly Use[]; follow: boolean } | "not a path";

const followed = (...uses: Use[]): Operand => ({ uses, follow: true });
const itself = (...uses: Use[]): Operand => ({ uses, follow: false });

/** What each call does with its strings, in order. A renamed or linked file can be read by its new name. */
const CALLS: readonly [names: string, ...operands: Operand[]][] = [
  [
    "access faccessat faccessat2 chdir statfs statfs64 getxattr listxattr inotify_add_watch",
    followed("probe"),
  ],
  ["readlink readlinkat lgetxattr llistxattr", itself("probe")],
  ["stat stat64 newfstatat fstatat64 statx", followed("stat")],
  ["lstat lstat64", itself("stat")],
  ["execve execveat", followed("read")],
  ["chmod fchmodat fchmodat2 chown fchownat truncate truncate64 setxattr removexattr", followed("alter")],
  ["utime utimes utimensat futimesat", followed("alter")],
  ["lchown lsetxattr lremovexattr", itself("alter")],
  ["creat", followed("alter", "create")],
  ["mkdir mkdirat mknod mknodat", itself("create")],
  ["symlink symlinkat", "not a path", itself("create")],
  ["link linkat", itself("read"), itself("create")],
  ["rename renameat renameat2", itself("read", "remove"), itself("remove", "create")],
  ["unlink unlinkat rmdir", itself("remove")],
];

const OPERANDS = new Map(
  CALLS.flatMap(([names, ...operands]) => names.split(" ").map((name) => [name, operands] as const)),
);

/** The calls that name a path. strace's own class also has `getcwd`, which says nothing new. */
export const PATH_CALLS = ["open", "openat", "openat2", ...OPERANDS.keys()];

export function accessesOf({ call, process }: Event): Access[] {
  if (call.name.startsWith("getdents")) {
    return call.descriptor?.startsWith("/")
      ? [{ given: call.descriptor, uses: ["list"], follow: false }]
      : [];
  }
  const accesses: Access[] = [];
  for (const [position, operand] of operandsOf(call.name, call.flags).entries()) {
    const { text, base = process.folder.cwd } = call.strings[position] ?? {};
    // An empty path means the descriptor itself, which was seen when it was opened.
    if (operand === "not a path" || !text) continue;
    accesses.push({
      given: text.startsWith("/") ? text : `${base}/${text}`,
      uses: operand.uses,
      follow: operand.follow && !/NOFOLLOW|O_EXCL/.test(call.flags),
    });
  }
  return accesses;
}

function operandsOf(name: string, flags: string): readonly Operand[] {
  if (name === "open" || name.startsWith("openat")) return [followed(...usesOfOpen(flags))];
  if (flags.includes('sun_path=""')) {
    if (name === "connect") return [followed("connect")];
    if (name === "bind") return [itself("create")];
  }
  if (name === "linkat" && flags.includes("AT_SYMLINK_FOLLOW")) return [followed("read"), itself("create")];
  if (flags.includes("RENAME_EXCHANGE")) return [itself("read", "remove"), itself("read", "remove")];
  return OPERANDS.get(name) ?? [];
}

function usesOfOpen(flags: string): Use[] {
  if (/O_PATH|O_TMPFILE/.test(flags)) return ["stat"];
  const uses: Use[] = [];
  if (!flags.includes("O_WRONLY")) uses.push("read");
  if (!flags.includes("O_RDONLY")) uses.push("alter");
  if (flags.includes("O_CREAT")) uses.push("create");
  return uses;
}

/**
 * Whether a call leaves a file just as a new one would be. It then makes no difference that the sandbox hid the old
 * one, as with an agent's `> /tmp/test.log`.
 */
export function overwrites({ before }: Touch, { flags, error }: Event["call"]): boolean {
  if (
    error ||
    before?.kind !== "file" ||
    !/O_CREAT.*O_TRUNC.*, 0666$/.test(flags) ||
    flags.includes("O_EXCL")
  )
    return false;
  const { uid, gid } = before.stats;
  return (
    before.mode === (0o666 & ~process.umask()) &&
    Number(uid) === process.getuid?.() &&
    Number(gid) === process.getgid?.()
  );
}
