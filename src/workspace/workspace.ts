import { basename, dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Boundary, boundary, isAboutChange } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import type { Change } from "../base/files/change.ts";
import { shortPath } from "../base/files/inside.ts";
import type { HostTool } from "../base/host.ts";
import { firstBroken, type Observation } from "../overlay/observation.ts";
import { Overlay } from "../overlay/overlay.ts";
import { Scratch } from "../overlay/scratch.ts";
import { leastLiveMs } from "./apply/cost.ts";
import { refreshGitIndex } from "./apply/git-index.ts";
import { Prepared } from "./apply/prepared.ts";
import { changesOf, type Effect, effectOf, type StepChanges, type Summary, summaryOf } from "./effect.ts";
import { type Earlier, firstMisdated } from "./stand-ins.ts";
import { type ToolOutcome, type ToolRequest, ToolRun, type ToolSetting } from "./tool-run.ts";

export type { Effect, Summary, ToolOutcome, ToolRequest };

/** `live`: the step is sound, but the host had better run the call itself. */
export type Retired = { kind: "applied" } | { kind: "live" } | { kind: "stale"; reason: string };

export interface WorkspaceOptions extends ToolSetting {
  host: { readonly tools: Readonly<Record<string, HostTool | undefined>> };
  clock: Clock;
}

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
      this.#overlay = new Overlay(this.#root, this.#scratch);
      for (const { changes } of this.#earlier.values()) this.#overlay.commit(changes);
    }
    const tool = this.#options.host.tools[request.call.name] as HostTool;
    const run = new ToolRun(request, tool, this.#overlay, this.#options);
    this.#runs.set(request.step, run);
    try {
      await this.#applying;
      const outcome = await run.perform();
      this.#earlier.set(request.step, { changes: run.finished?.effects.changes ?? [], applied: false });
      if (run.finished && this.#runs.get(request.step) === run) {
        const liveMs = leastLiveMs(outcome.liveMs, run.commands.overheadMs);
        const place = { root: this.#root, scratch: this.#scratch };
        this.#prepared.set(request.step, new Prepared(run.finished.effects, liveMs, place));
      }
      return outcome;
    } catch (error) {
      const wasOurDoing = this.#disturbed === run && error instanceof Boundary && isAboutChange(error.code);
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
    const stale = (reason: string): Retired => ({ kind: "stale", reason });
    const changed = (path: string): Retired => stale(`${shortPath(this.#root, path)} changed`);
    const run = this.#runs.get(step);
    const prepared = this.#prepared.get(step);
    if (!run?.finished || !prepared) return stale("interrupted");
    const later = [...this.#prepared].flatMap(([number, each]) =>
      number > step && this.#runs.has(number) ? each : [],
    );
    if (await prepared.isQuickerLive(laterMs, later)) return { kind: "live" };
    const { effects } = run.finished;
    const misdated = firstMisdated(effects.observations, this.#before(step), this.#startedAtMs);
    if (misdated) return changed(misdated);
    for (const recheck of run.commands.rechecks)
      if (!(await recheck(signal))) return stale("a command's output changed");

    // The real tree is a layer under a running step, which is spoilt if it lists a folder that has just changed.
    const tail =
      effects.changes.length > 0 ? [...this.#runs.values()].find(({ running }) => running) : undefined;
    // A question may come before that command, and must not wait for it. If it is spoilt, it starts again.
    if (tail?.commands.unapproved) this.#disturbed = tail;
    else if (tail) {
      // The turn needs that step anyway, so the changes wait for it, unless they are stale already.
      const broken = await firstBroken(effects.observations);
      if (broken) return changed(broken.path);
      this.join(tail.request.step);
      await this.#joined?.over;
    }
    if (signal.aborted) return stale("interrupted");
    const applying = prepared.apply();
    this.#applying = applying;
    const applied = await applying;
    if (applied.kind !== "applied") return stale(applied.reason);
    this.#runs.delete(step);
    this.#earlier.set(step, { changes: effects.changes, applied: true });
    this.#indexChanged ||= effects.changes.some(({ path }) => basename(path) === "index");
    return { kind: "applied" };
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
    await this.#applying;
    const finished = this.#runs.get(step)?.finished;
    const earlier = this.#finished(step);
    if (!finished || (await firstBroken(checkableNow(finished.effects.observations, changesOf(earlier)))))
      return undefined;
    return effectOf(finished, earlier, this.#options.guard, signal);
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

  /** The finished steps that have yet to retire. */
  #finished(before = Infinity): StepChanges[] {
    return [...this.#runs].flatMap(([step, { finished }]) => (finished && step < before ? finished : []));
  }

  #before(step: number): Earlier[] {
    return [...this.#earlier].flatMap(([number, earlier]) => (number < step ? earlier : []));
  }

  async #watch(run: ToolRun, onStall: () => void): Promise<void> {
    const { clock } = this.#options;
    for (let [count, grewAt] = [0, clock.now()]; run.running; ) {
      const since = performance.now();
      const { observations } = run.recorder.effects();
      if (observations.length > count) [count, grewAt] = [observations.length, clock.now()];
      else if (clock.now() - grewAt >= MAX_STALL_MS) onStall();
      if (this.#joined?.run === run) this.#joined.onOutput?.(run.commands.running?.output() ?? "");
      const broken = await firstBroken(checkableNow(observations, changesOf(this.#finished())));
      const tool = run.request.call.name;
      if (broken) run.stop(boundary("changed-meanwhile", { path: shortPath(this.#root, broken.path), tool }));
      await setTimeout(Math.max(WATCH_MS, 10 * (performance.now() - since)), undefined, { ref: false });
    }
  }
}

/** The observations that do not depend on changes which have yet to reach the real tree. */
function checkableNow(observations: readonly Observation[], unapplied: readonly Change[]): Observation[] {
  const changed = new Set(unapplied.map(({ path }) => path));
  const folders = new Set(unapplied.map(({ path }) => dirname(path)));
  const isChanged = (path: string): boolean =>
    changed.has(path) || (path !== dirname(path) && isChanged(dirname(path)));
  return observations.filter(
    ({ path, kind }) => !isChanged(path) && !(kind === "listing" && folders.has(path)),
  );
}
