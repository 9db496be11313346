// Plays a turn's steps against the moment of Tab, on a virtual clock.

import { DEFAULT_EXPIRY_MS } from "../../src/engine/limits.ts";
import { LIMITS } from "../../src/sandbox/limits.ts";
import { Pace } from "../../src/sandbox/trace/join.ts";
import type { TimedStep } from "./steps.ts";

const EXPIRED = "the trace expired before Tab";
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
  if (tabMs > DEFAULT_EXPIRY_MS && !passes(EXPIRED)) return { savedMs: 0, boundary: EXPIRED };
  let now = assumed.suggestionMs;
  let savedMs = 0;
  for (const { ms, runs, boundary: judged } of steps) {
    if (now >= tabMs) break;
    const aheadMs = runs === "sandbox" ? assumed.sandboxStartMs + ms * assumed.tracingFactor : ms;
    const limitMs = { sandbox: LIMITS.timeMs, direct: assumed.maxDirectMs, model: Infinity, view: Infinity }[
      runs
    ];
    const boundary = [judged, aheadMs > limitMs && TOO_SLOW].find((reason) => reason && !passes(reason));
    if (boundary) return { savedMs, boundary };

    const elapsedMs = Math.min(aheadMs, tabMs - now);
    if (runs === "sandbox" && elapsedMs < aheadMs && !isJoined(elapsedMs, assumed)) break;
    // With no sandbox, a command is checked by running it again.
    const checkMs = { sandbox: assumed.retireMs, direct: ms, model: 0, view: 0 }[runs];
    savedMs += ms - (aheadMs - elapsedMs) - checkMs;
    now += aheadMs;
  }
  return { savedMs };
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
