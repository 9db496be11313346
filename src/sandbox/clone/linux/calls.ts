import type { Cause } from "../../causes.ts";

/**
 * What a call does with a path. `open` depends on the call's flags. `mark` changes a mode, owner, time, size
 * or attribute, or takes a lock: Landlock does not cover all of those.
 */
export type Use = "probe" | "stat" | "read" | "list" | "open" | "make" | "remove" | "replace" | "mark";

/** Each number is the position of an argument. With no `path`, the operand is the descriptor `at` itself. */
export interface Operand {
  use: Use;
  path?: number;
  at?: number;
  /** Whether a symlink in the last place is followed, or which argument may hold `AT_SYMLINK_NOFOLLOW`. */
  follow: boolean | number;
}

export type Meaning =
  | { kind: "paths"; operands: readonly Operand[] }
  | { kind: "attribute"; operands: readonly Operand[]; sets: boolean }
  /** The argument points at a socket address, or at a message that starts with such a pointer. */
  | { kind: "address"; argument: number; inMessage?: boolean }
  /** The argument names a process. `signal` is the position of the signal, for a call that sends one. */
  | { kind: "process"; argument: number; signal?: number }
  | { kind: "fork" }
  | { kind: "refused"; reason: Cause };

/** A call's numbers on x86-64 and on arm64, which lacks the older calls. */
type Row = readonly [name: string, x64: number, arm64: number | undefined, meaning: Meaning];

const paths = (...operands: Operand[]): Meaning => ({ kind: "paths", operands });
const plain = (use: Use, follow = false, path = 0): Operand => ({ use, path, follow });
const at = (use: Use, follow: boolean | number = false, first = 0): Operand => ({
  use,
  at: first,
  path: first + 1,
  follow,
});
const held = (use: Use): Operand => ({ use, at: 0, follow: false });
const attribute = (sets: boolean, operand: Operand): Meaning => ({
  kind: "attribute",
  sets,
  operands: [operand],
});
const aimed = (argument = 0): Meaning => ({ kind: "process", argument });
const signals = (signal: number): Meaning => ({ kind: "process", argument: 0, signal });
const PRIVILEGED: Meaning = { kind: "refused", reason: "needs-privilege" };
const SHARED: Meaning = { kind: "refused", reason: "needs-processes" };
const NONE = undefined;

/** The calls at which a confined process is stopped and judged. */
export const CALLS: readonly Row[] = [
  ["open", 2, NONE, paths(plain("open", true))],
  ["openat", 257, 56, paths(at("open", true))],
  ["openat2", 437, 437, paths(at("open", true))],
  ["creat", 85, NONE, paths(plain("open", true))],
  ["stat", 4, NONE, paths(plain("stat", true))],
  ["lstat", 6, NONE, paths(plain("stat"))],
  ["newfstatat", 262, 79, paths(at("stat", 3))],
  ["statx", 332, 291, paths(at("stat", 2))],
  ["access", 21, NONE, paths(plain("probe", true))],
  ["faccessat", 269, 48, paths(at("probe", true))],
  ["faccessat2", 439, 439, paths(at("probe", 3))],
  ["readlink", 89, NONE, paths(plain("probe"))],
  ["readlinkat", 267, 78, paths(at("probe"))],
  ["chdir", 80, 49, paths(plain("probe", true))],
  ["statfs", 137, 43, paths(plain("probe", true))],
  ["getxattr", 191, 8, paths(plain("probe", true))],
  ["lgetxattr", 192, 9, paths(plain("probe"))],
  ["listxattr", 194, 11, paths(plain("probe", true))],
  ["llistxattr", 195, 12, paths(plain("probe"))],
  ["inotify_add_watch", 254, 27, paths(plain("probe", true, 1))],
  ["execve", 59, 221, paths(plain("read", true))],
  ["execveat", 322, 281, paths(at("read", 4))],
  ["getdents", 78, NONE, paths(held("list"))],
  ["getdents64", 217, 61, paths(held("list"))],
  ["mkdir", 83, NONE, paths(plain("make"))],
  ["mkdirat", 258, 34, paths(at("make"))],
  ["mknod", 133, NONE, paths(plain("make"))],
  ["mknodat", 259, 33, paths(at("make"))],
  ["symlink", 88, NONE, paths(plain("make", false, 1))],
  ["symlinkat", 266, 36, paths(at("make", false, 1))],
  ["link", 86, NONE, paths(plain("mark"), plain("make", false, 1))],
  ["linkat", 265, 37, paths(at("mark"), at("make", false, 2))],
  ["rename", 82, NONE, paths(plain("remove"), plain("replace", false, 1))],
  ["renameat", 264, 38, paths(at("remove"), at("replace", false, 2))],
  ["renameat2", 316, 276, paths(at("remove"), at("replace", false, 2))],
  ["unlink", 87, NONE, paths(plain("remove"))],
  ["unlinkat", 263, 35, paths(at("remove"))],
  ["rmdir", 84, NONE, paths(plain("remove"))],
  ["truncate", 76, 45, paths(plain("mark", true))],
  ["chmod", 90, NONE, paths(plain("mark", true))],
  ["fchmod", 91, 52, paths(held("mark"))],
  ["fchmodat", 268, 53, paths(at("mark", true))],
  ["fchmodat2", 452, 452, paths(at("mark", 3))],
  ["chown", 92, NONE, paths(plain("mark", true))],
  ["lchown", 94, NONE, paths(plain("mark"))],
  ["fchown", 93, 55, paths(held("mark"))],
  ["fchownat", 260, 54, paths(at("mark", 4))],
  ["utime", 132, NONE, paths(plain("mark", true))],
  ["utimes", 235, NONE, paths(plain("mark", true))],
  ["futimesat", 261, NONE, paths(at("mark", true))],
  ["utimensat", 280, 88, paths(at("mark", 3))],
  ["flock", 73, 32, paths(held("mark"))],
  ["setxattr", 188, 5, attribute(true, plain("mark", true))],
  ["lsetxattr", 189, 6, attribute(true, plain("mark"))],
  ["fsetxattr", 190, 7, attribute(true, held("mark"))],
  ["removexattr", 197, 14, attribute(false, plain("mark", true))],
  ["lremovexattr", 198, 15, attribute(false, plain("mark"))],
  ["fremovexattr", 199, 16, attribute(false, held("mark"))],
  ["setxattrat", 463, 463, { kind: "refused", reason: "sets-attributes" }],
  ["removexattrat", 466, 466, { kind: "refused", reason: "sets-attributes" }],
  ["connect", 42, 203, { kind: "address", argument: 1 }],
  ["bind", 49, 200, { kind: "address", argument: 1 }],
  ["sendto", 44, 206, { kind: "address", argument: 4 }],
  ["sendmsg", 46, 211, { kind: "address", argument: 1, inMessage: true }],
  ["sendmmsg", 307, 269, { kind: "address", argument: 1, inMessage: true }],
  ["kill", 62, 129, signals(1)],
  ["tkill", 200, 130, signals(1)],
  ["rt_sigqueueinfo", 129, 138, signals(1)],
  ["tgkill", 234, 131, signals(2)],
  ["rt_tgsigqueueinfo", 297, 240, signals(2)],
  ["clone", 56, 220, { kind: "fork" }],
  ["pidfd_open", 434, 434, aimed()],
  ["prlimit64", 302, 261, aimed()],
  ["sched_setaffinity", 203, 122, aimed()],
  ["setpriority", 141, 140, aimed(1)],
  ["shmget", 29, 194, SHARED],
  ["shmat", 30, 196, SHARED],
  ["semget", 64, 190, SHARED],
  ["msgget", 68, 186, SHARED],
  ["mq_open", 240, 180, SHARED],
  ["mq_unlink", 241, 181, SHARED],
  ["ptrace", 101, 117, PRIVILEGED],
  ["process_vm_readv", 310, 270, PRIVILEGED],
  ["process_vm_writev", 311, 271, PRIVILEGED],
  ["unshare", 272, 97, PRIVILEGED],
  ["setns", 308, 268, PRIVILEGED],
  ["mount", 165, 40, PRIVILEGED],
  ["umount2", 166, 39, PRIVILEGED],
  ["chroot", 161, 51, PRIVILEGED],
  ["pivot_root", 155, 41, PRIVILEGED],
  ["add_key", 248, 217, PRIVILEGED],
  ["request_key", 249, 218, PRIVILEGED],
  ["keyctl", 250, 219, PRIVILEGED],
  ["reboot", 169, 142, PRIVILEGED],
  ["sethostname", 170, 161, PRIVILEGED],
  ["settimeofday", 164, 170, PRIVILEGED],
  ["clock_settime", 227, 112, PRIVILEGED],
  ["init_module", 175, 105, PRIVILEGED],
  ["finit_module", 313, 273, PRIVILEGED],
  ["delete_module", 176, 106, PRIVILEGED],
  ["bpf", 321, 280, PRIVILEGED],
  ["open_by_handle_at", 304, 265, PRIVILEGED],
];

const IO_URING_SETUP = 425;
const X32_CALLS = 0x4000_0000;
const LOAD = 0x20;
const IF_EQUAL = 0x15;
const IF_AT_LEAST = 0x35;
const RETURN = 0x06;
const ALLOW = 0x7fff_0000;
const TRACE = 0x7ff0_0000;
const NO_SUCH_CALL = 0x0005_0000 | 38;
const NUMBER_OFFSET = 0;
const ARCHITECTURE_OFFSET = 4;

/**
 * A seccomp program that stops the process at each of `CALLS`, and gives the tracer the row's index. A call in
 * another architecture's numbering gets an index past the table. io_uring would open files unseen.
 */
export function callFilter(): Buffer {
  const isArm = process.arch === "arm64";
  const returning = (test: number, value: number, action: number): number[][] => [
    [test, 0, 1, value],
    [RETURN, 0, 0, action],
  ];
  const program = [
    [LOAD, 0, 0, ARCHITECTURE_OFFSET],
    [IF_EQUAL, 1, 0, isArm ? 0xc000_00b7 : 0xc000_003e],
    [RETURN, 0, 0, TRACE | CALLS.length],
    [LOAD, 0, 0, NUMBER_OFFSET],
    ...returning(IF_AT_LEAST, X32_CALLS, TRACE | CALLS.length),
    ...returning(IF_EQUAL, IO_URING_SETUP, NO_SUCH_CALL),
    ...CALLS.flatMap(([, x64, arm64], index) => {
      const number = isArm ? arm64 : x64;
      return number === undefined ? [] : returning(IF_EQUAL, number, TRACE | index);
    }),
    [RETURN, 0, 0, ALLOW],
  ];
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code = 0, ifTrue = 0, ifFalse = 0, value = 0]] of program.entries()) {
    bytes.writeUInt32LE((code | (ifTrue << 16) | (ifFalse << 24)) >>> 0, 8 * index);
    bytes.writeUInt32LE(value, 8 * index + 4);
  }
  return bytes;
}
