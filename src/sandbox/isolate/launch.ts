import { type ChildProcessWithoutNullStreams, type IOType, spawn } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import type { Programs } from "../setup/programs.ts";
import { CLONE_CALLS } from "../trace/processes.ts";

export interface Launch {
  programs: Programs;
  mountArgs: readonly string[];
  argv: readonly string[];
  cwd: string;
  env: Readonly<Record<string, string | undefined>>;
  traceFile: string;
  onOutput(stream: "stdout" | "stderr", chunk: Buffer): void;
}

export interface Launched {
  /** True once strace has ended or could not start. */
  readonly ended: boolean;
  /** Kills every process at once. */
  kill(): void;
}

/** io_uring would open files unseen, and the kernel's key rings outlive the sandbox. */
const REFUSED_CALLS = ["io_uring_setup", "add_key", "request_key", "keyctl"];
const TRACED_CALLS = [
  ...["fsetxattr", "fremovexattr"],
  ...["getdents", "getdents64", "fchdir", ...CLONE_CALLS, ...REFUSED_CALLS],
  ...["connect", "bind", "getsockname", "sendto", "sendmsg", "sendmmsg"],
  ...["kill", "pidfd_open", "pidfd_send_signal", "flock", "fallocate"],
  ...["ptrace", "unshare", "setns", "setuid", "setgid", "setgroups", "fchown"],
];
const O_CLOEXEC = 0o2000000;

/**
 * Makes the sandbox the kernel's first choice when memory runs out. Then it leaves a watcher on our pipe:
 * when this process dies, by whatever signal, the pipe closes and the watcher kills the group.
 *
 * The priority stays as it is. A lower one cannot be raised again on Tab, and starves on a busy machine.
 */
const SUPERVISOR = `echo 1000 2>/dev/null >/proc/self/oom_score_adj
exec 4<&0 </dev/null
{ read -r _; kill -KILL 0; } <&4 >/dev/null 2>&1 3<&- &
"$@" 4<&-`;

/**
 * strace outside, bubblewrap inside, all in one new session. The sandbox's process 1 stays in its group,
 * and when that dies the kernel kills everything in the sandbox, daemons included.
 */
export function launch({ programs, mountArgs, argv, cwd, env, traceFile, onOutput }: Launch): Launched {
  const strace = [
    ...[programs.strace, "-o", traceFile, "-f", "--seccomp-bpf", "--quiet=attach,personality,thread-execve"],
    ...["-y", "--decode-pids=pidns", "-s", "64", "-e", "signal=!SIGCHLD,SIGURG,SIGPROF"],
    ...[
      "-e",
      `trace=%file,${optional(TRACED_CALLS)}`,
      "-e",
      `inject=${optional(REFUSED_CALLS)}:error=ENOSYS`,
    ],
  ];
  const bubblewrap = [
    ...["--unshare-all", "--unshare-user", "--cap-drop", "ALL"],
    // Inside the namespace this reaches only root's own files, which root may write whatever their mode.
    ...(process.getuid?.() === 0 ? ["--cap-add", "CAP_DAC_OVERRIDE"] : []),
    ...[...mountArgs, "--chdir", cwd, "--clearenv"],
    ...Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : ["--setenv", name, value])),
  ];
  if (bubblewrap.some((arg) => arg.includes("\0"))) throw new Error("a NUL byte in the environment");

  const child = startSupervisor([...strace, programs.bwrap, "--args", "3", "--", ...argv]);
  const { pid } = child;
  let ended = false;
  let killed = false;
  const end = (): void => {
    ended = true;
  };
  child.on("error", end).on("exit", end);
  // A pipe that breaks belongs to a launch that failed, which the trace shows.
  for (const stream of child.stdio) stream?.on("error", () => {});
  child.stdout.on("data", (chunk) => onOutput("stdout", chunk));
  child.stderr.on("data", (chunk) => onOutput("stderr", chunk));
  (child.stdio[3] as Duplex).end(`${bubblewrap.join("\0")}\0`);

  return {
    get ended() {
      return ended;
    },
    kill() {
      if (killed || pid === undefined) return;
      killed = true;
      try {
        process.kill(-pid, "SIGKILL");
      } catch {
        // The command has killed its own group.
      }
      for (const stream of child.stdio) stream?.destroy();
      child.unref();
    },
  };
}

function startSupervisor(argv: readonly string[]): ChildProcessWithoutNullStreams {
  const nothing = openSync("/dev/null", "r");
  try {
    const stdio: (IOType | number)[] = ["pipe", "pipe", "pipe", "pipe"];
    // What our own parent left open would be a way out of the sandbox.
    for (const descriptor of inheritable()) stdio[descriptor] ??= nothing;
    const options = { cwd: "/", env: {}, detached: true, stdio: Array.from(stdio, (io) => io ?? "ignore") };
    return spawn(
      "/bin/sh",
      ["-c", SUPERVISOR, "forerun", ...argv],
      options,
    ) as ChildProcessWithoutNullStreams;
  } finally {
    closeSync(nothing);
  }
}

function inheritable(): number[] {
  return readdirSync("/proc/self/fdinfo")
    .map(Number)
    .filter((descriptor) => {
      try {
        const [, flags = ""] =
          /flags:\s*(\d+)/.exec(readFileSync(`/proc/self/fdinfo/${descriptor}`, "latin1")) ?? [];
        return !(Number.parseInt(flags, 8) & O_CLOEXEC);
      } catch {
        // Closed since it was listed.
        return false;
      }
    });
}

/** Not every architecture has every call. */
function optional(calls: readonly string[]): string {
  return calls.map((call) => `?${call}`).join(",");
}
