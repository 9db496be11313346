import { type Clock, systemClock } from "../../base/clock.ts";
import { additionTo, mayAddTo } from "../guess/addition.ts";
import type { Candidate } from "../guess/generate.ts";
import { mayComeToMean, meansTheSame } from "../guess/wording.ts";

export const SUGGESTION_DELAY_MS = 300;
export const ACCEPT_DEBOUNCE_MS = 100;
/** Longer text is no suggestion in other words, and is not worth examining at each key. */
const MAX_NEAR_LENGTH = 200;

export interface Ghost {
  /** The whole suggestion. */
  text: string;
  /** What to draw after the text that has been typed. */
  rest: string;
  /** Its place, from 1, among the `count` candidates that start with that text. */
  position: number;
  count: number;
}

/** An offer to take a suggestion that has work, where the typed text is not quite that suggestion. */
export interface Addition {
  guess: string;
  /** The further step that was typed, to be sent after the guess's turn. Empty where only the guess's start was typed. */
  rest: string;
}

/** `moved`: the typed text, the candidate on show or `confirming` changed. */
export type FollowupChange = "offered" | "shown" | "moved" | "accepted" | "dismissed";

export interface FollowupOptions {
  clock?: Clock;
  onChange?(change: FollowupChange): void;
  /** Whether accepting this suggestion takes a second `accept`. */
  needsConfirming?(text: string): boolean;
  /** Whether this suggestion is worth sending in place of typed text that means the same. By default none is. */
  mayStandIn?(text: string): boolean;
  /** Whether it is worth keeping while such text is typed, as its work may yet finish. Defaults to `mayStandIn`. */
  mayYetStandIn?(text: string): boolean;
  /** Whether this suggestion has work that an `addition` would keep. By default none has. */
  hasWork?(text: string): boolean;
  /** Hears of an `addition` that was accepted. */
  onAdd?(addition: Addition): void;
}

type State =
  | { phase: "idle" | "waiting" }
  /** Other text `covered` the candidates until it fits one again. `dismissed` ones wait for the box to be emptied. */
  | { phase: "covered" | "dismissed"; candidates: readonly Candidate[] }
  | {
      /** `near`: the typed text is no start of `current`, but means the same or adds a step, or may yet. */
      phase: "delayed" | "shown" | "near";
      candidates: readonly Candidate[];
      current: Candidate;
      confirming?: boolean;
      /** Enter has been pressed once on the start of `current`. */
      held?: boolean;
    };

/** What the input box shows and what its keys mean. It draws nothing and calls no model. */
export class FollowupController {
  readonly #clock: Clock;
  readonly #onChange: (change: FollowupChange) => void;
  readonly #needsConfirming: FollowupOptions["needsConfirming"];
  readonly #mayStandIn: (text: string) => boolean;
  readonly #mayYetStandIn: (text: string) => boolean;
  readonly #hasWork: (text: string) => boolean;
  readonly #onAdd: FollowupOptions["onAdd"];
  #state: State = { phase: "idle" };
  #typed = "";
  #acceptedAt = Number.NEGATIVE_INFINITY;
  #cancelDelay = (): void => {};

  constructor(options: FollowupOptions = {}) {
    this.#clock = options.clock ?? systemClock;
    this.#onChange = options.onChange ?? (() => {});
    this.#needsConfirming = options.needsConfirming;
    this.#mayStandIn = options.mayStandIn ?? (() => false);
    this.#mayYetStandIn = options.mayYetStandIn ?? this.#mayStandIn;
    this.#hasWork = options.hasWork ?? (() => false);
    this.#onAdd = options.onAdd;
  }

  /** Whether the last `accept` only asked for another. */
  get confirming(): boolean {
    return "current" in this.#state && this.#state.confirming === true;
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

  /** Whether a guess is on its way. */
  get waiting(): boolean {
    return this.#state.phase === "waiting";
  }

  /** The box's text, as `type` was last given it. */
  get typed(): string {
    return this.#typed;
  }

  /** The suggestion that the typed text means in other words. A host that shows it may `reword` on Enter. */
  get wording(): string | undefined {
    // The patterns compile on first use, which would hold up the draw that first shows a guess.
    if (!this.#typed || !("current" in this.#state)) return undefined;
    const meant = this.#state.candidates.find(({ text }) => meansTheSame(this.#typed, text))?.text;
    return meant !== undefined && meant !== this.#typed && this.#mayStandIn(meant) ? meant : undefined;
  }

  /** A host that shows it may `acceptAddition` on Tab. */
  get addition(): Addition | undefined {
    const state = this.#state;
    if (!("current" in state) || !this.#hasWork(state.current.text)) return undefined;
    const guess = state.current.text;
    const rest = state.held ? "" : additionTo(guess, this.#typed);
    return rest === undefined ? undefined : { guess, rest };
  }

  /** Enter on whole words of a suggestion would throw its work away. True if it makes an `addition` of them instead. */
  hold(): boolean {
    const { ghost } = this;
    if (this.#state.phase !== "shown" || this.#state.held) return false;
    if (!ghost || !endsAtWord(ghost) || !this.#hasWork(ghost.text)) return false;
    this.#set({ ...this.#state, held: true }, "moved");
    return true;
  }

  /** Says that a guess is on its way, so that typing dismisses it. False if the box is in use already. */
  expect(): boolean {
    this.#set({ phase: this.#typed ? "idle" : "waiting" });
    return !this.#typed;
  }

  offer(candidates: readonly Candidate[], { immediate = false }: { immediate?: boolean } = {}): void {
    const [current] = this.#fitting(candidates);
    if (current) this.#bring(candidates, current, "offered", immediate);
    else this.#set(candidates.length > 0 ? { phase: "covered", candidates } : { phase: "idle" });
  }

  /** Takes the box's whole text after each edit. The start of a candidate selects it; other text hides them all. */
  type(text: string): void {
    if (text === this.#typed) return;
    this.#typed = text;
    const state = this.#state;
    if ("candidates" in state) {
      if (state.phase !== "dismissed" || !text) this.#select(state.candidates);
    } else if (text) this.dismiss();
    else this.#onChange("moved");
  }

  /** Shows dismissed candidates again. False if there are none that fit the box. */
  recall(): boolean {
    if (!("candidates" in this.#state)) return false;
    const { candidates } = this.#state;
    const [first] = this.#fitting(candidates);
    if (first && !this.ghost) this.#bring(candidates, this.current ?? first, "offered", true);
    return first !== undefined;
  }

  /** What Tab puts in the box while only the start of the suggestion is typed. Otherwise Tab is `accept`. */
  complete(): string | undefined {
    const { ghost } = this;
    if (!ghost?.rest || !this.#typed) return undefined;
    this.type(ghost.text);
    return ghost.text;
  }

  /** Accepts `wording`: the prompt to submit in place of the typed text, if there is one. */
  reword(): string | undefined {
    const { wording } = this;
    if (wording !== undefined) this.#accepted();
    return wording;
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
    return this.#state.phase === "shown" ? this.#accept() : undefined;
  }

  /** As `accept`, for the guess of `addition`. */
  acceptAddition(): string | undefined {
    const { addition } = this;
    return addition && this.#accept(addition);
  }

  /** The next `accept` is no second key press, so it is not taken for a bounce of the first. */
  rearm(): void {
    this.#acceptedAt = Number.NEGATIVE_INFINITY;
  }

  dismiss(): void {
    const state = this.#state;
    if (state.phase === "waiting") this.#set({ phase: "idle" }, "dismissed");
    else if ("candidates" in state)
      this.#set({ phase: "dismissed", candidates: state.candidates }, this.current && "dismissed");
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

  #select(candidates: readonly Candidate[]): void {
    const { phase } = this.#state;
    const fitting = this.#fitting(candidates);
    const choices = fitting.length > 0 ? fitting : candidates.filter(({ text }) => this.#isNear(text));
    const current = choices.find((candidate) => candidate === this.current) ?? choices[0];
    if (!current) this.#set({ phase: "covered", candidates }, this.current && "dismissed");
    else if (fitting.length === 0) this.#set({ phase: "near", candidates, current }, "moved");
    else if (phase === "shown" || phase === "delayed") this.#move(current);
    // A host empties the box to submit, too, and the delay keeps the suggestion from flashing up then.
    else this.#bring(candidates, current, "moved", this.#typed !== "");
  }

  #isNear(suggestion: string): boolean {
    const typed = this.#typed;
    if (typed.length > MAX_NEAR_LENGTH) return false;
    if (this.#hasWork(suggestion) && mayAddTo(suggestion, typed)) return true;
    return (
      this.#mayYetStandIn(suggestion) && (meansTheSame(typed, suggestion) || mayComeToMean(typed, suggestion))
    );
  }

  #bring(candidates: readonly Candidate[], current: Candidate, change: FollowupChange, now: boolean): void {
    const show = (): void => {
      if (this.#state.phase === "delayed") this.#set({ ...this.#state, phase: "shown" }, "shown");
    };
    this.#set({ phase: "delayed", candidates, current }, change);
    if (now) show();
    else this.#cancelDelay = this.#clock.after(SUGGESTION_DELAY_MS, show);
  }

  #accept(addition?: Addition): string | undefined {
    const now = this.#clock.now();
    if (!("current" in this.#state) || now - this.#acceptedAt < ACCEPT_DEBOUNCE_MS) return undefined;
    const { text } = this.#state.current;
    this.#acceptedAt = now;
    if (!this.confirming && this.#needsConfirming?.(text)) {
      this.#set({ ...this.#state, confirming: true }, "moved");
      return undefined;
    }
    if (addition) this.#onAdd?.(addition);
    this.#accepted();
    return text;
  }

  #accepted(): void {
    this.#typed = "";
    this.#set({ phase: "idle" }, "accepted");
  }

  #move(current: Candidate): void {
    if (!("current" in this.#state)) return;
    this.#state = { ...this.#state, current, confirming: false, held: false };
    this.#onChange("moved");
  }

  #set(state: State, change?: FollowupChange): void {
    this.#cancelDelay();
    this.#state = state;
    if (change) this.#onChange(change);
  }
}

/** Whether the typed text is one or more whole words of the suggestion, and not all of them. */
export function endsAtWord({ text, rest }: Ghost): boolean {
  const typed = text.slice(0, text.length - rest.length);
  return /\S/.test(typed) && /[\p{L}\p{N}]/u.test(rest) && (typed.endsWith(" ") || /^,? /.test(rest));
}
