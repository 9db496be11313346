import type { ToolCall, Usage } from "../base/host.ts";
import type { Reason } from "../base/reasons.ts";
import type { ReportedState } from "../engine/state.ts";
import type { Step } from "../engine/step.ts";
import type { Account } from "./accounts/tally.ts";
import type { Candidate } from "./guess/generate.ts";

export type SpeculationEvent =
  /** With `atQuestion` it starts from an approval prompt, and `prompt` is that of the turn under way. */
  | { type: "started"; prompt: string; model: string; atQuestion?: true }
  /** `call` is undefined for a model step. `trial` says why a finished one will only be shown, and run again. */
  | { type: "step"; prompt: string; state: "running" | "done" | "failed"; call?: ToolCall; trial?: string }
  | { type: "stopped"; prompt: string; state: ReportedState }
  /** The guess that follows a completed speculation has come. */
  | { type: "pipelined"; prompt: string; candidates: readonly Candidate[] }
  /** Something to tell the user once, such as what became of an apply that a crash cut short. */
  | { type: "notice"; text: string };

export type ForerunEvent =
  | SpeculationEvent
  | { type: "suggested"; candidates: readonly Candidate[] }
  /** No suggestion is made after this turn. */
  | ({ type: "withheld" } & Reason)
  /** A suggestion is shown but not run ahead. */
  | ({ type: "skipped"; prompt: string } & Reason)
  /** The work on show has gone stale, and is run again. */
  | ({ type: "stale" } & Reason)
  /** A Tab that had to wait while the work was judged may go ahead: call `input.accept()` again. */
  | { type: "cleared" }
  /** What the user added to a guess is due. Submit it if `send`, and otherwise put it back in the input box. */
  | { type: "added"; text: string; send: boolean }
  /** A prompt was submitted after a suggestion had been shown. */
  | { type: "submitted"; prompt: string; hit: boolean }
  /** `reason` says why steps were dropped, if any were. */
  | ({ type: "replayed"; prompt: string; retired: number; savedMs: number } & Partial<Reason>)
  /** A command that had been run ahead for another prompt was served. */
  | { type: "reused"; call: ToolCall; savedMs: number }
  /** The host has stopped to ask the user about a call. */
  | { type: "asked"; call: ToolCall }
  | { type: "answered"; call: ToolCall; approved: boolean }
  | { type: "spent"; account: Account; model: string; usage: Usage }
  /** The ghost text or the status line may have changed. */
  | { type: "redraw" };

export function stepEvent<Message>(prompt: string, step: Step<Message>): SpeculationEvent {
  return {
    type: "step",
    prompt,
    state: step.progress.state,
    call: step.kind === "tool" ? step.call : undefined,
    trial: step.kind === "tool" ? step.value?.trial : undefined,
  };
}
