import type { Clock } from "../base/clock.ts";
import { poll } from "../base/poll.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Speculation } from "../engine/speculation.ts";

/** Something that changes the project without end must not keep the machine busy. */
export const MAX_RERUNS = 8;
/** Later reruns use only the answers that are there already. */
export const MAX_PAID_RERUNS = 2;

export interface StaleWatchOptions {
  clock: Clock;
  /** Runs the speculation on. */
  run(): Promise<void>;
  /** Why the model must not be called now, if it must not. */
  whyNoModel(): Reason | undefined;
  onStale(cause: Reason): void;
}

/** Keeps checking the work of a guess that is on show, and runs it again from the first step that has gone stale. */
export class StaleWatch<Message, Config> {
  readonly speculation: Speculation<Message, Config>;
  readonly #options: StaleWatchOptions;
  #polling: AbortController | undefined;
  #reruns = 0;
  /** Set while work that could destroy something has been taken back, and has not been done again in full. */
  #redoing: Promise<void> | undefined;

  constructor(speculation: Speculation<Message, Config>, options: StaleWatchOptions) {
    this.speculation = speculation;
    this.#options = options;
  }

  /** Whether Tab could destroy something that the screen does not warn of. */
  get isUnjudged(): boolean {
    return this.#redoing !== undefined || this.speculation.review.isBehind;
  }

  /** Runs the speculation, and watches it until `stop`. */
  start(): void {
    this.stop();
    this.#polling = new AbortController();
    const check = async (): Promise<true | undefined> => {
      await this.#check();
      return this.speculation.stage !== "undecided" || undefined;
    };
    void poll(check, this.#options.clock, this.#polling.signal);
    this.#run(this.#redoing !== undefined);
  }

  stop(): void {
    this.#polling?.abort();
  }

  /** Brings the judgement up to date. True if accepting is then known to destroy nothing. */
  async judge(): Promise<boolean> {
    const { review } = this.speculation;
    for (let tries = 0; tries < MAX_RERUNS && this.isUnjudged; tries++) {
      await this.#check().catch(() => {});
      await this.#redoing;
      await review.settled;
    }
    return !this.isUnjudged && review.summary.losses.length === 0;
  }

  async #check(): Promise<void> {
    const { speculation } = this;
    const stale = await speculation.firstStale();
    if (!stale || speculation.stage !== "undecided" || this.#polling?.signal.aborted) return;
    const mayDestroy = this.#redoing !== undefined || speculation.review.mayDestroy;
    const cause = because(stale.code, stale.reason);
    const noModel = ++this.#reruns > MAX_PAID_RERUNS ? cause : this.#options.whyNoModel();
    this.#options.onStale(cause);
    if (this.#reruns > MAX_RERUNS) speculation.part(cause);
    else speculation.rewind(stale.step, noModel);
    this.#run(mayDestroy);
  }

  #run(isRedoing: boolean): void {
    const running = this.#options.run().then(() => {
      if (this.#redoing === running && this.speculation.hasRunItsCourse) this.#redoing = undefined;
    });
    if (isRedoing) this.#redoing = running;
  }
}
