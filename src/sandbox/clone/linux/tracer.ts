import { readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { basename } from "node:path";
import { isInside } from "../../../base/files/inside.ts";
import type { Job, News, Touch } from "../confinement.ts";
import { CallChecker, Refusal } from "./call-checker.ts";
import { cFunction, checked, lastError } from "./libc.ts";
import { type Traced, Tracees } from "./tracee.ts";

/** From ptrace(2). The options follow forks, threads, execs and seccomp, and kill the tracees on our exit. */
const CONTINUE = 7;
const SEIZE = 0x4206;
const LISTEN = 0x4208;
const GET_CALL = 0x420e;
const OPTIONS = 0x10_009e;
const EXEC_EVENT = 4;
const SECCOMP_EVENT = 7;
const STOP_EVENT = 128;
const STOPPED = 0x7f;
const ALL_CHILDREN = 0x4000_0000;
const ARGUMENTS_OFFSET = 32;
const ROW_OFFSET = 80;
const CALL_BYTES = 88;
const SET_DEATH_SIGNAL = 1;
const { SIGKILL, SIGPIPE, SIGTRAP } = constants.signals;
const COUNT_MS = 20;
const SHELLS = /^(ba|da|a|k|z)?sh$/;

const ptrace = cFunction("long ptrace(long, int, long, long)");
const readCall = cFunction("long ptrace(long, int, long, void *)");
const waitpid = cFunction("int waitpid(int, void *, int)");

export function endWithParent(): void {
  cFunction("int prctl(int, long)")(SET_DEATH_SIGNAL, SIGKILL);
}

/** Traces a process and all that it starts, and writes `News` to descriptor 3, one on each line. */
export class Tracer {
  readonly #tracees = new Tracees();
  readonly #checker: CallChecker;
  readonly #first: number;
  readonly #writable: readonly string[];
  readonly #traces: boolean;
  readonly #call = Buffer.alloc(CALL_BYTES);
  readonly #told = new Set<string>();
  #unsent = "";
  #sentAt = 0;
  #calls = 0;
  #programs = 0;
  #judgingMs = 0;
  #processesChanged = false;
  /** Until its first filtered call, the first process is still enter.ts. */
  #isConfined = false;

  constructor(job: Job, first: number, traces: boolean) {
    // If this fails the command never starts: with no tracer, each filtered call fails.
    checked("ptrace", ptrace(SEIZE, first, 0, OPTIONS));
    this.#first = first;
    this.#writable = job.rules.writable;
    this.#traces = traces;
    this.#checker = new CallChecker(job.rules, this.#tracees, (touch) => traces && this.#touched(touch));
  }

  follow(): void {
    const status = Buffer.alloc(4);
    try {
      for (;;) {
        if (this.#unsent || this.#processesChanged || performance.now() - this.#sentAt > COUNT_MS)
          this.#send();
        const thread = waitpid(-1, status, ALL_CHILDREN);
        if (thread > 0) this.#hear(thread, status.readInt32LE());
        else if (lastError() !== "EINTR") break;
      }
    } catch (error) {
      const reason = error instanceof Refusal ? error.reason : "sandbox-failed";
      this.#tell({ kind: "refused", reason, about: (error as Error).message });
    }
    this.#send();
  }

  #hear(thread: number, status: number): void {
    if ((status & 0xff) === STOPPED) this.#stopped(thread, (status >> 8) & 0xff, status >> 16);
    else this.#ended(thread, status & 0x7f, (status >> 8) & 0xff);
  }

  #stopped(thread: number, signal: number, event: number): void {
    try {
      if (event === SECCOMP_EVENT) this.#judge(thread);
      else if (event === EXEC_EVENT && this.#isConfined) this.#execed(thread);
      else if (event === STOP_EVENT) this.#processesChanged ||= this.#tracees.of(thread).pid === thread;
    } catch (error) {
      // The command itself may kill a thread while we read about it.
      if (error instanceof Refusal || this.#isStopped(thread)) throw error;
    }
    if (event === STOP_EVENT && signal !== SIGTRAP) ptrace(LISTEN, thread, 0, 0);
    else ptrace(CONTINUE, thread, 0, event === 0 ? signal : 0);
  }

  #isStopped(thread: number): boolean {
    return readCall(GET_CALL, thread, CALL_BYTES, this.#call) >= 0;
  }

  #judge(thread: number): void {
    this.#isConfined = true;
    this.#calls++;
    if (!this.#isStopped(thread)) return;
    const argument = (position: number): bigint =>
      this.#call.readBigUInt64LE(ARGUMENTS_OFFSET + 8 * position);
    const since = performance.now();
    this.#checker.judge(thread, this.#call.readUInt32LE(ROW_OFFSET), argument);
    this.#judgingMs += performance.now() - since;
  }

  #execed(thread: number): void {
    const traced = this.#tracees.of(thread);
    const isFirst = thread === this.#first && !traced.hasExeced;
    if (isFirst) this.#tell({ kind: "started" });
    if (traced.shell === "own")
      traced.started = { order: this.#programs++, argv: traced.starting?.argv ?? [] };
    traced.shell = this.#isScriptShell(traced) ? (isFirst ? "own" : "inner") : undefined;
    this.#tracees.execed(traced);
    this.#processesChanged = true;
  }

  /** An installed script, such as a version manager's shim, tries things that fail on every run. */
  #isScriptShell({ pid }: Traced): boolean {
    // Unlike the call's arguments, these start with a script's interpreter.
    const [program = "", ...args] = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
    if (!SHELLS.test(basename(program))) return false;
    const script = args.find((arg) => !arg.startsWith("-")) ?? "";
    const isInstalled = script.startsWith("/") && !this.#writable.some((folder) => isInside(folder, script));
    return !isInstalled || /^-\w*c$/.test(args[args.indexOf(script) - 1] ?? "");
  }

  #ended(thread: number, signal: number, code: number): void {
    const traced = this.#tracees.ended(thread);
    if (!traced) return;
    this.#processesChanged = true;
    if (signal === SIGKILL && !this.#checker.killed.has(thread))
      throw new Refusal("killed-by-system", traced.programs.at(-1));
    const exitCode = signal === 0 ? code : 128 + signal;
    // SIGPIPE says only that the reader, such as `head`, had read enough.
    if (this.#traces && traced.isPart && exitCode !== 0 && signal !== SIGPIPE)
      throw new Refusal("part-failed", traced.programs.at(-1));
    if (traced.started) {
      const { order, argv } = traced.started;
      this.#tell({ kind: "program", order, end: { argv, exitCode } });
    }
    if (thread === this.#first) this.#tell({ kind: "exit", code: exitCode });
  }

  #touched(touch: Touch): void {
    const key = `${touch.use} ${touch.use === "read" ? touch.programs : ""} ${touch.path} ${!touch.given}`;
    if (this.#told.has(key) || touch.path.startsWith("/proc/")) return;
    this.#told.add(key);
    this.#tell({ kind: "touch", ...touch });
  }

  #tell(news: News): void {
    this.#unsent += `${JSON.stringify(news)}\n`;
  }

  #send(): void {
    this.#tell({ kind: "calls", count: this.#calls, judgingMs: this.#judgingMs });
    this.#judgingMs = 0;
    if (this.#processesChanged) {
      const { processes } = this.#tracees;
      const programs = processes.map((traced) => traced.programs.at(-1) ?? "");
      this.#tell({ kind: "processes", pids: processes.map(({ pid }) => pid), programs });
    }
    writeFileSync(3, this.#unsent);
    this.#unsent = "";
    this.#calls = 0;
    this.#processesChanged = false;
    this.#sentAt = performance.now();
  }
}
