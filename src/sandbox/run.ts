import { mkdirSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Boundary, type DeniedCheck } from "../base/boundary.ts";
import { nextTurn } from "../base/clock.ts";
import { Locks } from "../base/files/locks.ts";
import { timeSlicer } from "../base/files/slices.ts";
import type { Command, CommandResult } from "../base/host.ts";
import type { ProgramEnd, Started, Stream } from "../base/process.ts";
import type { Recorder } from "../overlay/recorder.ts";
import { refusal } from "./causes.ts";
import { Checker } from "./checker.ts";
import type { Isolator } from "./isolate/isolation.ts";
import { ProcessTable } from "./isolate/process-table.ts";
import { launch } from "./launch.ts";
import type { Limits } from "./limits.ts";
import { Output } from "./output.ts";
import { Project } from "./project.ts";
import { ResourceMonitor } from "./resources.ts";
import { Pace } from "./strace/join.ts";
import { Ports } from "./strace/network.ts";
import { Observer } from "./strace/observer.ts";
import { Processes } from "./strace/processes.ts";
import type { LogLine } from "./strace/syscall.ts";
import type { Tracer, Tracing } from "./strace/tracing.ts";
import { namesTimeoutError, reportsTimeout, SHORTEST_TIMEOUT_MS } from "./timeouts.ts";

/** How a command is kept from the real tree, and how it is watched. */
export interface Seams {
  isolator: Isolator;
  tracer: Tracer;
}

export interface Sandbox {
  /**
   * Whether a hostile command may run here: it is traced, reaches no network, socket, process or terminal
   * outside, writes only to its own layers, and has limits on memory, processes and disk.
   */
  readonly confines: boolean;
  /** False for a clone, which is slow to start and lies at another path: what needs no sandbox should skip it. */
  readonly inPlace: boolean;
  /**
   * Runs a command on the recorder's overlay, and records what it observed and changed. At a boundary it
   * throws `Boundary` and leaves the overlay as it was.
   */
  run(command: Command, options: RunOptions): Promise<Report>;
}

export interface RunOptions {
  recorder: Recorder;
  denied: DeniedCheck;
  /** Aborting kills the command at once, and `run` rejects with the signal's reason. */
  signal: AbortSignal;
  onStart?(running: Running): void;
}

export interface Report extends CommandResult {
  /** Why the result must not reach the model or the screen before the host executes the call. */
  held?: string;
  /** The first path that the command read, listed or looked at which is neither the project's nor toolchain. */
  readOutside?: string;
  /** The programs that the command's own shell started, in that order. Undefined where that is not known. */
  programs?: readonly ProgramEnd[];
}

export interface Running {
  /** Whether waiting for this run is likely to beat starting the command again live. */
  worthJoining(): boolean;
  /** An estimate of the time that the command has taken so far, had it run live. */
  liveMs(): number;
  /** The end of what it has printed so far. */
  output(): string;
}

/** Waiting for more of the strace log adds at most this share to a run. Reading more often would keep a core awake. */
const POLL_SHARE = 1 / 50;
const LONGEST_POLL_MS = { joined: 5, unjoined: 40 };
const BLOCKED_CHECK_MS = 100;

/** One command's run, from staging the overlay to recording its changes. */
export class Run {
  readonly #seams: Seams;
  readonly #limits: Limits;
  readonly #options: RunOptions;
  readonly #output = new Output();
  readonly #pace = new Pace();
  readonly #ports = new Ports();
  readonly #stopper = new AbortController();
  readonly #ended = new AbortController();
  readonly #signal: AbortSignal;
  #launchedAt = 0;
  #endedAt: number | undefined;
  #joined = false;
  /** The part of `#untracedMs` that went on setting up the sandbox. */
  #setUpMs = 0;

  constructor(seams: Seams, limits: Limits, options: RunOptions) {
    this.#seams = seams;
    this.#limits = limits;
    this.#options = options;
    this.#signal = AbortSignal.any([options.signal, this.#stopper.signal]);
  }

  get #elapsedMs(): number {
    return (this.#endedAt ?? performance.now()) - this.#launchedAt;
  }

  #untracedMs(tracing: Tracing): number {
    return this.#elapsedMs - (tracing.overheadMs() ?? this.#pace.overheadMs);
  }

  async perform(command: Command): Promise<Report> {
    this.#signal.throwIfAborted();
    const { scratch } = this.#options.recorder.overlay;
    let folder: string | undefined;
    let report: Report | undefined;
    let tracing: Tracing | undefined;
    try {
      folder = scratch.newPath();
      mkdirSync(folder);
      tracing = await this.#seams.tracer(folder);
      report = await this.#performIn(folder, tracing, command);
      return report;
    } catch (error) {
      this.#signal.throwIfAborted();
      if (error instanceof Boundary) throw error;
      const { code, message } = error as NodeJS.ErrnoException;
      throw code === "ENOSPC" || code === "EDQUOT" ? refusal("disk-full") : failure(code ?? message, error);
    } finally {
      this.#stopper.abort();
      await tracing?.close();
      // The removal waits on the kernel's unmounting, which a result need not do.
      const removal = folder && scratch.discard(folder);
      if (!report) await removal;
    }
  }

  async #performIn(folder: string, tracing: Tracing, command: Command): Promise<Report> {
    const { recorder, denied, onStart } = this.#options;
    const { overlay } = recorder;
    const signal = this.#signal;
    const project = new Project(overlay, command.env ?? process.env);
    const locking = Locks.read();
    // It is awaited below, unless something else has failed by then.
    locking.catch(() => {});
    const limits = this.#limits;
    const resources = await ResourceMonitor.measure(folder, {
      ...limits,
      layerBytes: limits.layerBytes - overlay.scratch.keptBytes,
    });
    const isolation = await this.#seams.isolator(command, { project, overlay, folder, limits, signal });
    const processes = new Processes(isolation.cwd);
    const observer = new Observer(recorder, project, tracing.startNs);
    observer.resolve(isolation.cwd, true);

    // A spawn takes several milliseconds, so it gets a turn of the event loop to itself.
    await nextTurn();
    const onOutput = (stream: Stream, chunk: Buffer): void => {
      this.#output.add(stream, chunk);
      if (this.#output.bytes > this.#limits.outputBytes) this.#stopper.abort(refusal("too-much-output"));
    };
    const argv = [...isolation.before, ...tracing.argv, ...isolation.argv];
    const launched = launch(argv, isolation.input, { signal, onOutput });
    this.#launchedAt = performance.now();
    const timeMs = Math.min(command.timeoutMs ?? Infinity, limits.timeMs);
    const table = new ProcessTable(() => (processes.reaper ? tracing.folderOf(processes.reaper) : undefined));
    this.#watch(timeMs, (until) => resources.watch(isolation, table, until));
    onStart?.({
      worthJoining: () => {
        const isWorth = (): boolean =>
          !this.#outOfReach(processes) && this.#pace.worthJoining(this.#elapsedMs);
        this.#joined = this.#ended.signal.aborted || isWorth();
        return this.#joined;
      },
      output: () => this.#output.tail(),
      liveMs: () => Math.max(0, this.#untracedMs(tracing) - this.#setUpMs),
    });

    const locks = await locking;
    const state = { project, overlay, layout: isolation.layout, processes, ports: this.#ports, locks };
    const checker = new Checker(state, observer, denied);
    await nextTurn();
    await this.#follow(tracing, launched, processes, checker);
    this.#endedAt = performance.now() - tracing.quietMs();
    this.#ended.abort();
    await this.#output.drain();
    launched.stop();
    const result = this.#output.result(this.#exitCode(tracing, processes, checker));
    const hasTimedOut = this.#elapsedMs > SHORTEST_TIMEOUT_MS && reportsTimeout(result.output);
    if (hasTimedOut || (processes.failed && namesTimeoutError(result.output))) throw refusal("own-timeout");

    await resources.checkAfter(isolation);
    const { changes, folderTimes } = await isolation.collect({ recorder, observer, checker, state, signal });
    signal.throwIfAborted();
    const pause = timeSlicer();
    for (const { path, entry } of changes) {
      recorder.change(path, entry);
      await pause();
    }
    for (const time of folderTimes) recorder.dateFolder(time);
    const programs = "script" in command ? processes.shell.programs : undefined;
    return { ...result, held: checker.held, readOutside: checker.outside.first, programs };
  }

  /** Checks the strace log as it grows, until the command and all that it started have ended or should have. */
  async #follow(tracing: Tracing, { child }: Started, processes: Processes, checker: Checker): Promise<void> {
    const pause = timeSlicer();
    const checkAll = async (lines: Iterable<LogLine>): Promise<void> => {
      for (const line of lines) {
        this.#signal.throwIfAborted();
        for (const event of processes.follow(line)) await checker.event(event);
        await pause();
      }
    };
    let endedAt = Infinity;
    let checkedAt = performance.now();
    for (;;) {
      const exited = child.pid === undefined || (child.exitCode ?? child.signalCode) !== null;
      const untracedMs = this.#untracedMs(tracing);
      const { lines, calls, caughtUp } = tracing.read();
      if (tracing.bytes > this.#limits.logBytes) throw refusal("trace-too-long");
      this.#pace.note(this.#elapsedMs, calls);
      await checkAll(lines);
      if (caughtUp && !processes.started) this.#setUpMs = untracedMs;
      const outOfReach = this.#joined && !processes.ending && this.#outOfReach(processes);
      if (outOfReach) throw outOfReach;
      if (performance.now() - checkedAt > BLOCKED_CHECK_MS) {
        checkedAt = performance.now();
        // Opening a FIFO whose other end is outside would never return.
        await checkAll(tracing.blocked());
      }
      await pause();
      if (!caughtUp) continue;
      if (processes.ending) endedAt = Math.min(endedAt, performance.now());
      if (exited || (processes.ending && processes.running.length === 0)) break;
      if (performance.now() - endedAt > this.#limits.lingerMs) break;
      const longestMs = LONGEST_POLL_MS[this.#joined ? "joined" : "unjoined"];
      await setTimeout(Math.min(this.#elapsedMs * POLL_SHARE, longestMs), undefined, {
        signal: this.#signal,
      });
    }
    this.#signal.throwIfAborted();
    for (const event of processes.strays()) await checker.event(event);
  }

  /** Why the command might wait for ever in here, for something that would reach it in a live run. */
  #outOfReach(processes: Processes): Boundary | undefined {
    if (this.#ports.serves) return refusal("serves-port");
    if (this.#ports.unanswered !== undefined) return refusal("needs-server");
    return processes.watches ? refusal("watches-files") : undefined;
  }

  /** Stops the command as soon as it passes a limit. */
  #watch(timeMs: number, watchResources: (until: AbortSignal) => Promise<never>[]): void {
    const signal = AbortSignal.any([this.#signal, this.#ended.signal]);
    const timed = setTimeout(timeMs, undefined, { signal }).then(() => {
      throw refusal("takes-too-long");
    });
    for (const watcher of [timed, ...watchResources(signal)])
      watcher.catch((reason) => signal.aborted || this.#stopper.abort(reason));
  }

  #exitCode(tracing: Tracing, processes: Processes, checker: Checker): number {
    const stderr = this.#output.of("stderr");
    const complaint = tracing.complaint(stderr) ?? (processes.started ? undefined : stderr.toString());
    if (complaint !== undefined) {
      const [line = ""] = complaint.split("\n", 1);
      throw failure(line.replace(/^\S+: /, ""), line);
    }
    if (processes.ending) checker.end();
    if (processes.ending?.kind !== "exit") throw failure("its strace log was cut short");
    return processes.ending.code;
  }
}

function failure(detail: string, cause?: unknown): Boundary {
  return refusal("sandbox-failed", detail, "/", { cause });
}
