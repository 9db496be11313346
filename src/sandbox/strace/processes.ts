import { constants } from "node:os";
import { basename, resolve } from "node:path";
import { ShellPrograms } from "./shell-programs.ts";
import type { LogLine, Syscall } from "./syscall.ts";

export interface Process {
  /** Threads share this object, as they share their working folder. */
  folder: { cwd: string };
  /** The programs it has run as, oldest first. Until its first exec, its parent's. */
  programs: readonly string[];
  /** What its parent was running when it was started. */
  parent: string | undefined;
  /** The arguments of the last of those programs, without its name. */
  args: readonly string[];
  /** The file of the last of those programs. */
  file: string;
  /** What its parent was running when it was started. Undefined for a thread. */
  forkedBy?: Pick<Process, "file" | "args">;
  hasExeced: boolean;
  /** How many traced calls the command had made when the process was started. */
  callsBefore: number;
  /** As a shell reports it, once the process has ended. */
  exitCode?: number;
}

export interface Event {
  process: Process;
  call: Syscall;
}

export type Ending = Exclude<LogLine, { kind: "call" }>;

export const CLONE_CALLS = ["clone", "clone3", "fork", "vfork"];
/** bubblewrap's reaper is process 1. */
const COMMAND_PID = 2;

/** Follows the command's process tree through the strace log, leaving out the sandbox's own set-up. */
export class Processes {
  /** How the command's first process ended. */
  ending: Ending | undefined;
  /** Whether the command's program was found and started. */
  started = false;
  /** Whether the command watches files. Changes made outside the sandbox would never reach it. */
  watches = false;
  /** How many traced calls the command has made. */
  calls = 0;
  /** A program that was killed for a call that the sandbox refuses. */
  refused: string | undefined;
  /** By the numbers under which the command's processes know each other. */
  readonly innerPids = new Map<number, Process | undefined>();
  /** The processes that have ended with another code than 0. */
  readonly failures: Process[] = [];
  readonly shell = new ShellPrograms();
  readonly #cwd: string;
  readonly #sharesPids: boolean;
  readonly #setUp = new Set<number>();
  readonly #live = new Map<number, Process>();
  /** A child's lines can come before the line in which its parent learns its number. */
  readonly #unclaimed = new Map<number, LogLine[]>();
  /** A process's number in the strace log less that in the sandbox, as it was for the last one that had both. */
  #offset = 0;
  #root: number | undefined;
  /** The processes to which the command has sent SIGKILL. Undefined stands for a group or a descriptor. */
  readonly #killTargets = new Set<Process | undefined>();
  readonly #killed: Process[] = [];

  /** `sharesPids` is true where the command has no namespace, so that its numbers are those of the strace log. */
  constructor(cwd: string, sharesPids = false) {
    this.#cwd = cwd;
    this.#sharesPids = sharesPids;
  }

  /** The programs still running. */
  get running(): string[] {
    const strays = [...this.#unclaimed.values()].filter((lines) => lines.at(-1)?.kind === "call");
    return [...[...this.#live.values()].map(programOf), ...strays.map(() => "")];
  }

  /** The sandbox's process 1, as the strace log numbers it, once the command has started. */
  get reaper(): number | undefined {
    return this.#root === undefined ? undefined : [...this.#setUp][1];
  }

  /** A program that got SIGKILL although the command sent none, as when the machine runs out of memory. */
  get killedFromOutside(): string | undefined {
    const killed = this.#killed.find((process) => !this.#killTargets.has(process));
    return killed && !this.#killTargets.has(undefined) ? programOf(killed) : undefined;
  }

  /** Whether the command or a program of its script has failed. One that a signal ended was told to. */
  get failed(): boolean {
    const hasFailedPart = this.shell.programs.some(({ exitCode }) => exitCode > 0 && exitCode <= 128);
    return hasFailedPart || (this.ending !== undefined && exitCodeOf(this.ending) !== 0);
  }

  /** A consumer sees each event before it takes effect on the process. */
  *follow(line: LogLine): Generator<Event> {
    if (this.#root === undefined && !this.#findRoot(line)) return;
    const process = this.#live.get(line.pid);
    if (!process) {
      if (this.#setUp.has(line.pid)) return;
      const lines = this.#unclaimed.get(line.pid) ?? [];
      lines.push(line);
      this.#unclaimed.set(line.pid, lines);
    } else if (line.kind === "call") {
      if (CLONE_CALLS.includes(line.call.name) && line.call.result > 0) this.#nameChild(line.call);
      yield { process, call: line.call };
      this.calls++;
      if (line.call.flags.includes("SIGKILL")) this.#noteKill(line.call);
      this.watches ||= line.call.name === "inotify_add_watch";
      this.shell.called(line.pid, line.call);
      if (!line.call.error) yield* this.#update(process, line.call);
    } else {
      this.#live.delete(line.pid);
      process.exitCode = exitCodeOf(line);
      if (process.exitCode !== 0) this.failures.push(process);
      this.shell.ended(line.pid, process.exitCode);
      if (
        line.kind === "killed" &&
        line.signal === "SIGKILL" &&
        !this.ending &&
        (process.forkedBy || line.pid === this.#root)
      )
        this.#killed.push(process);
      if (line.kind === "killed" && line.signal === "SIGSYS") this.refused ??= programOf(process);
      if (line.pid === this.#root) this.ending ??= line;
    }
  }

  /** The events of processes whose start the strace log did not show. */
  *strays(): Generator<Event> {
    for (const pid of this.#unclaimed.keys()) yield* this.#claim(pid, this.#fresh());
  }

  /** strace cannot translate the number of a child that has ended before its parent's call returns. */
  #nameChild(call: Syscall): void {
    const likely = call.result + this.#offset;
    if (call.child !== undefined) this.#offset = call.child - call.result;
    else if (this.#sharesPids || this.#unclaimed.has(likely)) call.child = likely;
  }

  /** The first program confines. bubblewrap starts the command in another process, and the clone's becomes it. */
  #findRoot(line: LogLine): boolean {
    const [confining] = this.#setUp;
    this.#setUp.add(line.pid);
    if (confining === undefined || (line.pid === confining) !== this.#sharesPids) return false;
    if (line.kind !== "call" || line.call.name !== "execve") return false;
    this.#offset = this.#sharesPids ? 0 : line.pid - COMMAND_PID;
    this.innerPids.set(line.pid - this.#offset, undefined);
    this.#root = line.pid;
    this.#setUp.delete(line.pid);
    this.#live.set(line.pid, this.#fresh());
    return true;
  }

  #noteKill({ name, flags }: Syscall): void {
    this.#killTargets.add(name === "kill" ? this.innerPids.get(Number.parseInt(flags, 10)) : undefined);
  }

  #fresh(): Process {
    const folder = { cwd: this.#cwd };
    return { folder, programs: [], args: [], file: "", parent: undefined, hasExeced: false, callsBefore: 0 };
  }

  *#update(process: Process, call: Syscall): Generator<Event> {
    const [first] = call.strings;
    if (call.name === "chdir" && first) {
      // Left unnormalised: `..` after a symlink is for the path walk to settle.
      process.folder.cwd = first.text.startsWith("/") ? first.text : `${process.folder.cwd}/${first.text}`;
    } else if (call.name === "fchdir" && call.descriptor) {
      process.folder.cwd = call.descriptor;
    } else if (call.name.startsWith("execve") && first) {
      process.file = resolve(first.base ?? process.folder.cwd, first.text);
      const program = basename(process.file);
      process.programs = [...(process.hasExeced ? process.programs : []), program];
      process.args = call.strings.slice(2).map(({ text }) => text);
      process.hasExeced = true;
      this.started = true;
    } else if (CLONE_CALLS.includes(call.name)) {
      this.innerPids.set(call.result, undefined);
      if (call.child === undefined) return;
      const folder = call.flags.includes("CLONE_FS") ? process.folder : { ...process.folder };
      const isThread = call.flags.includes("CLONE_THREAD");
      const parent = isThread ? process.parent : programOf(process);
      const { programs, args, file } = process;
      const forkedBy = isThread ? undefined : { file, args };
      const child = {
        folder,
        programs,
        args,
        file,
        forkedBy,
        parent,
        hasExeced: false,
        callsBefore: this.calls,
      };
      this.innerPids.set(call.result, child);
      yield* this.#claim(call.child, child);
    } else if (call.descriptor && call.flags.startsWith("AT_FDCWD<")) {
      process.folder.cwd = call.descriptor;
    }
  }

  *#claim(pid: number, process: Process): Generator<Event> {
    const lines = this.#unclaimed.get(pid) ?? [];
    this.#unclaimed.delete(pid);
    this.#live.set(pid, process);
    for (const line of lines) yield* this.follow(line);
  }
}

export function programOf(process: Process): string {
  return process.programs.at(-1) ?? "";
}

/** As a shell reports it. */
function exitCodeOf(ending: Ending): number {
  if (ending.kind === "exit") return ending.code;
  return 128 + (constants.signals[ending.signal as NodeJS.Signals] ?? 0);
}
