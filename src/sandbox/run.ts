import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Boundary, type DeniedCheck } from "../base/boundary.ts";
import { nextTurn } from "../base/clock.ts";
import { Locks } from "../base/files/locks.ts";
import { timeSlicer } from "../base/files/slices.ts";
import { markTime } from "../base/files/times.ts";
import type { Command, CommandResult } from "../base/host.ts";
import type { ProgramEnd, Stream } from "../base/process.ts";
import type { Recorder } from "../overlay/recorder.ts";
import { committedFixtures } from "../policy/shell/git/committed.ts";
import { failure, Missed, refusal } from "./causes.ts";
import type { Collecting, Isolation, Isolator, Launched, Place } from "./isolation.ts";
import type { Limits } from "./limits.ts";
import { Output } from "./output.ts";
import { Project } from "./project.ts";
import { ResourceMonitor } from "./resources.ts";
import { checkLeftover, checkOutput } from "./signals/checker.ts";
import { Traced } from "./strace/traced.ts";
import type { Tracer, Tracing } from "./strace/tracing.ts";
import { withoutOwners } from "./visible/own-settings.ts";

/** How a command is kept from the real tree, and how it is watched. macOS has no tracer. */
export interface Seams {
  isolator: Isolator;
  tracer: Tracer | undefined;
}

export interface Sandbox {
  /**
   * Whether a hostile command may run here: it reaches no network, socket, process or terminal outside,
   * writes only to its own layers or copy, and has limits on memory, processes and disk.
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
  /** Whether a result that cannot be served is still wanted, to be shown as a `trial`. */
  wantsTrial?(): boolean;
}

export interface Report extends CommandResult {
  /** Why the result must not reach the model or the screen before the host executes the call. */
  held?: string;
  /** The first file that the command read in the work tree around the project. */
  readOutside?: string;
  /** Why the result may only be shown. Its changes must never be applied. */
  trial?: Boundary;
  /** The programs that the command's own shell started, in that order. Undefined where that is not known. */
  programs?: readonly ProgramEnd[];
}

export interface Running {
  /** Whether waiting for this run is likely to beat starting the command again live. */
  worthJoining(): boolean;
  /** An estimate of the time that the command has taken so far, had it run live. */
  liveMs(): number;
  /** The rest of the time that it has run for, which is put down to tracing. */
  tracingMs(): number;
  /** The end of what it has printed so far. */
  output(): string;
}

/** Waiting for more of the strace log adds at most this share to a run. Reading more often would keep a core awake. */
const POLL_SHARE = 1 / 50;
const LONGEST_POLL_MS = { joined: 5, unjoined: 40 };

export function runner(seams: Seams, limits: Limits): Sandbox["run"] {
  const run: Sandbox["run"] = (command, options) =>
    new Run(seams, limits, options)
      .perform(command)
      .catch((error) => (error instanceof Missed ? run(command, options) : Promise.reject(error)));
  return run;
}

/** One command's run, from isolating it to recording its changes. */
export class Run {
  readonly #seams: Seams;
  readonly #limits: Limits;
  readonly #options: RunOptions;
  readonly #output = new Output();
  readonly #stopper = new AbortController();
  readonly #ended = new AbortController();
  readonly #signal: AbortSignal;
  #launchedAt = 0;
  #endedAt: number | undefined;
  #joined = false;
  #trial: Boundary | undefined;

  constructor(seams: Seams, limits: Limits, options: RunOptions) {
    this.#seams = seams;
    this.#limits = limits;
    this.#options = options;
    this.#signal = AbortSignal.any([options.signal, this.#stopper.signal]);
  }

  get #elapsedMs(): number {
    return (this.#endedAt ?? performance.now()) - this.#launchedAt;
  }

  async perform(command: Command): Promise<Report> {
    this.#signal.throwIfAborted();
    const { recorder, denied } = this.#options;
    const { scratch } = recorder.overlay;
    let folder: string | undefined;
    let report: Report | undefined;
    let tracing: Tracing | undefined;
    try {
      folder = scratch.newPath();
      mkdirSync(folder);
      const project = new Project(recorder.overlay, command.env ?? process.env);
      const place: Place = {
        project,
        recorder,
        denied: withoutOwners(denied, project.workTree, recorder.overlay),
        folder,
        startNs: await markTime(join(folder, "started")),
        limits: this.#limits,
        signal: this.#signal,
        doubt: (reason) => this.#doubt(reason),
      };
      tracing = await this.#seams.tracer?.(folder);
      report = await this.#seams.isolator(command, place, (isolation) =>
        this.#performIn(isolation, place, tracing, command),
      );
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

  async #performIn(
    isolation: Isolation,
    place: Place,
    tracing: Tracing | undefined,
    command: Command,
  ): Promise<Report> {
    const { project, recorder, folder, limits, signal } = place;
    const layerBytes = limits.layerBytes - recorder.overlay.scratch.keptBytes;
    const [locks, resources] = await Promise.all([
      Locks.read(),
      ResourceMonitor.measure(folder, { ...limits, layerBytes }),
    ]);
    const traced = tracing && new Traced(tracing, { ...place, ...isolation, locks });
    // A spawn takes several milliseconds, so it gets a turn of the event loop to itself.
    await nextTurn();
    const launched = this.#launch(isolation, tracing, traced);
    try {
      this.#watch(Math.min(command.timeoutMs ?? Infinity, limits.timeMs), launched, resources);
      this.#announce(isolation, traced);
      await nextTurn();
      await this.#follow(launched, traced);
      this.#endedAt = performance.now() - (tracing?.quietMs() ?? 0);
      this.#ended.abort();
      await this.#output.drain();
    } finally {
      await launched.stop();
    }
    const printed = this.#output.result(await this.#exitCode(launched, traced));
    const hasFailed = traced?.processes.failed === true;
    checkOutput({ output: printed.output, elapsedMs: this.#elapsedMs, hasFailed }, project);
    await resources.checkAfter(launched);
    const admit: Collecting["admit"] = (change) => checkLeftover(change, project, locks);
    const { result, changes, folderTimes, held } = await isolation.collect({
      result: printed,
      traced,
      admit,
    });
    const fixtures = () =>
      committedFixtures({ ...place, root: project.root, env: command.env }, place.startNs, printed.output);
    const readDenied = await traced?.checker.denied.held(fixtures);
    signal.throwIfAborted();
    const pause = timeSlicer();
    for (const { path, entry } of changes) {
      recorder.change(path, entry);
      await pause();
    }
    for (const time of folderTimes) recorder.dateFolder(time);
    return {
      ...result,
      held: readDenied ?? held,
      readOutside: traced?.checker.readOutside,
      trial: this.#trial,
      programs: "script" in command ? traced?.processes.shell.programs : undefined,
    };
  }

  #launch(isolation: Isolation, tracing: Tracing | undefined, traced: Traced | undefined): Launched {
    const onOutput = (stream: Stream, chunk: Buffer): void => {
      this.#output.add(stream, chunk);
      if (this.#output.bytes > this.#limits.outputBytes) this.#stopper.abort(refusal("too-much-output"));
    };
    const tracer = tracing?.argv ?? [];
    const launched = isolation.start({
      tracer,
      reaper: () => traced?.reaper,
      signal: this.#signal,
      onOutput,
    });
    this.#launchedAt = performance.now();
    return launched;
  }

  #announce(isolation: Isolation, traced: Traced | undefined): void {
    const isWorth = (): boolean =>
      !traced || (!traced.outOfReach && traced.pace.worthJoining(this.#elapsedMs));
    const liveMs = (): number => traced?.liveMs(this.#elapsedMs) ?? this.#elapsedMs;
    this.#options.onStart?.({
      worthJoining: () => {
        this.#joined = !this.#trial && (this.#ended.signal.aborted || isWorth());
        return this.#joined;
      },
      output: () => isolation.shown?.(this.#output.tail()) ?? this.#output.tail(),
      liveMs,
      tracingMs: () => this.#elapsedMs - liveMs(),
    });
  }

  /** Checks what the command does, until it and all that it started have ended or should have. */
  async #follow(launched: Launched, traced: Traced | undefined): Promise<void> {
    const signal = this.#signal;
    for (let endedAt = Infinity; ; ) {
      const exited = hasExited(launched.child);
      if (traced && !(await traced.readOn(this.#elapsedMs))) continue;
      const hasEnded = traced ? traced.processes.ending !== undefined : exited;
      const left = hasEnded ? await programsOf(launched, traced) : undefined;
      const stopped = launched.refusal?.() ?? (this.#joined && !hasEnded ? traced?.outOfReach : undefined);
      if (stopped) throw stopped;
      if (left?.length === 0 || (traced && exited)) break;
      if (hasEnded) endedAt = Math.min(endedAt, performance.now());
      if (performance.now() - endedAt > this.#limits.lingerMs) throw refusal("left-process", left?.[0]);
      const longestMs = LONGEST_POLL_MS[this.#joined ? "joined" : "unjoined"];
      await setTimeout(Math.min(this.#elapsedMs * POLL_SHARE, longestMs), undefined, { signal });
    }
    signal.throwIfAborted();
  }

  /** Stops the command as soon as it passes a limit. */
  #watch(timeMs: number, launched: Launched, resources: ResourceMonitor): void {
    const signal = AbortSignal.any([this.#signal, this.#ended.signal]);
    const timed = setTimeout(timeMs, undefined, { signal }).then(() => {
      throw refusal("takes-too-long");
    });
    for (const watcher of [timed, ...resources.watch(launched, signal)])
      watcher.catch((reason) => signal.aborted || this.#stopper.abort(reason));
  }

  async #exitCode({ child, missed }: Launched, traced: Traced | undefined): Promise<number> {
    if (traced) return traced.end(this.#output.of("stderr"), missed?.() ?? []);
    if (child.pid === undefined) throw failure("it did not start");
    if (child.exitCode === null) throw refusal("killed-by-signal", child.signalCode ?? "");
    return child.exitCode;
  }

  #doubt(reason: Boundary): void {
    // A user who has said yes is waiting for a result that can be served.
    if (this.#joined || !this.#options.wantsTrial?.()) throw reason;
    this.#trial ??= reason;
  }
}

function hasExited(child: Launched["child"]): boolean {
  return child.pid === undefined || (child.exitCode ?? child.signalCode) !== null;
}

/** What is still running. */
async function programsOf(launched: Launched, traced: Traced | undefined): Promise<string[]> {
  return traced?.processes.running ?? (await launched.processes()).map(({ program }) => program);
}
