import { type Clock, systemClock } from "../../base/clock.ts";
import type { Candidate } from "../guess/generate.ts";

export const SUGGESTION_DELAY_MS = 300;
export const ACCEPT_DEBOUNCE_MS = 100;

export interface Ghost {
  /** The whole suggestion. */
  text: string;
  /** What to draw after the text that has been typed. */
  rest: string;
  /** Its place, from 1, among the `count` candidates that start with that text. */
  position: number;
  count: number;
}

/** `moved`: the typed text, the candidate on show or `confirming` changed. */
export type FollowupChange = "offered" | "shown" | "moved" | "accepted" | "dismissed";

export interface FollowupOptions {
  clock?: Clock;
  onChange?(change: FollowupChange): void;
  /** Whether accepting this suggestion takes a second `accept`. */
  needsConfirming?(text: string): boolean;
}

type State =
  | { phase: "idle" | "waiting" }
  | {
      phase: "delayed" | "shown";
      candidates: readonly Candidate[];
      current: Candidate;
      confirming?: boolean;
    };

/** What the input box shows and what its keys mean. It draws nothing and calls no model. */
export class FollowupController {
  readonly #clock: Clock;
  readonly #onChange: (change: FollowupChange) => void;
  readonly #needsConfirming: FollowupOptions["needsConfirming"];
  #state: State = { phase: "idle" };
  #typed = "";
  #acceptedAt = Number.NEGATIVE_INFINITY;
  #cancelDelay = (): void => {};

  constructor(options: FollowupOptions = {}) {
    this.#clock = options.clock ?? systemClock;
    this.#onChange = options.onChange ?? (() => {});
    this.#needsConfirming = options.needsConfirming;
  }

  /** Whether the last `accept` only asked for another. */
  get confirming(): boolean {
    return this.#state.phase === "shown" && this.#state.confirming === true;
  }

  /** The candidate that is on show, or will be after the delay. */
  get current(): Candidate | undefined {
    return "current" in this.#state ? this.#state.current : undefined;
  }

  get ghost(): Ghost | undefined {
    if (this.#state.phase !== "shown") return undefined;
    const { current } = this.#state;
    const fitting = this.#fitting(this.#state.candidates);
    const rest = current.text.slice(this.#typed.length);
    return { text: current.text, rest, position: fitting.indexOf(current) + 1, count: fitting.length };
  }

  /** Says that a guess is on its way, so that typing dismisses it. False if the box is in use already. */
  expect(): boolean {
    this.#set({ phase: this.#typed ? "idle" : "waiting" });
    return !this.#typed;
  }

  offer(candidates: readonly Candidate[], { immediate = false }: { immediate?: boolean } = {}): void {
    const [current] = this.#fitting(candidates);
    this.#set(current ? { phase: "delayed", candidates, current } : { phase: "idle" });
    if (!current) return;
    const show = (): void => {
      if (this.#state.phase === "delayed") this.#set({ ...this.#state, phase: "shown" }, "shown");
    };
    this.#onChange("offered");
    if (immediate) show();
    else this.#cancelDelay = this.#clock.after(SUGGESTION_DELAY_MS, show);
  }

  /** Takes the box's whole text after each edit. The start of a candidate selects it; anything else dismisses. */
  type(text: string): void {
    if (text === this.#typed) return;
    this.#typed = text;
    const fitting = "current" in this.#state ? this.#fitting(this.#state.candidates) : [];
    const [first] = fitting;
    if (first) this.#move(fitting.find((candidate) => candidate === this.current) ?? first);
    else if (text) this.dismiss();
  }

  /** Shows the next candidate, or with -1 the one before. False if there is no other. */
  cycle(step: 1 | -1 = 1): boolean {
    if (this.#state.phase !== "shown") return false;
    const fitting = this.#fitting(this.#state.candidates);
    const next = fitting.at((fitting.indexOf(this.#state.current) + step) % fitting.length);
    if (!next || fitting.length < 2) return false;
    this.#move(next);
    return true;
  }

  /** The prompt to submit. Undefined if none is on show, just after another accept, or if it must be confirmed. */
  accept(): string | undefined {
    const now = this.#clock.now();
    if (this.#state.phase !== "shown" || now - this.#acceptedAt < ACCEPT_DEBOUNCE_MS) return undefined;
    const { text } = this.#state.current;
    this.#acceptedAt = now;
    if (!this.confirming && this.#needsConfirming?.(text)) {
      this.#set({ ...this.#state, confirming: true }, "moved");
      return undefined;
    }
    this.#typed = "";
    this.#set({ phase: "idle" }, "accepted");
    return text;
  }

  dismiss(): void {
    if (this.#state.phase !== "idle") this.#set({ phase: "idle" }, "dismissed");
  }

  /** Forgets the offer and the typed text, as when a prompt has been submitted. */
  clear(): void {
    this.#typed = "";
    this.#set({ phase: "idle" });
  }

  #fitting(candidates: readonly Candidate[]): Candidate[] {
    const typed = this.#typed.toLowerCase();
    return candidates.filter(({ text }) => text.toLowerCase().startsWith(typed));
  }

  #move(current: Candidate): void {
    if (!("current" in this.#state)) return;
    this.#state = { ...this.#state, current, confirming: false };
    this.#onChange("moved");
  }

  #set(state: State, change?: FollowupChange): void {
    this.#cancelDelay();
    this.#state = state;
    if (change) this.#onChange(change);
  }
}
