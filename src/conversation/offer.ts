import type { Clock } from "../base/clock.ts";
import type { ModelRequest } from "../base/host.ts";
import { clipped, printable } from "../base/printable.ts";
import type { Speculation } from "../engine/speculation.ts";
import { counted } from "./accounts/tally.ts";
import type { ForerunEvent } from "./events.ts";
import type { Candidate } from "./guess/generate.ts";
import type { Guess } from "./guess/guess.ts";
import { meansTheSame } from "./guess/wording.ts";
import { statusLine } from "./screen/status.ts";

export interface OfferOptions<Message, Config> {
  clock: Clock;
  /** The conversation's own model. */
  model: string;
  /** Whether the status line should explain a missing sandbox. */
  tellOfSandbox: boolean;
  /** Makes a speculation for a candidate, or says why not. Undefined if there is nothing to say. */
  speculate(candidate: Candidate): Speculation<Message, Config> | string | undefined;
  /** Asks for the guess that follows a conversation, or says why not. */
  guess(conversation: ModelRequest<Message, Config>): Guess<Message, Config> | string;
  /** How many finished commands of dropped work can still be served. */
  spareCount(): number;
  emit(event: ForerunEvent): void;
}

/** A speculation, with the guess that was made ahead for the turn after it. */
export interface Ahead<Message, Config> {
  speculation?: Speculation<Message, Config>;
  next?: Guess<Message, Config>;
}

/** The candidates of one guess, between two turns. The one on show is run ahead, and the others are paused. */
export class Offer<Message, Config> {
  readonly guess: Guess<Message, Config>;
  /** Whether the candidates have reached the input box. */
  offered = false;
  shown = false;
  /** Whether the prompt came by Tab or in the guess's wording, which says nothing of how the user words things. */
  tabbed = false;
  dismissed = false;
  readonly #options: OfferOptions<Message, Config>;
  /** By prompt: its speculation, or why it has none. */
  readonly #speculations = new Map<string, Speculation<Message, Config> | string>();
  /** One guess is made ahead at most, after the first speculation to complete. */
  #pipelined: Ahead<Message, Config> = {};
  #outdated: string | undefined;
  #followed: string | undefined;
  #cancelFollow = (): void => {};

  constructor(guess: Guess<Message, Config>, options: OfferOptions<Message, Config>) {
    this.guess = guess;
    this.#options = options;
  }

  /** Undefined unless the prompt's speculation can still be accepted. */
  speculationFor(prompt: string | undefined): Speculation<Message, Config> | undefined {
    const found = prompt === undefined ? undefined : this.#speculations.get(prompt);
    return typeof found === "object" && !found.fate ? found : undefined;
  }

  /** Makes this the candidate that is run ahead. The delay lets the user pass over it at no cost. */
  follow(candidate: Candidate, delayMs: number): void {
    if (candidate.text === this.#followed) return;
    this.#pause();
    [this.#followed, this.dismissed] = [candidate.text, false];
    if (delayMs > 0) this.#cancelFollow = this.#options.clock.after(delayMs, () => this.#start(candidate));
    else this.#start(candidate);
  }

  /** Aborts what is running. Finished steps stay, in case the suggestion comes back or is typed by hand. */
  dismiss(): void {
    this.dismissed = true;
    if (!this.guess.arrived) this.guess.close();
    this.#pause();
    this.#followed = undefined;
  }

  /** People often agree and add a condition, which shows that the guess was good although no work is served. */
  isHitBy(prompt: string): boolean {
    const typed = `${prompt.toLowerCase()} `;
    const begins = ({ text }: Candidate): boolean =>
      meansTheSame(prompt, text) ||
      (typed.startsWith(text.toLowerCase()) && !/^[a-z\d]/.test(typed.slice(text.length)));
    return this.tabbed || (this.guess.arrived?.candidates ?? []).some(begins);
  }

  /** Hands over what was done for this prompt, so that `discard` leaves that alone. */
  take(prompt: string): Ahead<Message, Config> {
    const speculation = this.#speculations.get(prompt);
    if (typeof speculation !== "object") return {};
    this.#speculations.delete(prompt);
    const taken = this.#pipelined.speculation === speculation ? this.#pipelined : { speculation };
    if (taken === this.#pipelined) this.#pipelined = {};
    return taken;
  }

  /** Drops all work but finished commands, and starts no more. The candidates stay on show. */
  discard(reason: string): void {
    this.#outdated = reason;
    this.#cancelFollow();
    this.#pipelined.next?.close();
    for (const each of this.#speculations.values()) if (typeof each === "object") each.part(reason);
  }

  status(prompt: string, width: number, confirming: boolean): string | undefined {
    const { model, tellOfSandbox, spareCount } = this.#options;
    const found = this.#outdated ?? this.#speculations.get(prompt);
    if (found === undefined) return undefined;
    if (typeof found === "string" || found.fate) {
      const kept = spareCount() > 0 ? `${counted(spareCount(), "command")} kept` : "not run ahead";
      return clipped(printable(`${kept} · ${typeof found === "string" ? found : "it expired"}`), width);
    }
    const { state, trace, summary } = found;
    const fastModel = found.model === model ? undefined : found.model;
    return statusLine({ state, steps: trace.steps, summary, fastModel, tellOfSandbox, confirming }, width);
  }

  #pause(): void {
    this.#cancelFollow();
    this.speculationFor(this.#followed)?.pause();
    if (this.#pipelined.next?.arrived) return;
    this.#pipelined.next?.close();
    this.#pipelined = {};
  }

  #start(candidate: Candidate): void {
    const { speculate, emit } = this.#options;
    const prompt = candidate.text;
    const known = this.#speculations.get(prompt);
    const found = this.#outdated ? undefined : typeof known === "object" ? known : speculate(candidate);
    if (found === undefined) return;
    this.#speculations.set(prompt, found);
    if (typeof found === "string") emit({ type: "skipped", prompt, reason: found });
    else void this.#run(found);
    emit({ type: "redraw" });
  }

  async #run(speculation: Speculation<Message, Config>): Promise<void> {
    const { guess, emit } = this.#options;
    const { prompt, state: before } = speculation;
    const state = await speculation.run();
    if (speculation.fate === "discarded") return;
    if (state !== before) emit({ type: "stopped", prompt, state });
    emit({ type: "redraw" });

    const wanted = !speculation.fate && !this.dismissed && this.#followed === prompt && !this.#pipelined.next;
    const next = state.status === "completed" && wanted ? guess(speculation.request) : undefined;
    if (typeof next !== "object") return;
    this.#pipelined = { speculation, next };
    const { candidates } = await next.suggestions;
    if (!next.closed) emit({ type: "pipelined", prompt, candidates });
  }
}
