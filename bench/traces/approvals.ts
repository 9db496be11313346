// Plays a turn that stops for approvals, on a virtual clock: the host's side, and the trace that runs ahead of it.
import { ALWAYS_APPROVED, signaturesOf } from "../../src/policy/shell/signature.ts";
import type { Turn } from "../data.ts";
import { type Assumptions, aheadMsOf, take } from "./clock.ts";
import { limited, MAX_RECORDED_MS, type OptIns, stepsOf, type TimedStep } from "./steps.ts";

const NEW_PROGRAM = "a command is held: its program has had no yes";
const ONLY_PRINTS = "a command is held: it only prints, or carries its own program";
const ASKS_ABOUT_READ = "a question about a read";

export interface Played {
  savedMs: number;
  /** The boundaries at which a trace ended while it was ahead of the host. */
  boundaries: string[];
}

/** A turn, and the programs that had been approved in its project when it began. */
export interface Work {
  steps: TimedStep[];
  approved: ReadonlySet<string>;
}

/** Gives each turn the programs of the commands that ran in the earlier turns of its group. */
export function withApprovals(
  turns: readonly Turn[],
  { groupOf = ({ source }: Turn) => source, optIns = {} as OptIns } = {},
): Work[] {
  const known = new Map<string, ReadonlySet<string>>();
  return turns.map((turn) => {
    const steps = workOf(turn, optIns);
    const approved = known.get(groupOf(turn)) ?? new Set(ALWAYS_APPROVED);
    known.set(groupOf(turn), new Set([...approved, ...steps.flatMap(approvedBy)]));
    return { steps, approved };
  });
}

/** A command with no recorded prompt had a quick yes, or passed unasked. Both count. */
function approvedBy({ call }: TimedStep): string[] {
  return call?.command === undefined || call.approval?.approved === false
    ? []
    : signaturesOf(call.command).programs;
}

/** A turn's steps with only their work for time: no dwell, and no wait for the answer to a question. */
function workOf(turn: Turn, optIns?: OptIns): TimedStep[] {
  return stepsOf(turn, "sandbox", optIns).map((step) => {
    if (!step.call) return step;
    const { sub, tool_ms: recordedMs, approval } = step.call;
    const ms = sub === "ask" ? 0 : Math.max(0, (recordedMs ?? 0) - (approval?.dwell_ms ?? 0));
    return { ...step, ms: Math.min(ms, MAX_RECORDED_MS) };
  });
}

/** `passes` lifts a boundary, to find what it costs. */
export function playApprovals(
  { steps, approved }: Work,
  assumed: Assumptions,
  passes: (boundary: string) => boolean = () => false,
): Played {
  const played: Played = { savedMs: 0, boundaries: [] };
  let now = 0;
  /** The steps from the host's place on, and when speculation comes to the first of them. */
  let trace: { rest: TimedStep[]; startMs: number; held?: string } | undefined;
  const approvedAt = new Map<string, number>();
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
    for (const program of approvedBy(recorded)) if (!approvedAt.has(program)) approvedAt.set(program, now);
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
    const isApproved = (program: string): boolean =>
      approved.has(program) || (approvedAt.get(program) ?? Infinity) <= endMs;
    trace.startMs = endMs;
    trace.held ??= whyHeld(step, isApproved).find((reason) => !passes(reason));
  }
  return played;
}

/** The host is taken to be one that may ask about any command. */
function whyHeld({ call }: TimedStep, isApproved: (program: string) => boolean): string[] {
  if (call?.command === undefined)
    return call?.approval && !["edit", "write"].includes(call.tool) ? [ASKS_ABOUT_READ] : [];
  const { programs, complete } = signaturesOf(call.command);
  return [...(complete ? [] : [ONLY_PRINTS]), ...(programs.every(isApproved) ? [] : [NEW_PROGRAM])];
}
