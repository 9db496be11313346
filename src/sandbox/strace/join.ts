/** What one traced call adds to a run: two stops of the process, and strace's decoding. */
const CALL_COST_MS = 0.08;
/** Low, because with many processes tracing costs up to three times what the count of calls suggests. */
const MOST_OVERHEAD = 1 / 8;
/** Before this a restart loses next to nothing, and there is too little to judge by. */
const LEAST_ELAPSED_MS = 300;

/**
 * Decides whether waiting for a traced command is likely to be quicker than starting it again live.
 *
 * Joining saves the work done so far and pays for tracing the rest. For a Tab at a random moment, the
 * chance that it loses is tracing's share of the time. The later half of the run so far stands for the
 * rest, since most programs load their files first and then work on them.
 */
export class Pace {
  readonly #counts: { elapsedMs: number; calls: number }[] = [];

  note(elapsedMs: number, calls: number): void {
    if (calls > 0) this.#counts.push({ elapsedMs, calls });
  }

  /** An estimate of how much of the run so far was tracing. */
  get overheadMs(): number {
    return this.#counts.reduce((sum, { calls }) => sum + calls, 0) * CALL_COST_MS;
  }

  worthJoining(elapsedMs: number): boolean {
    const half = elapsedMs / 2;
    const calls = this.#counts.reduce((sum, count) => sum + (count.elapsedMs > half ? count.calls : 0), 0);
    return elapsedMs >= LEAST_ELAPSED_MS && calls * CALL_COST_MS <= half * MOST_OVERHEAD;
  }
}
