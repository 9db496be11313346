import { ABSENT, FAMILY, failsWith, hasBits, REFUSALS, type Rule, SUPERVISED } from "../../seccomp.ts";

/** The versions of Landlock that brought each right. */
export const LANDLOCK_SINCE = { truncate: 3, tcp: 4, scopes: 6 };

const ENOTTY = 25;
const SOCKET_TYPE = 0xf;
export const STREAM = 1;
export const SEQPACKET = 5;
const MSG_FASTOPEN = 0x2000_0000;
const F_SETOWN = 8;
const F_SETOWN_EX = 15;
const F_SETLEASE = 1024;
const SET_SOCKET_OWNER = [0x8901, 0x8902];
/** The groups of requests for terminals and pipes, and for sockets. */
const HARMLESS_IOCTL_GROUPS = [0x5400, 0x8900];
/** FICLONE, FS_IOC_GETFLAGS and FS_IOC_FIEMAP. */
const HARMLESS_IOCTLS = [0x4004_9409, 0x8008_6601, 0xc020_660b];

const killed = (...calls: Rule["call"][]): Rule[] => calls.map((call) => ({ call }));

/** What a clone's command may not do at all. It shares every namespace with the rest of the machine. */
export const CLONE_RULES: readonly Rule[] = [
  ...REFUSALS,
  // Every process stays in one group, so that one signal ends them all.
  { call: ["setsid", 112, 157], verdict: failsWith(0) },
  { call: ["setpgid", 109, 154], verdict: failsWith(0) },
  // Programs do without these, which would get past the filter and the supervisor.
  { call: ["io_uring_setup", 425, 425], verdict: ABSENT },
  { call: ["pidfd_send_signal", 424, 424], verdict: ABSENT },
  // These have the kernel send signals.
  { call: ["fcntl", 72, 25], when: [{ argument: 1, is: [F_SETOWN, F_SETOWN_EX, F_SETLEASE] }] },
  { call: ["ioctl", 16, 29], when: [{ argument: 1, is: SET_SOCKET_OWNER }] },
  // Others change a file through a descriptor that is only for reading, as chattr does.
  {
    call: ["ioctl", 16, 29],
    when: [
      { argument: 1, mask: 0xff00, isNot: HARMLESS_IOCTL_GROUPS },
      { argument: 1, isNot: HARMLESS_IOCTLS },
    ],
    verdict: failsWith(ENOTTY),
  },
  // Only netlink's first protocol, which lists the interfaces, cannot reach another process.
  { call: ["socket", 41, 198], when: [{ argument: 0, is: [FAMILY.netlink] }, hasBits(2, 0xffff_ffff)] },
  // These send to an address without a `connect`.
  { call: ["socketpair", 53, 199], when: [{ argument: 1, mask: SOCKET_TYPE, isNot: [STREAM, SEQPACKET] }] },
  { call: ["sendto", 44, 206], when: [hasBits(3, MSG_FASTOPEN)] },
  { call: ["sendmsg", 46, 211], when: [hasBits(2, MSG_FASTOPEN)] },
  { call: ["sendmmsg", 307, 269], when: [hasBits(3, MSG_FASTOPEN)] },
  // The C library has long used utimensat in place of these.
  ...killed(["utime", 132], ["utimes", 235], ["futimesat", 261]),
  // What is shared with other processes by a number or a name that is not a path.
  ...killed(["shmget", 29, 194], ["shmat", 30, 196], ["shmctl", 31, 195], ["semget", 64, 190]),
  ...killed(["semop", 65, 193], ["semctl", 66, 191], ["semtimedop", 220, 192], ["msgget", 68, 186]),
  ...killed(["msgsnd", 69, 189], ["msgrcv", 70, 188], ["msgctl", 71, 187], ["mq_open", 240, 180]),
  ...killed(["mq_unlink", 241, 181], ["add_key", 248, 217], ["request_key", 249, 218], ["keyctl", 250, 219]),
];

/** Each number is the position of an argument. With no `path`, the file is the descriptor `at` itself. */
export interface FileOperand {
  at?: number;
  path?: number;
  /** Whether a symlink in the last place is followed, or which argument may hold `AT_SYMLINK_NOFOLLOW`. */
  follow?: false | number;
}

export type Meaning =
  | { kind: "mode" | "owner" | "times"; file: FileOperand; value: number }
  | { kind: "attribute"; sets: boolean }
  /** `target` is the argument that names a process. Before it may stand one that must be `which`. */
  | { kind: "process"; target: number; which?: number }
  | { kind: "socket" | "bind" | "listen" | "connect" };

export type Supervised = Rule & { meaning: Meaning };

const row = (call: Rule["call"], meaning: Meaning, ...when: NonNullable<Rule["when"]>): Supervised => ({
  call,
  when,
  meaning,
  verdict: SUPERVISED,
});
const attributes = (sets: boolean, ...calls: Rule["call"][]): Supervised[] =>
  calls.map((call) => row(call, { kind: "attribute", sets }));
/** 0 stands for the caller. */
const aimed = (...calls: Rule["call"][]): Supervised[] =>
  calls.map((call) => row(call, { kind: "process", target: 0 }, { argument: 0, isNot: [0] }));

/** The calls that Landlock does not cover, or not by path, and that ordinary commands need all the same. */
export function supervisedCalls(landlockVersion: number): Supervised[] {
  const signals = aimed(
    ["kill", 62, 129],
    ["tkill", 200, 130],
    ["tgkill", 234, 131],
    ["rt_sigqueueinfo", 129, 138],
    ["rt_tgsigqueueinfo", 297, 240],
  );
  return [
    row(["chmod", 90], { kind: "mode", file: { path: 0 }, value: 1 }),
    row(["fchmod", 91, 52], { kind: "mode", file: { at: 0 }, value: 1 }),
    row(["fchmodat", 268, 53], { kind: "mode", file: { at: 0, path: 1 }, value: 2 }),
    row(["chown", 92], { kind: "owner", file: { path: 0 }, value: 1 }),
    row(["lchown", 94], { kind: "owner", file: { path: 0, follow: false }, value: 1 }),
    row(["fchown", 93, 55], { kind: "owner", file: { at: 0 }, value: 1 }),
    row(["fchownat", 260, 54], { kind: "owner", file: { at: 0, path: 1, follow: 4 }, value: 2 }),
    row(["utimensat", 280, 88], { kind: "times", file: { at: 0, path: 1, follow: 3 }, value: 2 }),
    ...attributes(true, ["setxattr", 188, 5], ["lsetxattr", 189, 6], ["fsetxattr", 190, 7]),
    ...attributes(false, ["removexattr", 197, 14], ["lremovexattr", 198, 15], ["fremovexattr", 199, 16]),
    ...(landlockVersion < LANDLOCK_SINCE.scopes ? signals : []),
    ...aimed(["prlimit64", 302, 261], ["sched_setaffinity", 203, 122], ["sched_setparam", 142, 118]),
    ...aimed(["sched_setscheduler", 144, 119], ["sched_setattr", 314, 274]),
    row(["setpriority", 141, 140], { kind: "process", target: 1, which: 0 }),
    row(["ioprio_set", 251, 30], { kind: "process", target: 1, which: 1 }),
    row(["socket", 41, 198], { kind: "socket" }, { argument: 0, isNot: [FAMILY.netlink] }),
    row(["bind", 49, 200], { kind: "bind" }),
    row(["listen", 50, 201], { kind: "listen" }),
    row(["connect", 42, 203], { kind: "connect" }),
  ];
}
