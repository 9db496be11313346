import { type FileHandle, open } from "node:fs/promises";
import { join } from "node:path";
import { CLONE_CALLS } from "./processes.ts";
import { blockedOpens, endsCall, type TraceLine, traceParser } from "./syscall.ts";

/** The tracing seam: the system calls of one command and all that it starts, as they are made. */
export interface Tracing {
  /** Goes before the isolated command's own arguments. */
  argv: readonly string[];
  /** The file system's time before the command starts. File times lag the clock, so it is read from a file. */
  startNs: bigint;
  /** How large the trace has grown. */
  readonly bytes: number;
  /** The calls that have returned since the last read. `caughtUp` is false while more are waiting. */
  read(): Promise<{ lines: Iterable<TraceLine>; calls: number; caughtUp: boolean }>;
  /** Opens that have begun and not returned. */
  blocked(): Iterable<TraceLine>;
  /** What the tracer had to say about a failure of its own, given the command's standard error. */
  complaint(stderr: Buffer): string | undefined;
  close(): Promise<void>;
}

/** `folder` is where the trace may be kept. */
export type Tracer = (folder: string) => Promise<Tracing>;

/** io_uring would open files unseen, and the kernel's key rings outlive the sandbox. */
const REFUSED_CALLS = ["io_uring_setup", "add_key", "request_key", "keyctl"];
const TRACED_CALLS = [
  ...["fsetxattr", "fremovexattr"],
  ...["getdents", "getdents64", "fchdir", ...CLONE_CALLS, ...REFUSED_CALLS],
  ...["connect", "bind", "getsockname", "sendto", "sendmsg", "sendmmsg"],
  ...["kill", "pidfd_open", "pidfd_send_signal", "flock", "fallocate"],
  ...["ptrace", "unshare", "setns", "setuid", "setgid", "setgroups", "fchown"],
];

/** strace writes to a file and not a pipe, so that the command never waits for this process to read. */
export function strace(program: string): Tracer {
  return async (folder) => {
    const path = join(folder, "trace");
    const file: FileHandle = await open(path, "wx+", 0o600);
    const buffer = Buffer.allocUnsafe(128 << 10);
    const begun = new Map<number, string>();
    const parse = traceParser(begun);
    // One by one, so that the reader can pause between lines.
    function* parsed(texts: readonly string[]): Generator<TraceLine> {
      for (const text of texts) {
        const line = parse(text);
        if (line) yield line;
      }
    }
    /** The last line while it has no end, as when its call has not returned. */
    let partial = "";
    let [bytes, caughtUp] = [0, true];
    return {
      argv: [
        ...[program, "-o", path, "-f", "--seccomp-bpf", "--quiet=attach,personality,thread-execve"],
        ...["-y", "--decode-pids=pidns", "-s", "64", "-e", "signal=!SIGCHLD,SIGURG,SIGPROF"],
        ...[
          "-e",
          `trace=%file,${optional(TRACED_CALLS)}`,
          "-e",
          `inject=${optional(REFUSED_CALLS)}:error=ENOSYS`,
        ],
      ],
      startNs: (await file.stat({ bigint: true })).ctimeNs,
      get bytes() {
        return bytes;
      },
      async read() {
        const { bytesRead } = await file.read(buffer, 0, buffer.length, bytes);
        [bytes, caughtUp] = [bytes + bytesRead, bytesRead < buffer.length];
        const texts = (partial + buffer.toString("latin1", 0, bytesRead)).split("\n");
        partial = texts.pop() ?? "";
        return { lines: parsed(texts), calls: texts.filter(endsCall).length, caughtUp };
      },
      blocked: () => blockedOpens(begun, caughtUp ? partial : ""),
      complaint(stderr) {
        const at = stderr.indexOf(`${program}: `);
        return at < 0 ? undefined : stderr.subarray(at).toString();
      },
      close: () => file.close(),
    };
  };
}

/** Not every architecture has every call. */
function optional(calls: readonly string[]): string {
  return calls.map((call) => `?${call}`).join(",");
}
