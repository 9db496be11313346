// Plays a turn that stops for approvals, on a virtual clock: the host's side, and the trace that runs ahead of it.
import type { Turn } from "../data.ts";
import { type Assumptions, aheadMsOf, take } from "./clock.ts";
import { limited, MAX_RECORDED_MS, type OptIns, stepsOf, type TimedStep } from "./steps.ts";
import { namesOutside } from "./unseen-stops.ts";

const READS_OUTSIDE = "a command is held: it reads outside the project";
const ASKS_ABOUT_READ = "a question about a read";

export interface Played {
  savedMs: number;
  /** The boundaries at which a trace ended while it was ahead of the host. */
  boundaries: string[];
}

/** A turn's steps with only their work for time: no dwell, and no wait for the answer to a question. */
export function workOf(turn: Turn, optIns?: OptIns): TimedStep[] {
  return stepsOf(turn, "sandbox", optIns).map((step) => {
    if (!step.call) return step;
    const { sub, tool_ms: recordedMs, approval } = step.call;
    const ms = sub === "ask" ? 0 : Math.max(0, (recordedMs ?? 0) - (approval?.dwell_ms ?? 0));
    return { ...step, ms: Math.min(ms, MAX_RECORDED_MS) };
  });
}

/** `passes` lifts a boundary, to find what it costs. */
export function playApprovals(
  steps: readonly TimedStep[],
  assumed: Assumptions,
  passes: (boundary: string) => boolean = () => false,
): Played {
  const played: Played = { savedMs: 0, boundaries: [] };
  let now = 0;
  /** The steps from the host's place on, and when speculation comes to the first of them. */
  let trace: { rest: TimedStep[]; startMs: number } | undefined;
  for (const [index, recorded] of steps.entries()) {
    const approval = recorded.call?.approval;
    // The host has caught up with the tail.
    if (trace && trace.startMs >= now) trace = undefined;
    if (approval) {
      trace ??= { rest: limited(steps.slice(index), "approval"), startMs: now };
      now += approval.dwell_ms;
      // What the recording shows after a refusal is the answer to it, which no speculation could have had.
      if (!approval.approved) trace = undefined;
    }
    now += recorded.ms;
    const step = trace?.rest.shift();
    if (!trace || !step) continue;

    const outcome = take(step, { startMs: trace.startMs, wantedMs: now - step.ms }, assumed, passes);
    now -= outcome.savedMs;
    played.savedMs += outcome.savedMs;
    const held = outcome.goesOn ? whyHeld(step) : undefined;
    const boundary = outcome.boundary ?? (held && !passes(held) ? held : undefined);
    if (boundary) played.boundaries.push(boundary);
    if (boundary || !outcome.goesOn) trace = undefined;
    else trace.startMs += aheadMsOf(step, assumed);
  }
  return played;
}

/** After the first question no command counts as approved, whether or not the host asks about it. */
function whyHeld({ call }: TimedStep): string | undefined {
  if (call?.command !== undefined) return namesOutside(call.command) ? READS_OUTSIDE : undefined;
  return call?.approval && !["edit", "write"].includes(call.tool) ? ASKS_ABOUT_READ : undefined;
}
