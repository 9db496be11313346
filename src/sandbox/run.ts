import { mkdirSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate, setTimeout } from "node:timers/promises";
import { Boundary, type DeniedCheck } from "../base/boundary.ts";
import { Locks } from "../base/files/locks.ts";
import { removeTree } from "../base/files/remove-tree.ts";
import { timeSlicer } from "../base/files/slices.ts";
import type { Command, CommandResult } from "../base/host.ts";
import { firstBroken } from "../workspace/view/observation.ts";
import type { Recorder } from "../workspace/view/recorder.ts";
import { collectChanges } from "./isolate/collect.ts";
import { type Launched, launch } from "./isolate/launch.ts";
import { prepareMounts } from "./isolate/mounts.ts";
import { settingOf, stageUpdateStamp } from "./isolate/setting.ts";
import { stageOverlay } from "./isolate/stage.ts";
import { Judge } from "./judge.ts";
import type { Limits } from "./limits.ts";
import { Output } from "./output.ts";
import { Project } from "./project.ts";
import { reasonAbout } from "./reason.ts";
import { checkDisk, checkRoomAfter, DISK_FULL, type Usage, watchRoom } from "./room.ts";
import type { Programs } from "./setup/programs.ts";
import { reportsTimeout, SHORTEST_TIMEOUT_MS } from "./timeouts.ts";
import { Pace } from "./trace/join.ts";
import { Ports } from "./trace/network.ts";
import { Observer } from "./trace/observer.ts";
import { Processes } from "./trace/processes.ts";
import { blockedOpens, endsCall, traceParser } from "./trace/syscall.ts";
import { TraceFile } from "./trace/trace-file.ts";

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
}

export interface Running {
  /** Whether waiting for this run is likely to beat starting the command again live. */
  worthJoining(): boolean;
  /** An estimate of the time that the command has taken so far, had it run live. */
  liveMs(): number;
  /** The end of what it has printed so far. */
  output(): string;
  /**
   * Whether something that it has observed so far differs on the real tree. Ask only once the changes of
   * all earlier steps have been applied.
   */
  stale(): Promise<boolean>;
}

const POLL_MS = 5;
const BLOCKED_CHECK_MS = 100;

/** One command's run, from staging the overlay to recording its changes. */
export class Run {
  readonly #programs: Programs;
  readonly #limits: Limits;
  readonly #options: RunOptions;
  readonly #output = new Output();
  readonly #pace = new Pace();
  readonly #ports = new Ports();
  readonly #stopper = new AbortController();
  readonly #ended = new AbortController();
  readonly #signal: AbortSignal;
  #launched: Launched | undefined;
  #trace: FileHandle | undefined;
  #launchedAt = 0;
  #joined = false;
  #endedAt: number | undefined;

  constructor(programs: Programs, limits: Limits, options: RunOptions) {
    this.#programs = programs;
    this.#limits = limits;
    this.#options = options;
    this.#signal = AbortSignal.any([options.signal, this.#stopper.signal]);
  }

  async perform(command: Command): Promise<Report> {
    this.#signal.throwIfAborted();
    const { overlay } = this.#options.recorder;
    const kill = (): void => this.#launched?.kill();
    this.#signal.addEventListener("abort", kill);
    let folder: string | undefined;
    try {
      folder = overlay.scratch.newPath();
      mkdirSync(folder);
      return await this.#performIn(folder, command);
    } catch (error) {
      this.#signal.throwIfAborted();
      if (error instanceof Boundary) throw error;
      const { code, message } = error as NodeJS.ErrnoException;
      throw code === "ENOSPC" || code === "EDQUOT"
        ? new Boundary(DISK_FULL)
        : this.#failure(code ?? message, error);
    } finally {
      this.#stopper.abort();
      this.#signal.removeEventListener("abort", kill);
      await this.#trace?.close();
      // Whatever cannot be removed now goes with the overlay's folder.
      if (folder) await removeTree(folder).catch(() => {});
    }
  }

  async #performIn(folder: string, command: Command): Promise<Report> {
    const { recorder, denied, onStart } = this.#options;
    const { overlay } = recorder;
    const signal = this.#signal;
    const traceFile = join(folder, "trace");
    checkDisk(folder, this.#limits);
    const locks = Locks.read();
    // It is awaited below, unless something else has failed by then.
    locks.catch(() => {});
    this.#trace = await open(traceFile, "wx+", 0o600);
    // File times lag the clock, so the start is read from a file too.
    const startNs = (await this.#trace.stat({ bigint: true })).ctimeNs;

    const project = new Project(overlay, command.env ?? process.env);

    const { argv, cwd, spelledCwd, env, layout, writable } = await settingOf(command, project, overlay);
    const stage = join(folder, "stage");
    await stageOverlay(overlay, stage, writable, signal);
    await stageUpdateStamp(project, stage);
    const { args: mountArgs, layers } = await prepareMounts(layout.mounts, stage, folder);

    const processes = new Processes(cwd);
    const scene = {
      project,
      overlay,
      layout,
      processes,
      ports: this.#ports,
      locks: await locks,
    };
    const observer = new Observer(recorder, project, startNs);
    const judge = new Judge(scene, observer, denied);
    observer.resolve(cwd, true);

    // A spawn takes several milliseconds, so it gets a turn of the event loop to itself.
    await setImmediate();
    signal.throwIfAborted();
    const onOutput = (stream: "stdout" | "stderr", chunk: Buffer): void => {
      this.#output.add(stream, chunk);
      if (this.#output.bytes > this.#limits.outputBytes)
        this.#stopper.abort(new Boundary("prints too much to run ahead"));
    };
    const launched = launch({
      programs: this.#programs,
      mountArgs,
      argv,
      cwd: spelledCwd,
      env,
      traceFile,
      onOutput,
    });
    this.#launched = launched;
    this.#launchedAt = performance.now();
    const usage = { folder, layers, processes };
    this.#watch(usage, Math.min(command.timeoutMs ?? Infinity, this.#limits.timeMs));
    onStart?.({
      worthJoining: () => {
        this.#joined =
          this.#ended.signal.aborted ||
          (!this.#outOfReach(processes) && this.#pace.worthJoining(performance.now() - this.#launchedAt));
        return this.#joined;
      },
      output: () => this.#output.tail(),
      stale: async () => (await firstBroken(recorder.effects().observations)) !== undefined,
      liveMs: () =>
        Math.max(0, (this.#endedAt ?? performance.now()) - this.#launchedAt - this.#pace.overheadMs),
    });

    await setImmediate();
    await this.#follow(new TraceFile(this.#trace), launched, processes, judge);
    this.#endedAt = performance.now();
    this.#ended.abort();
    await this.#output.drain();
    launched.kill();
    const exitCode = this.#exitCode(processes, judge);
    if (
      this.#endedAt - this.#launchedAt > SHORTEST_TIMEOUT_MS &&
      reportsTimeout(this.#output.result(exitCode).output)
    ) {
      throw new Boundary("ran out of its own time while traced");
    }

    await checkRoomAfter(usage, this.#limits);
    const changes = await collectChanges(layers, { recorder, observer, judge, scene, signal });
    signal.throwIfAborted();
    const pause = timeSlicer();
    for (const { path, entry } of changes) {
      recorder.change(path, entry);
      await pause();
    }
    return { ...this.#output.result(exitCode), held: judge.held };
  }

  /** Judges the trace as it grows, until the command and all that it started have ended or should have. */
  async #follow(trace: TraceFile, launched: Launched, processes: Processes, judge: Judge): Promise<void> {
    const begun = new Map<number, string>();
    const parse = traceParser(begun);
    const pause = timeSlicer();
    let endedAt = Infinity;
    let checkedAt = performance.now();
    for (;;) {
      const { ended } = launched;
      const { lines, caughtUp } = await trace.read();
      if (trace.bytes > this.#limits.traceBytes) throw new Boundary("touches too many files to run ahead");
      this.#pace.note(performance.now() - this.#launchedAt, lines.filter(endsCall).length);
      for (const text of lines) {
        this.#signal.throwIfAborted();
        const line = parse(text);
        if (!line) continue;
        for (const event of processes.follow(line)) await judge.event(event);
        await pause();
      }
      const outOfReach = this.#joined && !processes.ending && this.#outOfReach(processes);
      if (outOfReach) throw new Boundary(outOfReach);
      if (performance.now() - checkedAt > BLOCKED_CHECK_MS) {
        checkedAt = performance.now();
        // Opening a FIFO whose other end is outside would never return.
        for (const line of blockedOpens(begun, caughtUp ? trace.partial : ""))
          for (const event of processes.follow(line)) await judge.event(event);
      }
      if (!caughtUp) continue;
      if (processes.ending) endedAt = Math.min(endedAt, performance.now());
      if (ended || (processes.ending && processes.running.length === 0)) break;
      if (performance.now() - endedAt > this.#limits.lingerMs) break;
      await setTimeout(POLL_MS, undefined, { signal: this.#signal });
    }
    for (const event of processes.strays()) await judge.event(event);
  }

  /** Why the command might wait for ever in here, for something that would reach it in a live run. */
  #outOfReach(processes: Processes): string | undefined {
    if (this.#ports.serves) return "serves a port";
    if (this.#ports.unanswered !== undefined) return "needs a server outside";
    return processes.watches ? "watches files" : undefined;
  }

  /** Stops the command as soon as it passes a limit. */
  #watch(usage: Usage, timeMs: number): void {
    const signal = AbortSignal.any([this.#signal, this.#ended.signal]);
    const timed = setTimeout(timeMs, undefined, { signal }).then(() => {
      throw new Boundary("takes too long to run ahead");
    });
    for (const watcher of [timed, ...watchRoom(usage, this.#limits, signal)])
      watcher.catch((reason) => signal.aborted || this.#stopper.abort(reason));
  }

  #exitCode(processes: Processes, judge: Judge): number {
    const stderr = this.#output.of("stderr");
    const complaint = stderr.indexOf(`${this.#programs.strace}: `);
    if (!processes.started || complaint >= 0) {
      const [line = ""] = stderr.subarray(Math.max(0, complaint)).toString().split("\n", 1);
      throw this.#failure(line.replace(/^\S*(bwrap|strace): /, ""), line);
    }
    if (processes.ending) judge.end();
    if (processes.ending?.kind !== "exit") throw this.#failure("its trace was cut short");
    return processes.ending.code;
  }

  #failure(detail: string, cause?: unknown): Boundary {
    return new Boundary(reasonAbout("the sandbox failed", detail, "/"), { cause });
  }
}
