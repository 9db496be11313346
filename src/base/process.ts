import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { constants } from "node:os";
import { nextTurn } from "./clock.ts";
import { withDeadline } from "./deadline.ts";
import type { Command, CommandResult } from "./host.ts";

export type Stream = "stdout" | "stderr";

export interface ProcessOptions {
  cwd?: string;
  /** Defaults to this process's. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Aborting kills the process and all that it started. */
  signal?: AbortSignal;
  /** Its standard input, which is otherwise empty. */
  input?: string;
  /** For a caller that needs more pipes than the two for output. */
  stdio?: StdioOptions;
  /** For a caller whose own process group is ended as a whole. */
  staysInGroup?: boolean;
  /** Hears output as it comes. Throwing kills the process, and becomes the reason. */
  onOutput?(stream: Stream, bytes: Buffer): void;
}

export interface Ending {
  /** As a shell reports it: 128 and the signal's number for a process that was killed. */
  exitCode: number;
  killed: boolean;
}

export interface Started {
  child: ChildProcess;
  /** Resolves once the output is closed. Rejects at once if the program cannot start or is stopped. */
  ended: Promise<Ending>;
  /** Kills the process and all that it started, unless it has ended. */
  stop(reason?: unknown): void;
}

/** The program and arguments that run a command, with the user's prefix before a script. */
export function argvOf(command: Command): readonly string[] {
  if ("argv" in command) return command.argv;
  const { shell = "bash", prefix, script, wrap } = command;
  if (prefix && wrap) return [shell, "-c", `${prefix}; ${wrap(script)}`];
  return [shell, "-c", prefix ? `${prefix}\n${script}` : script];
}

/** The one routine that starts and kills a process. No shell is involved. */
export function startProcess([program = "", ...args]: readonly string[], options: ProcessOptions): Started {
  const { cwd, env, signal, input, onOutput } = options;
  signal?.throwIfAborted();
  // A group of its own, so that one signal reaches the whole pipeline.
  const detached = process.platform !== "win32" && !options.staysInGroup;
  const stdio = options.stdio ?? [input === undefined ? "ignore" : "pipe", "pipe", "pipe"];
  const child = spawn(program, args, { cwd, env, stdio, detached, windowsHide: true });
  const { promise: ended, resolve, reject } = Promise.withResolvers<Ending>();
  let over = false;

  const stop = (reason: unknown): void => {
    if (over) return;
    over = true;
    reject(reason);
    try {
      if (child.pid) process.kill(detached ? -child.pid : child.pid, "SIGKILL");
    } catch {
      // The group has gone already.
    }
    for (const pipe of child.stdio ?? []) pipe?.destroy();
    child.unref();
  };
  const abort = (): void => stop(signal?.reason);
  signal?.addEventListener("abort", abort);
  void ended.catch(() => {}).then(() => signal?.removeEventListener("abort", abort));

  child.on("error", stop).on("close", (code, killer) => {
    over = true;
    resolve({ exitCode: code ?? 128 + (killer ? constants.signals[killer] : 0), killed: code === null });
  });
  // A program that fails early closes its pipes, and its exit code says so.
  for (const pipe of child.stdio ?? []) pipe?.on("error", () => {});
  if (input !== undefined) child.stdin?.end(input);
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream]?.on("data", (bytes: Buffer) => {
      try {
        onOutput?.(stream, bytes);
      } catch (error) {
        stop(error);
      }
    });
  }
  return { child, ended, stop };
}

/** Runs a program to its end and collects its output. An exit code other than 0 is not an error. */
export async function runProcess(
  argv: readonly string[],
  options: ProcessOptions = {},
): Promise<CommandResult & Ending> {
  const pieces = { stdout: [] as Buffer[], stderr: [] as Buffer[], output: [] as Buffer[] };
  const onOutput = (stream: Stream, bytes: Buffer): void => {
    options.onOutput?.(stream, bytes);
    pieces[stream].push(bytes);
    pieces.output.push(bytes);
  };
  // A spawn holds the event loop while this process is copied, so it gets a turn to itself.
  await nextTurn();
  const ending = await startProcess(argv, { ...options, onOutput }).ended;
  const { stdout, stderr, output } = pieces;
  return {
    ...ending,
    stdout: Buffer.concat(stdout),
    stderr: Buffer.concat(stderr),
    output: Buffer.concat(output),
  };
}

/** What a program prints. Rejects if the program fails, with its complaint, or runs out of time. */
export async function outputOf(
  argv: readonly string[],
  { timeoutMs = 10_000, ...options }: ProcessOptions & { timeoutMs?: number } = {},
): Promise<string> {
  const run = (signal: AbortSignal): ReturnType<typeof runProcess> =>
    runProcess(argv, { ...options, signal });
  const { stdout, stderr, exitCode } = await withDeadline(timeoutMs, options.signal, run);
  if (exitCode !== 0) throw new Error(String(stderr).trim() || `${argv[0]} exited with ${exitCode}`);
  return String(stdout);
}

/** How one of the programs that a script's own shell started came to an end. */
export interface ProgramEnd {
  argv: readonly string[];
  /** 128 plus the signal's number for a program that was killed, as shells report it. */
  exitCode: number;
}
