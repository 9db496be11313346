// Plays a turn's steps against the moment of Tab, on a virtual clock.

import { DEFAULT_EXPIRY_MS, MAX_LIFE_MS } from "../../src/engine/limits.ts";
import { LIMITS } from "../../src/sandbox/limits.ts";
import { Pace } from "../../src/sandbox/strace/join.ts";
import { MAX_DIRECT_MS } from "../../src/workspace/direct.ts";
import type { TimedStep } from "./steps.ts";

const EXPIRED = "the trace expired after a day";
const RUNS_AGAIN = "an expired command runs again";
const DIFFERS = "an expired command prints something else";
const TOO_SLOW = "a command's time limit";

/** What the recordings cannot tell. */
export interface Assumptions {
  /** From the end of a reply to the start of speculation. */
  suggestionMs: number;
  /** How many times as long a command takes when it is traced. */
  tracingFactor: number;
  /** What one traced call adds, which turns that factor into the count that the join rule wants. */
  tracedCallMs: number;
  sandboxStartMs: number;
  /** Checking and applying one sandboxed command on accept. */
  retireMs: number;
  /** The longest that a command may run with no sandbox. */
  maxDirectMs: number;
}

export const ASSUMED: Assumptions = {
  suggestionMs: 2000,
  tracingFactor: 2,
  tracedCallMs: 0.08,
  sandboxStartMs: 20,
  retireMs: 25,
  maxDirectMs: MAX_DIRECT_MS,
};

export interface Outcome {
  /** Negative if the user waits longer than without forerun. */
  savedMs: number;
  /** The boundary that speculation reached before Tab. */
  boundary?: string;
}

/** Keeps the valid prefix. `passes` lifts a boundary, to find what it costs. */
export function play(
  steps: readonly TimedStep[],
  tabMs: number,
  assumed: Assumptions,
  passes: (boundary: string) => boolean = () => false,
): Outcome {
  if (tabMs > MAX_LIFE_MS && !passes(EXPIRED)) return { savedMs: 0, boundary: EXPIRED };
  let now = assumed.suggestionMs;
  let savedMs = 0;
  for (const step of steps) {
    if (now >= tabMs) break;
    const outcome = take(step, { startMs: now, wantedMs: tabMs }, assumed, passes);
    savedMs += outcome.savedMs;
    if (!outcome.goesOn) return { savedMs, boundary: outcome.boundary };
    now += aheadMsOf(step, assumed);
  }
  return { savedMs };
}

export function aheadMsOf({ ms, runs }: TimedStep, assumed: Assumptions): number {
  if (runs === "on accept") return 0;
  return runs === "sandbox" ? assumed.sandboxStartMs + ms * assumed.tracingFactor : ms;
}

/** What the host gains from a step that speculation came to at `startMs`, and that it wants at `wantedMs`. */
export function take(
  step: TimedStep,
  { startMs, wantedMs }: { startMs: number; wantedMs: number },
  assumed: Assumptions,
  passes: (boundary: string) => boolean,
): Outcome & { goesOn: boolean } {
  const { ms, runs } = step;
  const aheadMs = aheadMsOf(step, assumed);
  const limitMs = runs === "sandbox" ? LIMITS.timeMs : runs === "direct" ? assumed.maxDirectMs : Infinity;
  const boundary = [step.boundary, aheadMs > limitMs && TOO_SLOW].find((reason) => reason && !passes(reason));
  if (boundary) return { savedMs: 0, boundary, goesOn: false };

  const elapsedMs = Math.min(aheadMs, wantedMs - startMs);
  if (runs === "sandbox" && elapsedMs < aheadMs && !isJoined(elapsedMs, assumed))
    return { savedMs: 0, goesOn: false };
  if (runs === "sandbox" && wantedMs - (startMs + aheadMs) > DEFAULT_EXPIRY_MS && !passes(RUNS_AGAIN)) {
    const goesOn = step.repeats || passes(DIFFERS);
    return { savedMs: 0, boundary: goesOn ? undefined : DIFFERS, goesOn };
  }
  // Outside the sandbox, a command is checked by running it again.
  const checkMs = { sandbox: assumed.retireMs, direct: ms, "on accept": ms, model: 0, view: 0 }[runs];
  return { savedMs: ms - (aheadMs - elapsedMs) - checkMs, goesOn: true };
}

/** Asks the shipped rule, about a command that makes its calls at an even pace. */
function isJoined(elapsedMs: number, { tracingFactor, tracedCallMs }: Assumptions): boolean {
  const callsPerHalf = ((elapsedMs / 2) * (1 - 1 / tracingFactor)) / tracedCallMs;
  const pace = new Pace();
  for (const atMs of [elapsedMs / 2, elapsedMs]) pace.note(atMs, callsPerHalf);
  return pace.worthJoining(elapsedMs);
}

/** The spec discards a speculation that has met a boundary or not finished. */
export function playWhole(
  steps: readonly TimedStep[],
  tabMs: number,
  { suggestionMs }: Assumptions,
): Outcome {
  const totalMs = liveMs(steps);
  const finished = suggestionMs + totalMs <= tabMs && steps.every(({ boundary }) => !boundary);
  return { savedMs: finished ? totalMs : 0 };
}

export function liveMs(steps: readonly TimedStep[]): number {
  return steps.reduce((sum, { ms }) => sum + ms, 0);
}
