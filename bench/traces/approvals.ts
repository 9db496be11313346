// Plays a turn that stops for approvals, on a virtual clock: the host's side, and the trace that runs ahead of it.
import { signaturesOf } from "../../src/policy/shell/signature.ts";
import type { Turn } from "../data.ts";
import { type Assumptions, aheadMsOf, take } from "./clock.ts";
import { type Consents, consentsOf, type Learning } from "./consent.ts";
import { limited, MAX_RECORDED_MS, stepsOf, type TimedStep } from "./steps.ts";

const NEW_PROGRAM = "a command is held: its program has had no yes";
const ONLY_PRINTS = "a command is held: it only prints, or carries its own program";
const ASKS_ABOUT_READ = "a question about a read";

export interface Played {
  savedMs: number;
  /** The boundaries at which a trace ended while it was ahead of the host. */
  boundaries: string[];
}

export interface Work {
  steps: TimedStep[];
  consents: Consents;
}

/** Takes the turns in order, since each yes counts for the turns after it. */
export function withApprovals(turns: readonly Turn[], options: Learning = {}): Work[] {
  const learn = consentsOf(options);
  return turns.map((turn) => {
    const steps = workOf(turn);
    return { steps, consents: learn(turn, steps) };
  });
}

/** A turn's steps with only their work for time: no dwell, and no wait for the answer to a question. */
export function workOf(turn: Turn, earlier?: readonly Turn[]): TimedStep[] {
  return stepsOf(turn, "sandbox", {}, earlier).map((step) => {
    if (!step.call) return step;
    const { sub, tool_ms: recordedMs, approval } = step.call;
    const ms = sub === "ask" ? 0 : Math.max(0, (recordedMs ?? 0) - (approval?.dwell_ms ?? 0));
    return { ...step, ms: Math.min(ms, MAX_RECORDED_MS) };
  });
}

/** `passes` lifts a boundary, to find what it costs. */
export function playApprovals(
  { steps, consents }: Work,
  assumed: Assumptions,
  passes: (boundary: string) => boolean = () => false,
): Played {
  const played: Played = { savedMs: 0, boundaries: [] };
  let now = 0;
  /** The steps from the host's place on, and when speculation comes to the first of them. */
  let trace: { rest: TimedStep[]; startMs: number; held?: string } | undefined;
  /** When the host had its answer for each step so far. */
  const answeredAt: number[] = [];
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
    answeredAt.push(now);
    now += recorded.ms;
    // A held call's siblings still run. Only the model may not hear of it.
    if (trace?.held && recorded.runs === "model") {
      played.boundaries.push(trace.held);
      trace = undefined;
    }
    const step = trace?.rest.shift();
    if (!trace || !step) continue;

    const outcome = take(step, { startMs: trace.startMs, wantedMs: now - step.ms }, assumed, passes);
    now -= outcome.savedMs;
    played.savedMs += outcome.savedMs;
    if (outcome.boundary) played.boundaries.push(outcome.boundary);
    if (outcome.boundary || !outcome.goesOn) {
      trace = undefined;
      continue;
    }
    const endMs = trace.startMs + aheadMsOf(step, assumed);
    const after = consents.get(index);
    const isCovered = after !== undefined && (after < 0 || (answeredAt[after] ?? Infinity) <= endMs);
    const held = whyHeld(step, isCovered);
    trace.startMs = endMs;
    if (held && !passes(held)) trace.held ??= held;
  }
  return played;
}

function whyHeld({ call }: TimedStep, isCovered: boolean): string | undefined {
  if (call?.command === undefined)
    return call?.approval && !["edit", "write"].includes(call.tool) ? ASKS_ABOUT_READ : undefined;
  if (isCovered) return undefined;
  return signaturesOf(call.command).complete ? NEW_PROGRAM : ONLY_PRINTS;
}
