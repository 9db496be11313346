import type { ToolCall } from "../base/host.ts";
import type { Candidate } from "../conversation/guess/generate.ts";
import type { SpeculationState } from "./run.ts";
import type { Step } from "./step.ts";

export type SpeculationEvent =
  | { type: "started"; prompt: string; model: string }
  /** `call` is undefined for a model step. */
  | { type: "step"; prompt: string; state: "running" | "done" | "failed"; call?: ToolCall }
  | { type: "stopped"; prompt: string; state: SpeculationState }
  /** The guess that follows a completed speculation has come. */
  | { type: "pipelined"; prompt: string; candidates: readonly Candidate[] }
  /** Something to tell the user once, such as what became of an apply that a crash cut short. */
  | { type: "notice"; text: string };

export function stepEvent<Message>(prompt: string, step: Step<Message>): SpeculationEvent {
  return {
    type: "step",
    prompt,
    state: step.progress.state,
    call: step.kind === "tool" ? step.call : undefined,
  };
}
