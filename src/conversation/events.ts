import type { Usage } from "../base/host.ts";
import type { SpeculationEvent } from "../engine/events.ts";
import type { Account } from "./accounts/tally.ts";
import type { Candidate } from "./guess/generate.ts";

export type ForerunEvent =
  | SpeculationEvent
  | { type: "suggested"; candidates: readonly Candidate[] }
  /** No suggestion is made after this turn. */
  | { type: "withheld"; reason: string }
  /** A suggestion is shown but not run ahead. */
  | { type: "skipped"; prompt: string; reason: string }
  /** A prompt was submitted after a suggestion had been shown. */
  | { type: "submitted"; prompt: string; hit: boolean }
  /** `reason` says why steps were dropped, if any were. */
  | { type: "replayed"; prompt: string; retired: number; savedMs: number; reason?: string }
  | { type: "spent"; account: Account; model: string; usage: Usage }
  /** The ghost text or the status line may have changed. */
  | { type: "redraw" };
