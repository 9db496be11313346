import { setImmediate } from "node:timers/promises";
import type { Moment } from "./cases.ts";

/** Does things at chosen moments of a speculation, which are counted by the points that the host's code passes. */
export class Timeline {
  readonly #planned: { at: Moment; act(): void }[] = [];
  readonly #timers: NodeJS.Timeout[] = [];
  #point = -1;
  #over = false;
  readonly #pace: number;

  /** Delays are multiplied by `pace`. */
  constructor(pace: number) {
    this.#pace = pace;
  }

  at(at: Moment, act: () => void) {
    this.#planned.push({ at, act });
  }

  /** Whether this moment's point has been passed. */
  reached(at: Moment | undefined) {
    return at !== undefined && at.point <= this.#point;
  }

  /** Also lets what it set off run before the step goes on. */
  async pass() {
    if (this.#over) return;
    this.#point++;
    const due = this.#planned.filter(({ at }) => at.point === this.#point);
    for (const { at, act } of due) {
      if (at.delayMs === undefined) act();
      else this.#timers.push(setTimeout(act, at.delayMs * this.#pace));
    }
    if (due.length > 0) await setImmediate();
  }

  stop() {
    this.#over = true;
    for (const timer of this.#timers) clearTimeout(timer);
  }
}
