import type { Boundary, DeniedCheck } from "../../base/boundary.ts";
import type { Locks } from "../../base/files/locks.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import { failure, refusal } from "../causes.ts";
import type { Limits } from "../limits.ts";
import type { Project } from "../project.ts";
import type { Sight } from "../sight.ts";
import { Checker } from "../signals/checker.ts";
import { Pace } from "./join.ts";
import { Ports } from "./network.ts";
import { Observer } from "./observer.ts";
import { Processes } from "./processes.ts";
import type { LogLine } from "./syscall.ts";
import type { Tracing } from "./tracing.ts";

const BLOCKED_CHECK_MS = 100;

interface Setting {
  cwd: string;
  sight: Sight;
  project: Project;
  recorder: Recorder;
  denied: DeniedCheck;
  locks: Locks;
  startNs: bigint;
  limits: Limits;
  signal: AbortSignal;
}

/** A look for a missing path, by a process that no trace has named. */
function lookInVain(text: string, index: number): LogLine[] {
  const pid = -1 - index;
  const call = { name: "access", strings: [{ text }], flags: "", result: -1, error: "ENOENT" };
  return [
    { pid, kind: "call", call },
    { pid, kind: "exit", code: 0 },
  ];
}

/** What the strace log has told of one command so far. */
export class Traced {
  readonly processes: Processes;
  readonly observer: Observer;
  readonly checker: Checker;
  readonly pace = new Pace();
  readonly #ports = new Ports();
  readonly #tracing: Tracing;
  readonly #setting: Setting;
  readonly #pause = timeSlicer();
  #blockedCheckedAt = performance.now();
  /** The time that went on setting up the sandbox, less that of tracing it. */
  #setUpMs = 0;

  constructor(tracing: Tracing, setting: Setting) {
    const { cwd, sight, project, recorder, denied, locks, startNs } = setting;
    this.#tracing = tracing;
    this.#setting = setting;
    this.processes = new Processes(cwd, sight.copy !== undefined);
    this.observer = new Observer(recorder, project, startNs, (path) => sight.copy?.leftOut?.found(path));
    this.observer.resolve(sight.real(cwd) ?? cwd, true);
    const { processes } = this;
    const state = {
      project,
      overlay: recorder.overlay,
      overwritten: new Set<string>(),
      sight,
      processes,
      ports: this.#ports,
      locks,
    };
    this.checker = new Checker(state, this.observer, denied);
  }

  /** The folder in /proc of bubblewrap's process 1, once the command has started. */
  get reaper(): string | undefined {
    const { reaper } = this.processes;
    return reaper === undefined ? undefined : this.#tracing.folderOf(reaper);
  }

  /** Why the command might wait for ever in here, for something that would reach it in a live run. */
  get outOfReach(): Boundary | undefined {
    if (this.#ports.serves) return refusal("serves-port");
    if (this.#ports.unanswered !== undefined) return refusal("needs-server");
    return this.processes.watches ? refusal("watches-files") : undefined;
  }

  /** An estimate of how much of `elapsedMs` the command would have taken live. */
  liveMs(elapsedMs: number): number {
    return Math.max(0, elapsedMs - (this.#tracing.overheadMs() ?? this.pace.overheadMs) - this.#setUpMs);
  }

  /** Checks the next part of the strace log. Resolves to false while more is waiting. */
  async readOn(elapsedMs: number): Promise<boolean> {
    const untracedMs = this.liveMs(elapsedMs) + this.#setUpMs;
    const { lines, calls, caughtUp } = this.#tracing.read();
    if (this.#tracing.bytes > this.#setting.limits.logBytes) throw refusal("trace-too-long");
    this.pace.note(elapsedMs, calls);
    await this.#check(lines);
    if (caughtUp && !this.processes.started) this.#setUpMs = untracedMs;
    if (performance.now() - this.#blockedCheckedAt > BLOCKED_CHECK_MS) {
      this.#blockedCheckedAt = performance.now();
      // Opening a FIFO whose other end is outside would never return.
      await this.#check(this.#tracing.blocked());
    }
    await this.#pause();
    return caughtUp;
  }

  /** Call when the strace log is over. Resolves to the command's exit code, unless a signal trips. */
  async end(stderr: Buffer, missed: readonly string[]): Promise<number> {
    const { processes } = this;
    await this.#check(missed.flatMap(lookInVain));
    for (const event of processes.strays()) await this.checker.event(event);
    const complaint = this.#tracing.complaint(stderr) ?? (processes.started ? undefined : stderr.toString());
    if (complaint !== undefined) {
      const [line = ""] = complaint.split("\n", 1);
      throw failure(line.replace(/^\S+: /, ""), line);
    }
    if (processes.ending) this.checker.end();
    if (processes.ending?.kind !== "exit") throw failure("its strace log was cut short");
    return processes.ending.code;
  }

  async #check(lines: Iterable<LogLine>): Promise<void> {
    for (const line of lines) {
      this.#setting.signal.throwIfAborted();
      for (const event of this.processes.follow(line)) await this.checker.event(event);
      await this.#pause();
    }
  }
}
