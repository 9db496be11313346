/** Reads and texts in a row with no prefetched file used, before backing off. Each use so far earns as many again. */
const UNUSED_TO_BACK_OFF = 50;
const BACKED_OFF_TO_ONE_IN = 20;

/** Thins out prediction in a conversation that has no use for it. */
export class BackOff {
  #used = 0;
  #sinceUsed = 0;

  /** Whether to predict from the next read or text. `used` is how many prefetched files have been read so far. */
  allows(used: number): boolean {
    this.#sinceUsed = used > this.#used ? 1 : this.#sinceUsed + 1;
    this.#used = used;
    return this.#sinceUsed <= UNUSED_TO_BACK_OFF * (1 + used) || this.#sinceUsed % BACKED_OFF_TO_ONE_IN === 0;
  }
}
