import type { ToolCall } from "../base/host.ts";
import type { ReasonCode } from "../base/reasons.ts";

export type SpeculationState =
  /** It has not been started, or has been stopped and could go on. */
  | { status: "paused" }
  | { status: "running" }
  | { status: "completed" }
  /** `call` is the one that runs live, if a call was the cause. `error` is set if something failed. */
  | { status: "boundary"; code: ReasonCode; reason: string; call?: ToolCall; error?: unknown };

/** The state as a program that embeds forerun is told it. Such a program cannot resume a speculation. */
export type ReportedState = Exclude<SpeculationState, { status: "paused" }> | { status: "aborted" };

/**
 * What the user has decided. An accepted speculation is `growing` while new steps may still start, and `draining`
 * once the steps that it has are all that the host will get.
 */
export type Stage = "undecided" | "growing" | "draining" | "discarded";

export function reported(state: SpeculationState): ReportedState {
  return state.status === "paused" ? { status: "aborted" } : state;
}
