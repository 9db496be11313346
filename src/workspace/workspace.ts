import { basename, dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { boundary } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import type { Change } from "../base/files/change.ts";
import { shortPath } from "../base/files/inside.ts";
import type { HostTool } from "../base/host.ts";
import { firstBroken, type Observation } from "../overlay/observation.ts";
import { Overlay } from "../overlay/overlay.ts";
import { Scratch } from "../overlay/scratch.ts";
import { applyEffects } from "./apply/apply.ts";
import { refreshGitIndex } from "./apply/git-index.ts";
import { lossesOf } from "./losses.ts";
import { type FileChange, netChanges } from "./net-changes.ts";
import { type ToolOutcome, type ToolRequest, ToolRun, type ToolSetting } from "./tool-run.ts";

export type { ToolOutcome };

/** What retiring the finished steps would do to the project. */
export interface Summary {
  /** Held steps are left out. */
  files: FileChange[];
  /** What would be destroyed that git cannot bring back, worst first. */
  losses: string[];
}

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
  #overlay: Overlay | undefined;
  /** Resolves when the joined step has ended or stalled. */
  #joined: Promise<void> | undefined;
  #indexChanged = false;

  constructor(options: WorkspaceOptions) {
    this.#options = options;
    this.#root = options.guard.root;
  }

  /** Runs a call over the changes of the earlier steps. Rejects at a boundary; the step must then be dropped. */
  run(request: ToolRequest): Promise<ToolOutcome> {
    if (!this.#overlay) {
      this.#overlay = new Overlay(this.#root, this.#scratch);
      this.#overlay.commit(this.#changes());
    }
    const tool = this.#options.host.tools[request.call.name] as HostTool;
    const run = new ToolRun(request, tool, this.#overlay, this.#options);
    this.#runs.set(request.step, run);
    return run.perform();
  }

  /**
   * The user is now waiting for this running step. It is stopped if a live start would be quicker, or as
   * soon as something that it observed changes. `onOutput` hears the end of what it has printed.
   */
  join(step: number, onOutput: (text: string) => void): void {
    const run = this.#runs.get(step);
    if (!run?.running) return;
    if (!run.worthJoining()) run.stop(boundary("quicker-live"));
    const stalled = new Promise<void>((resolve) => void this.#watch(run, onOutput, resolve));
    this.#joined = Promise.race([run.ended, stalled]);
  }

  /** Applies a finished step's changes, all or none, if what it observed still holds. Otherwise says why not. */
  async retire(step: number, signal: AbortSignal): Promise<string | undefined> {
    const run = this.#runs.get(step);
    if (!run?.finished) return "interrupted";
    const { effects } = run.finished;
    for (const recheck of run.commands.rechecks)
      if (!(await recheck(signal))) return "a command's output changed";
    if (effects.changes.length > 0 && [...this.#runs.values()].at(-1)?.running) {
      // The real tree is a layer under the running step, which is spoilt if it lists a folder that has just
      // changed. The turn needs that step anyway, so the changes wait for it, unless they are stale already.
      const broken = await firstBroken(effects.observations);
      if (broken) return `${shortPath(this.#root, broken.path)} changed`;
      await this.#joined;
    }
    if (signal.aborted) return "interrupted";
    const applied = await applyEffects(effects, { root: this.#root });
    if (applied.kind !== "applied") return applied.reason;
    this.#runs.delete(step);
    this.#indexChanged ||= effects.changes.some(({ path }) => basename(path) === "index");
    return undefined;
  }

  /** Stops the step if it is running, and forgets it. */
  drop(step: number): void {
    this.#runs.get(step)?.drop();
    this.#runs.delete(step);
    // The step may have left part of its work on the overlay.
    this.#overlay = undefined;
  }

  async summary(signal: AbortSignal): Promise<Summary> {
    const all = this.#changes();
    const files = await netChanges(this.#changes({ held: false }), this.#root).catch(() => []);
    return { files, losses: all.length > 0 ? await lossesOf(all, this.#root, signal) : [] };
  }

  /** Before the host goes on live. Once this resolves, the retired steps touch the project no more. */
  async finish(): Promise<void> {
    // An index from the sandbox describes the overlay's inodes, so git would read every file again.
    if (this.#indexChanged) await refreshGitIndex(this.#root);
    this.#indexChanged = false;
  }

  /** Removes the overlay. Never rejects. */
  close(): Promise<void> {
    return this.#scratch.remove();
  }

  #changes({ held } = { held: true }): Change[] {
    return [...this.#runs.values()].flatMap(({ finished }) =>
      finished && (held || !finished.held) ? finished.effects.changes : [],
    );
  }

  async #watch(run: ToolRun, onOutput: (text: string) => void, onStall: () => void): Promise<void> {
    const { clock } = this.#options;
    for (let [count, grewAt] = [0, clock.now()]; run.running; ) {
      const since = performance.now();
      const { observations } = run.recorder.effects();
      if (observations.length > count) [count, grewAt] = [observations.length, clock.now()];
      else if (clock.now() - grewAt >= MAX_STALL_MS) onStall();
      onOutput(run.commands.running?.output() ?? "");
      const broken = await firstBroken(checkableNow(observations, this.#changes()));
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
