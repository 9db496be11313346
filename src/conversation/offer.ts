import type { Clock } from "../base/clock.ts";
import type { ModelRequest } from "../base/host.ts";
import { clipped, printable } from "../base/printable.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Speculation } from "../engine/speculation.ts";
import { reported } from "../engine/state.ts";
import { counted } from "./accounts/tally.ts";
import type { ForerunEvent } from "./events.ts";
import type { Candidate } from "./guess/generate.ts";
import type { Guess } from "./guess/guess.ts";
import { meansTheSame } from "./guess/wording.ts";
import { statusLine } from "./screen/status.ts";
import type { Speculator } from "./speculator.ts";
import { StaleWatch } from "./stale-watch.ts";

export interface OfferOptions<Message, Config> {
  clock: Clock;
  /** The conversation's own model. */
  model: string;
  /** Whether the status line should explain a missing sandbox. */
  tellOfSandbox: boolean;
  /** Makes a speculation for a candidate, or says why not. Undefined if there is nothing to say. */
  speculate(candidate: Candidate): Speculation<Message, Config> | Reason | undefined;
  /** Asks for the guess that follows a conversation, or says why not. */
  guess(conversation: ModelRequest<Message, Config>): Guess<Message, Config> | Reason;
  /** Why this model must not be called again just now, if it must not. */
  whyNoModel(model: string): Reason | undefined;
  /** How many finished commands of dropped work can still be served. */
  spareCount(): number;
  emit(event: ForerunEvent): void;
}

/** A speculation, with the guess that was made ahead for the turn after it. */
export interface Ahead<Message, Config> {
  speculation?: Speculation<Message, Config>;
  next?: Guess<Message, Config>;
  /** Whether the user took the suggestion, with or without any work. */
  tabbed?: boolean;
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
  readonly #work = new Map<string, StaleWatch<Message, Config> | Reason>();
  /** One guess is made ahead at most, after the first speculation to complete. */
  #pipelined: Ahead<Message, Config> = {};
  #outdated: Reason | undefined;
  #followed: string | undefined;
  #cancelFollow = (): void => {};

  constructor(guess: Guess<Message, Config>, options: OfferOptions<Message, Config>) {
    this.guess = guess;
    this.#options = options;
  }

  /** Undefined unless the prompt's speculation can still be accepted. */
  speculationFor(prompt: string | undefined): Speculation<Message, Config> | undefined {
    const speculation = this.#watchOf(prompt)?.speculation;
    return speculation?.stage === "undecided" ? speculation : undefined;
  }

  /** Whether a step of the prompt's work is finished or under way. */
  hasWork(prompt: string): boolean {
    return Boolean(this.speculationFor(prompt)?.trace.steps.length);
  }

  /** Whether accepting destroys something that git cannot bring back, or has yet to be judged. */
  mayDestroy(prompt: string): boolean {
    const hasLosses = Boolean(this.speculationFor(prompt)?.summary.losses.length);
    return hasLosses || (!this.#outdated && this.#watchOf(prompt)?.isUnjudged === true);
  }

  /** Judges the prompt's work again if need be. True if it is then known to destroy nothing. */
  async judge(prompt: string): Promise<boolean> {
    return (await this.#watchOf(prompt)?.judge()) === true;
  }

  /** Makes this the candidate that is run ahead. The delay lets the user pass over it at no cost. */
  follow(candidate: Candidate, delayMs: number): void {
    if (candidate.text === this.#followed) return;
    this.#pause();
    this.#followed = candidate.text;
    this.dismissed = false;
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

  /** Books what the user made of candidates that they were shown. */
  book(prompt: string, { ledger, settings }: Pick<Speculator<Message, Config>, "ledger" | "settings">): void {
    const hit = this.#isHitBy(prompt);
    this.guess.close(hit);
    const candidates = this.guess.arrived?.candidates ?? [];
    if (candidates.some(({ text }) => text === prompt)) ledger.count({ accepts: 1 });
    // Only the first is run unbidden. It counts whether or not it ran, or a low threshold could never be learnt.
    for (const { text, confidence } of candidates.slice(0, 1))
      ledger.history.addRating(
        confidence,
        settings.looseMatch ? meansTheSame(prompt, text) : prompt === text,
      );
    ledger.emit({ type: "submitted", prompt, hit });
  }

  /** Hands over what was done for this prompt, so that `discard` leaves that alone. */
  take(prompt: string): Ahead<Message, Config> {
    const watch = this.#watchOf(prompt);
    if (!watch) return {};
    const { speculation } = watch;
    watch.stop();
    this.#work.delete(prompt);
    const taken = this.#pipelined.speculation === speculation ? this.#pipelined : { speculation };
    if (taken === this.#pipelined) this.#pipelined = {};
    return taken;
  }

  /** Drops all work but finished commands, and starts no more. The candidates stay on show. */
  discard(reason: Reason): void {
    this.#outdated = reason;
    this.#cancelFollow();
    this.#pipelined.next?.close();
    for (const each of this.#work.values()) {
      if (!(each instanceof StaleWatch)) continue;
      each.stop();
      each.speculation.part(reason);
    }
  }

  status(
    prompt: string,
    width: number,
    { confirming, key }: { confirming: boolean; key: string },
  ): string | undefined {
    const { model, tellOfSandbox, spareCount } = this.#options;
    const found = this.#outdated ?? this.#work.get(prompt);
    if (found === undefined) return undefined;
    const speculation = this.speculationFor(prompt);
    if (confirming && found instanceof StaleWatch && found.isUnjudged && !speculation?.summary.losses.length)
      return clipped(`${key} again to go ahead · its changes are not checked yet`, width);
    if (!speculation) {
      const kept = spareCount() > 0 ? `${counted(spareCount(), "command")} kept` : "not run ahead";
      const { reason } =
        found instanceof StaleWatch ? (found.speculation.trace.cause ?? because("expired")) : found;
      return clipped(printable(`${kept} · ${reason}`), width);
    }
    const { state, trace, summary } = speculation;
    const fastModel = speculation.model === model ? undefined : speculation.model;
    return statusLine(
      { state, steps: trace.steps, summary, fastModel, tellOfSandbox, confirming, key },
      width,
    );
  }

  /** People often agree and add a condition, which shows that the guess was good although no work is served. */
  #isHitBy(prompt: string): boolean {
    const typed = `${prompt.toLowerCase()} `;
    const begins = ({ text }: Candidate): boolean =>
      meansTheSame(prompt, text) ||
      (typed.startsWith(text.toLowerCase()) && !/^[a-z\d]/.test(typed.slice(text.length)));
    return this.tabbed || (this.guess.arrived?.candidates ?? []).some(begins);
  }

  #watchOf(prompt: string | undefined): StaleWatch<Message, Config> | undefined {
    const found = prompt === undefined ? undefined : this.#work.get(prompt);
    return found instanceof StaleWatch ? found : undefined;
  }

  #pause(): void {
    this.#cancelFollow();
    this.#watchOf(this.#followed)?.stop();
    this.speculationFor(this.#followed)?.pause();
    if (!this.#pipelined.next?.arrived) this.#dropPipelined();
  }

  #dropPipelined(): void {
    this.#pipelined.next?.close();
    this.#pipelined = {};
  }

  #start(candidate: Candidate): void {
    const { emit } = this.#options;
    const prompt = candidate.text;
    const found = this.#outdated ? undefined : (this.#watchOf(prompt) ?? this.#speculate(candidate));
    if (found === undefined) return;
    this.#work.set(prompt, found);
    if (found instanceof StaleWatch) found.start();
    else emit({ type: "skipped", prompt, ...found });
    emit({ type: "redraw" });
  }

  #speculate(candidate: Candidate): StaleWatch<Message, Config> | Reason | undefined {
    const { speculate, whyNoModel, clock, emit } = this.#options;
    const speculation = speculate(candidate);
    if (!speculation || "code" in speculation) return speculation;
    return new StaleWatch(speculation, {
      clock,
      run: () => this.#run(speculation),
      whyNoModel: () => whyNoModel(speculation.model),
      onStale: (cause) => emit({ type: "stale", ...cause }),
    });
  }

  async #run(speculation: Speculation<Message, Config>): Promise<void> {
    const { emit } = this.#options;
    const { prompt, state: before } = speculation;
    const state = await speculation.run();
    if (speculation.stage === "discarded" || state.status === "running") return;
    if (state !== before) emit({ type: "stopped", prompt, state: reported(state) });
    emit({ type: "redraw" });
    const isOnShow = speculation.stage === "undecided" && !this.dismissed && this.#followed === prompt;
    if (state.status === "completed" && isOnShow) void this.#pipeline(speculation);
  }

  async #pipeline(speculation: Speculation<Message, Config>): Promise<void> {
    const { guess, emit } = this.#options;
    const { speculation: earlier, next: made } = this.#pipelined;
    // A rerun may have ended otherwise than the turn that the guess was made for.
    if (earlier === speculation && made && speculation.shape.difference(made.follows)) this.#dropPipelined();
    const next = this.#pipelined.next || speculation.whyTooCostly() ? undefined : guess(speculation.request);
    if (!next || "code" in next) return;
    this.#pipelined = { speculation, next };
    const { candidates } = await next.suggestions;
    if (!next.closed) emit({ type: "pipelined", prompt: speculation.prompt, candidates });
  }
}
