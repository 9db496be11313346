import type { Clock } from "../base/clock.ts";

/** The time that serving a trace saves. It keeps the clock of a live turn beside the real one. */
export class Savings {
  readonly #clock: Clock;
  #ms = 0;
  /** Where a live turn's clock would stand after the steps that have retired. */
  #liveAt = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get ms(): number {
    return Math.round(this.#ms);
  }

  /** When a live turn would have come to where the host is now. */
  liveNow(): number {
    return this.#clock.now() + this.#ms;
  }

  /** Calls that the host starts together would overlap in a live turn too. Waiting in vain counts against. */
  book(liveAt: number, liveMs = 0): void {
    this.#liveAt = Math.max(this.#liveAt, liveAt + liveMs);
    this.#ms = this.#liveAt - this.#clock.now();
  }
}
