import { existsSync, fstatSync, readFileSync, readSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { join } from "node:path";
import { textOf } from "../text-of.ts";
import { PATH_CALLS } from "./accesses.ts";
import { CLONE_CALLS } from "./processes.ts";
import { blockedOpens, endsCall, type LogLine, logParser } from "./syscall.ts";

/** The tracing seam: the system calls of one command and all that it starts, as they are made. */
export interface Tracing {
  /** Goes before the isolated command's own arguments. */
  argv: readonly string[];
  /** How large the strace log has grown. */
  readonly bytes: number;
  /** The calls that have returned since the last read. `caughtUp` is false while more are waiting. */
  read(): { lines: Iterable<LogLine>; calls: number; caughtUp: boolean };
  /** How much of the time so far went on tracing. Undefined where the kernel does not say. */
  overheadMs(): number | undefined;
  /** How long ago the last call was traced. Reading can be well behind. */
  quietMs(): number;
  /** The folder in /proc of a process that the strace log has named. */
  folderOf(pid: number): string;
  /** Opens that have begun and not returned. */
  blocked(): Iterable<LogLine>;
  /** What the tracer had to say about a failure of its own, given the command's standard error. */
  complaint(stderr: Buffer): string | undefined;
  close(): Promise<void>;
}

/** `folder` is where the strace log may be kept. */
export type Tracer = (folder: string) => Promise<Tracing>;

/** Where the tracer has a /proc of its own, this file in its folder gives its number on the host. */
export const TRACER_PID_FILE = "tracer-pid";

/** io_uring would open files unseen, and the kernel's key rings outlive the sandbox. */
const REFUSED_CALLS = ["io_uring_setup", "add_key", "request_key", "keyctl"];
const TRACED_CALLS = [
  ...PATH_CALLS,
  ...["mount", "chroot", "pivot_root"],
  ...["fsetxattr", "fremovexattr"],
  ...["getdents", "getdents64", "fchdir", ...CLONE_CALLS, ...REFUSED_CALLS],
  ...["connect", "bind", "getsockname", "sendto", "sendmsg", "sendmmsg"],
  ...["kill", "pidfd_open", "pidfd_send_signal", "flock", "fallocate"],
  ...["ptrace", "unshare", "setns", "setuid", "setgid", "setgroups", "fchown"],
];
/** strace would copy these calls' structures out of the process and print them, and nothing reads them. */
const TERSE_CALLS = ["%%stat", "%%statfs", "?getdents", "?getdents64", "?utimensat"];

/**
 * A command's delay, for each unit of time that strace ran or waited for a core. The rest is the command's own
 * stopping and waking. Fitted on the toolchain benchmark, whose "claimed" column checks it.
 */
const DELAY_PER_TRACER_MS = 1.25;

/** strace writes to a file and not a pipe, so that the command never waits for this process to read. */
export function strace(program: string): Tracer {
  return async (folder) => {
    const path = join(folder, "strace.log");
    const file: FileHandle = await open(path, "wx+", 0o600);
    const buffer = Buffer.allocUnsafe(128 << 10);
    const begun = new Map<number, string>();
    const parse = logParser(begun);
    // One by one, so that the reader can pause between lines.
    function* parsed(texts: readonly string[]): Generator<LogLine> {
      for (const text of texts) {
        const line = parse(text);
        if (line) yield line;
      }
    }
    /** The last line while it has no end, as when its call has not returned. */
    let partial = "";
    let bytes = 0;
    let caughtUp = true;
    let proc: string | undefined;
    const folderOf = (pid: number | string): string => {
      const file = join(folder, TRACER_PID_FILE);
      proc ??= existsSync(file) ? `/proc/${Number(readFileSync(file, "latin1"))}/root/proc` : "/proc";
      return `${proc}/${pid}`;
    };
    let tracer: string | undefined;
    let tracerMs: number | undefined;
    // The kernel forgets strace's times when strace ends, so they are read as it runs.
    const sample = (traced: number): void => {
      tracer ??= fromProc(folderOf(traced), "status", /^TracerPid:\s*([1-9]\d*)/m)?.[0];
      const [running, waiting] = (tracer && fromProc(folderOf(tracer), "schedstat", /^(\d+) (\d+)/)) || [];
      if (Number(running) > 0) tracerMs = (Number(running) + Number(waiting)) / 1e6;
    };
    return {
      argv: [
        ...[program, "-o", path, "-f", "--seccomp-bpf", "--quiet=attach,personality,thread-execve"],
        ...["-y", "--decode-pids=pidns", "-s", "256", "-e", "signal=!SIGCHLD,SIGURG,SIGPROF"],
        ...["-e", `verbose=!${TERSE_CALLS.join(",")}`],
        ...["-e", `trace=${optional(TRACED_CALLS)}`, "-e", `inject=${optional(REFUSED_CALLS)}:error=ENOSYS`],
      ],
      get bytes() {
        return bytes;
      },
      read() {
        const bytesRead = readSync(file.fd, buffer, 0, buffer.length, bytes);
        bytes += bytesRead;
        caughtUp = bytesRead < buffer.length;
        const texts = (partial + buffer.toString("latin1", 0, bytesRead)).split("\n");
        partial = texts.pop() ?? "";
        if (texts[0]) sample(Number.parseInt(texts[0], 10));
        return { lines: parsed(texts), calls: texts.filter(endsCall).length, caughtUp };
      },
      overheadMs: () => tracerMs && tracerMs * DELAY_PER_TRACER_MS,
      quietMs: () => Math.max(0, Date.now() - fstatSync(file.fd).mtimeMs),
      folderOf,
      blocked: () => blockedOpens(begun, caughtUp ? partial : ""),
      complaint(stderr) {
        const at = stderr.indexOf(`${program}: `);
        return at < 0 ? undefined : stderr.subarray(at).toString();
      },
      close: () => file.close(),
    };
  };
}

/** The pattern's groups in one of a process's files, or undefined if the process has ended. */
function fromProc(folder: string, name: string, pattern: RegExp): string[] | undefined {
  return pattern.exec(textOf(`${folder}/${name}`))?.slice(1);
}

/** Not every architecture has every call. */
function optional(calls: readonly string[]): string {
  return calls.map((call) => `?${call}`).join(",");
}
