import { setImmediate } from "node:timers/promises";
import type { Clock } from "../base/clock.ts";
import { withDeadline } from "../base/deadline.ts";
import type { Host, ModelRequest } from "../base/host.ts";
import { clipped, printable } from "../base/printable.ts";
import { Attempt, type Pipelined } from "../engine/attempt.ts";
import { stepEvent } from "../engine/events.ts";
import type { Step } from "../engine/step.ts";
import { NO_SANDBOX } from "../policy/verdict.ts";
import type { Guard } from "../workspace/guard.ts";
import type { Ledger } from "./accounts/ledger.ts";
import type { Throttle } from "./accounts/throttle.ts";
import { type Candidate, generateSuggestions, type Suggestions } from "./guess/generate.ts";
import { type FileChange, netChanges } from "./screen/changes.ts";
import { statusLine } from "./screen/status.ts";
import type { Settings } from "./settings.ts";

const SUGGESTION_TIMEOUT_MS = 60_000;

/** What the offers of one conversation share. */
export interface Conversation<Message, Config> {
  host: Host<Message, Config>;
  clock: Clock;
  settings: Settings;
  guard: Guard;
  ledger: Ledger;
  throttle: Throttle;
  toldOfSandbox: boolean;
  readReal(path: string): Promise<Buffer>;
  mention(text: string): void;
}

type Lane<Message, Config> = {
  attempt: Attempt<Message, Config>;
  model: string;
  changes?: FileChange[];
  tellOfSandbox: boolean;
};

/** The guesses made after one turn, and a speculation for each that has been on show. One runs at a time. */
export class Offer<Message, Config> {
  candidates: readonly Candidate[] = [];
  shown = false;
  /** Whether the prompt came by Tab, which says nothing of how the user words things. */
  tabbed = false;
  dismissed = false;
  readonly #conversation: Conversation<Message, Config>;
  readonly #base: ModelRequest<Message, Config>;
  readonly #lanes = new Map<string, Lane<Message, Config>>();
  readonly #skipped = new Map<string, string>();
  #abortGuess = (): void => {};
  #outdated: string | undefined;
  #followed: string | undefined;
  #cancelFollow = (): void => {};

  constructor(conversation: Conversation<Message, Config>, base: ModelRequest<Message, Config>) {
    this.#conversation = conversation;
    this.#base = base;
  }

  /** Takes over a pipelined guess, or asks for one. Never rejects. */
  guess(pipelined: Pipelined | undefined): Promise<Suggestions> {
    const controller = new AbortController();
    this.#abortGuess = () => {
      controller.abort();
      pipelined?.abort();
    };
    return pipelined?.suggestions ?? this.#suggest(this.#base, controller.signal);
  }

  /** Makes this the candidate that is run ahead. The delay lets the user pass over it at no cost. */
  follow(candidate: Candidate, delayMs: number): void {
    if (candidate.text === this.#followed) return;
    this.#halt();
    this.#followed = candidate.text;
    if (delayMs > 0)
      this.#cancelFollow = this.#conversation.clock.after(delayMs, () => this.#play(candidate));
    else this.#play(candidate);
  }

  /** Aborts what is running. Finished steps stay, in case the same words are typed by hand. */
  dismiss(): void {
    this.dismissed = true;
    this.#abortGuess();
    this.#halt();
  }

  attemptFor(prompt: string | undefined): Attempt<Message, Config> | undefined {
    return prompt === undefined ? undefined : this.#lanes.get(prompt)?.attempt;
  }

  /** Discards every speculation but the one for `keep`. */
  async close(reason: string, keep?: string): Promise<void> {
    this.#abortGuess();
    this.#cancelFollow();
    const others = [...this.#lanes].filter(([prompt]) => prompt !== keep);
    await Promise.all(others.map(([, { attempt }]) => attempt.close(reason)));
  }

  /** Nothing recorded can match any more, and nothing more is run ahead. */
  async outdate(reason: string): Promise<void> {
    this.#outdated = reason;
    const { ledger } = this.#conversation;
    if (this.#followed) ledger.emit({ type: "skipped", prompt: this.#followed, reason });
    ledger.emit({ type: "redraw" });
    await Promise.all([...this.#lanes.values()].map(({ attempt }) => attempt.close(reason)));
  }

  status(prompt: string, width: number): string | undefined {
    const lane = this.#lanes.get(prompt);
    const skipped = this.#outdated ?? (lane?.attempt.closed ? "it expired" : this.#skipped.get(prompt));
    if (skipped) return clipped(printable(`not run ahead · ${skipped}`), width);
    if (!lane) return undefined;
    const { attempt, model, changes, tellOfSandbox } = lane;
    const fastModel = model === this.#base.model ? undefined : model;
    const state = changes ? attempt.run.state : ({ status: "running" } as const);
    return statusLine(
      { state, trace: attempt.run.trace, changes: changes ?? [], fastModel, tellOfSandbox },
      width,
    );
  }

  #halt(): void {
    this.#cancelFollow();
    this.attemptFor(this.#followed)?.halt();
  }

  #play(candidate: Candidate): void {
    const { settings, throttle, ledger } = this.#conversation;
    const prompt = candidate.text;
    // A slash command is the host's business, and never reaches the model as typed.
    if (!settings.speculation || this.#outdated || prompt.startsWith("/")) return;
    const model = (settings.speculateOn === "fast" && settings.fastModel) || this.#base.model;
    const known = this.attemptFor(prompt);
    const reason = known
      ? undefined
      : throttle.whyNotSpeculate(candidate, settings, ledger.tally, model === this.#base.model);
    if (reason) this.#skip(prompt, reason);
    else {
      this.#skipped.delete(prompt);
      const play = async (): Promise<void> => (known ?? this.#start(prompt, model)).play();
      play().catch((error: unknown) => this.#skip(prompt, `forerun failed: ${error}`));
    }
    ledger.emit({ type: "redraw" });
  }

  #skip(prompt: string, reason: string): void {
    this.#skipped.set(prompt, reason);
    this.#conversation.ledger.emit({ type: "skipped", prompt, reason });
  }

  #start(prompt: string, model: string): Attempt<Message, Config> {
    const { host, guard, clock, settings, ledger, readReal, mention } = this.#conversation;
    const attempt: Attempt<Message, Config> = new Attempt(host, this.#base, prompt, {
      guard,
      clock,
      model,
      readReal,
      maxTokens: settings.maxTokens,
      expiryMs: settings.expiryMinutes * 60_000,
      suggest: (request, signal) => (this.#whyNotSuggest() ? undefined : this.#suggest(request, signal)),
      onStep: (step) => {
        this.#learnFrom(step, model);
        ledger.emit(stepEvent(prompt, step));
        ledger.emit({ type: "redraw" });
      },
      onStop: (state) => {
        ledger.emit({ type: "stopped", prompt, state });
        if (state.status !== "aborted") void this.#summarise(lane);
      },
      onPipelined: ({ candidates }) => ledger.emit({ type: "pipelined", prompt, candidates }),
      onClose: () => {
        ledger.settle(attempt.run, model);
        ledger.emit({ type: "redraw" });
      },
    });
    const lane: Lane<Message, Config> = { attempt, model, tellOfSandbox: false };
    this.#lanes.set(prompt, lane);
    ledger.emit({ type: "started", prompt, model });
    mention(prompt);
    return attempt;
  }

  #learnFrom(step: Step<Message>, model: string): void {
    const { host, throttle, mention } = this.#conversation;
    if (step.kind === "tool") {
      if (step.progress.state === "done") mention(step.progress.value.result.text);
    } else if (step.progress.state === "done") {
      throttle.forkCall(step.progress.value.usage, model === this.#base.model);
      const summary = host.messages.read(step.progress.value.message);
      if (summary.role === "assistant") mention(summary.text);
    } else if (step.progress.state === "failed") throttle.failed(step.progress.error);
  }

  async #summarise(lane: Lane<Message, Config>): Promise<void> {
    const conversation = this.#conversation;
    const { state, trace } = lane.attempt.run;
    if (state.status === "boundary" && state.reason.startsWith(NO_SANDBOX) && !conversation.toldOfSandbox) {
      conversation.toldOfSandbox = lane.tellOfSandbox = true;
    }
    lane.changes ??= await netChanges(trace, conversation.guard.root).catch(() => []);
    conversation.ledger.emit({ type: "redraw" });
  }

  #whyNotSuggest(): string | undefined {
    const { settings, throttle } = this.#conversation;
    return throttle.whyNotSuggest(!settings.fastModel || settings.fastModel === this.#base.model);
  }

  async #suggest(request: ModelRequest<Message, Config>, signal: AbortSignal): Promise<Suggestions> {
    const { host, clock, settings, ledger, throttle } = this.#conversation;
    const withheld = this.#whyNotSuggest();
    if (withheld) return { candidates: [], withheld };
    // The host is still drawing the end of its turn.
    await setImmediate();
    if (signal.aborted) return { candidates: [], withheld: "it was dismissed" };
    const model = settings.fastModel || request.model;
    const ask = async (either: AbortSignal): Promise<Suggestions> => {
      try {
        const found = await generateSuggestions(host, request, {
          model,
          signal: either,
          habits: ledger.history.habits,
        });
        throttle.forkCall(found.usage, model === request.model);
        ledger.spend("suggestion", model, found.usage, request.history);
        return found;
      } catch (error) {
        throttle.failed(error);
        if (either.aborted) ledger.spend("suggestion", model, undefined, request.history);
        return {
          candidates: [],
          withheld: `the call failed: ${error instanceof Error ? error.message : error}`,
        };
      }
    };
    return withDeadline(SUGGESTION_TIMEOUT_MS, signal, ask, clock);
  }
}
