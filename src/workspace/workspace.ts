import { basename } from "node:path";
import { Boundary, boundary } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import { shortPath } from "../base/files/inside.ts";
import type { HostTool } from "../base/host.ts";
import { pause } from "../base/poll.ts";
import { because, type Reason } from "../base/reasons.ts";
import { firstBroken } from "../overlay/observation.ts";
import { Overlay } from "../overlay/overlay.ts";
import type { Effects } from "../overlay/recorder.ts";
import { Scratch } from "../overlay/scratch.ts";
import { onlyReads } from "../policy/verdict.ts";
import { leastLiveMs } from "./apply/cost.ts";
import { refreshGitIndex } from "./apply/git-index.ts";
import { Prepared } from "./apply/prepared.ts";
import { changesOf, type Effect, effectOf, type StepChanges, type Summary, summaryOf } from "./effect.ts";
import { checkableNow } from "./freshness.ts";
import { type Earlier, firstMisdated } from "./stand-ins.ts";
import { type ToolOutcome, type ToolRequest, ToolRun, type ToolSetting } from "./tool-run.ts";
import type { UndoLog } from "./undo/log.ts";

export type { Effect, Summary, ToolOutcome, ToolRequest };

/** `live`: the step is sound, but the host had better run the call itself. */
export type Retired = { kind: "applied" } | { kind: "live" } | ({ kind: "stale" } & Reason);

export interface WorkspaceOptions extends ToolSetting {
  host: { readonly tools: Readonly<Record<string, HostTool | undefined>>; willApply?(): Promise<unknown> };
  clock: Clock;
  /** Keeps what the steps replace, also where the host makes a predicted change itself. */
  undo?: UndoLog;
}

const INTERRUPTED: Retired = { kind: "stale", ...because("went-on", "interrupted") };
const WATCH_MS = 200;
/** A running step that has looked at nothing new for this long may be waiting for the earlier changes. */
export const MAX_STALL_MS = 10_000;

/**
 * The engine's one port to the machine, for one speculation. Steps are named by number, and only plain data
 * goes in and out: what a step observed and changed stays in here.
 */
export class Workspace {
  readonly #options: WorkspaceOptions;
  readonly #root: string;
  /** Outlives the overlay, which is made again when a step is dropped. */
  readonly #hashedByGit = new Map<string, string>();
  readonly #scratch = new Scratch();
  /** The steps that have neither retired nor been dropped, in order. Only the last can be running. */
  readonly #runs = new Map<number, ToolRun>();
  /** The changes of every step that has finished, which later steps were run over. */
  readonly #earlier = new Map<number, Earlier>();
  readonly #prepared = new Map<number, Prepared>();
  /** The running step that the user is waiting for. `over` resolves when it has ended or stalled. */
  #joined: { run: ToolRun; over: Promise<void>; onOutput?(text: string): void } | undefined;
  /** A running step under which an earlier one has been applied. */
  #disturbed: ToolRun | undefined;
  #overlay: Overlay | undefined;
  #applying: Promise<unknown> = Promise.resolve();
  #indexChanged = false;
  readonly #startedAtMs = Date.now();

  constructor(options: WorkspaceOptions) {
    this.#options = options;
    this.#root = options.guard.root;
  }

  /** Runs a call over the changes of the earlier steps. Rejects at a boundary; the step must then be dropped. */
  async run(request: ToolRequest): Promise<ToolOutcome> {
    if (!this.#overlay) {
      this.#overlay = new Overlay(this.#root, this.#scratch, this.#hashedByGit);
      for (const { changes, folderTimes } of this.#earlier.values())
        this.#overlay.commit(changes, folderTimes);
    }
    const tool = request.tool ?? (this.#options.host.tools[request.call.name] as HostTool);
    // What an earlier step has read of a secret, it may have left in a file for this one.
    const afterSecret = this.#finished().some(({ secret }) => secret);
    const hold = request.hold ?? (afterSecret ? "an earlier step may have copied a secret" : undefined);
    const run = new ToolRun({ ...request, hold }, tool, this.#overlay, this.#options);
    this.#runs.set(request.step, run);
    try {
      await this.#applying;
      const outcome = await run.perform();
      if (run.finished && this.#runs.get(request.step) === run) {
        const { changes, folderTimes } = run.finished.effects;
        this.#earlier.set(request.step, { changes, folderTimes, applied: false });
        if (outcome.trial !== undefined) return outcome;
        const liveMs = leastLiveMs(outcome.liveMs, run.commands.tracingMs);
        const place = { root: this.#root, scratch: this.#scratch };
        this.#prepared.set(request.step, new Prepared(run.finished.effects, liveMs, place));
      }
      return outcome;
    } catch (error) {
      const wasOurDoing = this.#disturbed === run && error instanceof Boundary && error.code === "changed";
      if (!wasOurDoing || this.#joined?.run === run || this.#runs.get(request.step) !== run) throw error;
      this.drop(request.step);
      return this.run({ ...request, unapproved: run.commands.unapproved });
    }
  }

  /**
   * The user is now waiting for this step. If it is running, it is stopped where a live start would be quicker,
   * or as soon as something that it observed changes. `onOutput` hears the end of what it has printed.
   */
  join(step: number, onOutput?: (text: string) => void): void {
    const run = this.#runs.get(step);
    if (!run?.running) return;
    if (this.#joined?.run !== run) {
      if (!run.worthJoining()) run.stop(boundary("quicker-live"));
      const stalled = new Promise<void>((resolve) => void this.#watch(run, resolve));
      this.#joined = { run, over: Promise.race([run.ended, stalled]) };
    }
    this.#joined.onOutput = onOutput;
    onOutput?.(run.commands.running?.output() ?? "");
  }

  isJoined(step: number): boolean {
    return this.#joined?.run.request.step === step && this.#joined.run.running;
  }

  /** The host has begun to ask about calls, so the command that is running may be refused too. */
  distrust(): void {
    for (const { commands, request } of this.#runs.values()) commands.unapproved = request.kind === "shell";
  }

  /**
   * Applies a finished step's changes, all or none, if what it observed still holds. `laterMs` is the live time
   * of the finished steps after it.
   */
  async retire(step: number, signal: AbortSignal, laterMs = 0): Promise<Retired> {
    await this.#applying;
    const run = this.#runs.get(step);
    const prepared = this.#prepared.get(step);
    if (run?.commands.trial) return { kind: "stale", ...run.commands.trial };
    if (!run?.finished || !prepared) return INTERRUPTED;
    const later = [...this.#prepared].flatMap(([number, each]) =>
      number > step && this.#runs.has(number) ? each : [],
    );
    if (await prepared.isQuickerLive(laterMs, later)) return { kind: "live" };
    const { effects } = run.finished;
    const misdated = firstMisdated(effects.observations, this.#before(step), this.#startedAtMs);
    if (misdated) return this.#changed(misdated);
    for (const recheck of run.commands.rechecks)
      if (!(await recheck(signal)))
        return { kind: "stale", ...because("changed", "a command's output changed") };

    const broken = await this.#makeWayFor(effects);
    if (broken) return this.#changed(broken);
    if (effects.changes.length > 0) await this.#options.host.willApply?.();
    if (signal.aborted) return INTERRUPTED;
    const applying = prepared.apply(this.#options.undo);
    this.#applying = applying;
    const applied = await applying;
    if (applied.kind !== "applied")
      return {
        kind: "stale",
        ...because(applied.kind === "conflict" ? "changed" : "apply-failed", applied.reason),
      };
    this.#runs.delete(step);
    this.#earlier.set(step, { changes: effects.changes, folderTimes: effects.folderTimes, applied: true });
    this.#indexChanged ||= effects.changes.some(({ path }) => basename(path) === "index");
    return { kind: "applied" };
  }

  /**
   * Makes way for the host to run a finished step's call itself. Later steps wait for `ran`, the end of that call.
   * Resolves to whether what the step observed still holds, in which case the host should get the same result.
   */
  async leaveToHost(step: number, ran?: () => Promise<boolean>): Promise<boolean> {
    await this.#applying;
    const effects = this.#runs.get(step)?.finished?.effects;
    if (!effects) return false;
    await this.#makeWayFor(effects);
    const holds = !(await firstBroken(effects.observations));
    const undo = effects.changes.length > 0 ? this.#options.undo : undefined;
    await undo?.expect(effects.changes);
    this.#applying = Promise.resolve(ran?.().then((ended) => (ended ? undo?.confirm() : undefined)));
    return holds;
  }

  /** Forgets a step and all after it, so that they can be run again. None of the steps may have retired. */
  rewind(step: number): void {
    for (const number of [...this.#runs.keys()]) if (number >= step) this.drop(number);
    for (const steps of [this.#earlier, this.#prepared])
      for (const number of [...steps.keys()]) if (number >= step) steps.delete(number);
    this.#overlay = undefined;
  }

  /** The first finished step whose observations no longer hold, and why. */
  async firstStale(): Promise<({ step: number } & Reason) | undefined> {
    const applying = this.#applying;
    await applying;
    for (const [step, { finished }] of [...this.#runs]) {
      const path = await finished?.freshness.firstChanged(changesOf(this.#finished(step)));
      // A step that was applied meanwhile has changed the tree under the check.
      if (applying !== this.#applying) return this.firstStale();
      if (path && this.#runs.get(step)?.finished === finished) return { step, ...this.#changed(path) };
    }
    return undefined;
  }

  /** Whether a finished step removes or overwrites anything, or could do so on another tree. */
  get mayDestroy(): boolean {
    return [...this.#runs.values()].some(
      ({ finished, request: { call, kind } }) => finished && !onlyReads(call, { kind }),
    );
  }

  /** Whether a finished step may have gone stale since `firstStale` last found it sound. */
  get mayBeStale(): boolean {
    return [...this.#runs.values()].some(({ finished }) => finished?.freshness.untouched === false);
  }

  /** Stops the step if it is running. It will not retire. */
  drop(step: number): void {
    const run = this.#runs.get(step);
    run?.drop();
    void this.#prepared.get(step)?.discard();
    this.#runs.delete(step);
    // The step may have left part of its work on the overlay.
    if (!run?.finished) this.#overlay = undefined;
  }

  summary(signal: AbortSignal): Promise<Summary> {
    return summaryOf(this.#finished(), this.#options.guard, signal);
  }

  /** What retiring one finished step would do. Undefined if something that it observed has changed. */
  async effectOf(step: number, signal: AbortSignal): Promise<Effect | undefined> {
    const stale = await this.firstStale();
    const finished = this.#runs.get(step)?.finished;
    if (!finished || (stale && stale.step <= step)) return undefined;
    return effectOf(finished, this.#finished(step), this.#options.guard, signal);
  }

  /** Before the host goes on live. Once this resolves, the retired steps touch the project no more. */
  async finish(): Promise<void> {
    // An index from the sandbox describes the overlay's inodes, so git would read every file again.
    if (this.#indexChanged) await refreshGitIndex(this.#root);
    this.#indexChanged = false;
  }

  /** Removes the overlay. Never rejects. */
  async close(): Promise<void> {
    await Promise.all([...this.#prepared.values()].map((prepared) => prepared.discard()));
    await this.#scratch.remove();
  }

  #changed(path: string): { kind: "stale" } & Reason {
    return { kind: "stale", ...because("changed", `${shortPath(this.#root, path)} changed`) };
  }

  /**
   * The real tree is a layer under a running step, which is spoilt if it lists a folder that has just changed. The
   * turn needs that step anyway, so earlier changes wait for it. If they are stale already, this names the path.
   */
  async #makeWayFor({ changes, observations }: Effects): Promise<string | undefined> {
    const tail = changes.length > 0 ? [...this.#runs.values()].find(({ running }) => running) : undefined;
    // A question may come before that command, and must not wait for it. If it is spoilt, it starts again.
    if (tail?.commands.unapproved) this.#disturbed = tail;
    else if (tail) {
      const broken = await firstBroken(observations);
      if (broken) return broken.path;
      this.join(tail.request.step);
      await this.#joined?.over;
    }
    return undefined;
  }

  /** The finished steps that have yet to retire. */
  #finished(before = Infinity): StepChanges[] {
    return [...this.#runs].flatMap(([step, { finished }]) => (finished && step < before ? finished : []));
  }

  #before(step: number): Earlier[] {
    return [...this.#earlier].flatMap(([number, earlier]) => (number < step ? earlier : []));
  }

  async #watch(run: ToolRun, onStall: () => void): Promise<void> {
    const { clock } = this.#options;
    const ended = new AbortController();
    void run.ended.then(() => ended.abort());
    let seen = { count: 0, at: clock.now() };
    while (run.running) {
      const since = clock.now();
      const { observations } = run.recorder.effects();
      if (observations.length > seen.count) seen = { count: observations.length, at: since };
      else if (since - seen.at >= MAX_STALL_MS) onStall();
      if (this.#joined?.run === run) this.#joined.onOutput?.(run.commands.running?.output() ?? "");
      const applying = this.#applying;
      await applying;
      const broken = await firstBroken(checkableNow(observations, changesOf(this.#finished())));
      const tool = run.request.call.name;
      if (broken && applying === this.#applying)
        run.stop(boundary("changed", `${shortPath(this.#root, broken.path)} changed while ${tool} ran`));
      await pause(Math.max(WATCH_MS, 10 * (clock.now() - since)), clock, ended.signal);
    }
  }
}
