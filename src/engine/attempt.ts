import type { Host, ModelRequest } from "../base/host.ts";
import type { Suggestions } from "../conversation/guess/generate.ts";
import { type Accepted, inject } from "./inject.ts";
import { Replay } from "./replay.ts";
import { Run, type RunOptions, type SpeculationState } from "./run.ts";

export interface AttemptOptions<Message, Config> extends RunOptions<Message> {
  expiryMs: number;
  /** Asks for the guess that follows a completed speculation. Never rejects; undefined if none is wanted. */
  suggest?(request: ModelRequest<Message, Config>, signal: AbortSignal): Promise<Suggestions> | undefined;
  onStop?(state: SpeculationState): void;
  onPipelined?(suggestions: Suggestions): void;
  /** Called once, when nothing more can be served. */
  onClose?(): void;
}

export interface Pipelined {
  suggestions: Promise<Suggestions>;
  arrived?: Suggestions;
  abort(): void;
}

/** One prompt run ahead, from its start until it is accepted, discarded or expires. */
export class Attempt<Message, Config> {
  readonly prompt: string;
  readonly run: Run<Message, Config>;
  /** The pipelined suggestion, once it has been asked for. */
  next: Pipelined | undefined;
  readonly #host: Host<Message, Config>;
  readonly #base: ModelRequest<Message, Config>;
  readonly #options: AttemptOptions<Message, Config>;
  readonly #cancelExpiry: () => void;
  #replay: Replay<Message> | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    host: Host<Message, Config>,
    base: ModelRequest<Message, Config>,
    prompt: string,
    options: AttemptOptions<Message, Config>,
  ) {
    this.prompt = prompt;
    this.run = new Run(host, base, prompt, options);
    this.#host = host;
    this.#base = { ...base, history: [...base.history] };
    this.#options = options;
    this.#cancelExpiry = options.clock.after(options.expiryMs, () => void this.close("it expired"));
  }

  get closed(): boolean {
    return this.#closing !== undefined;
  }

  /** Resolves when the loop has stopped and the pipelined suggestion, if any, has come. Never rejects. */
  async play(): Promise<void> {
    if (this.closed || this.#replay) return;
    const state = await this.run.play();
    if (this.closed) return;
    this.#options.onStop?.(state);
    if (state.status === "completed" && !this.#replay && !this.next) this.#pipeline();
    await this.next?.suggestions;
  }

  /** Aborts what is running and keeps the finished steps. */
  halt(): void {
    this.run.halt();
    if (this.next?.arrived) return;
    this.next?.abort();
    this.next = undefined;
  }

  /** Undefined if the attempt is closed. It closes when the replay ends. */
  replay(patienceMs: number): Replay<Message> | undefined {
    if (this.closed || this.#replay) return undefined;
    const { guard, clock } = this.#options;
    this.run.seal();
    this.#replay = new Replay(this.run.trace, { root: guard.root, clock, patienceMs });
    void this.#replay.ended.then(() => this.#release());
    return this.#replay;
  }

  /** `current` is the host's conversation as it stands now, without the prompt. */
  async inject(
    replay: Replay<Message> | undefined,
    current?: ModelRequest<Message, Config>,
    signal?: AbortSignal,
  ): Promise<Accepted<Message>> {
    const accepted = await inject(replay, {
      base: current ?? this.#base,
      prompt: this.prompt,
      access: this.#host.messages,
      signal,
    });
    if (accepted.completed)
      return { ...accepted, pipelinedSuggestion: this.next?.arrived?.candidates[0]?.text };
    const { state } = this.run;
    const own =
      state.status === "boundary"
        ? state.reason
        : replay
          ? "it had not finished"
          : "it was aborted or expired";
    return { ...accepted, reason: accepted.reason ?? own };
  }

  /** Drops whatever has not been served, the pipelined suggestion too. */
  async close(reason: string): Promise<void> {
    this.next?.abort();
    this.#replay?.end(reason);
    await this.tidied();
  }

  /** Lets a replay run out, then waits until the overlay is gone. The pipelined suggestion goes on. */
  async tidied(): Promise<void> {
    if (this.#replay) await this.#replay.ended;
    await this.#release();
  }

  #release(): Promise<void> {
    if (!this.#closing) {
      this.#cancelExpiry();
      this.#closing = this.run.dispose().catch(() => {});
      this.#options.onClose?.();
    }
    return this.#closing;
  }

  #pipeline(): void {
    const controller = new AbortController();
    const suggestions = this.#options.suggest?.(this.run.request, controller.signal);
    if (!suggestions) return;
    const next: Pipelined = { suggestions, abort: () => controller.abort() };
    this.next = next;
    void suggestions.then((arrived) => {
      next.arrived = arrived;
      if (!controller.signal.aborted) this.#options.onPipelined?.(arrived);
    });
  }
}
