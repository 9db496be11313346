// The time between a reply and the next prompt, on a virtual clock.
import { Boundary } from "../../src/base/boundary.ts";
import { nextTurn } from "../../src/base/clock.ts";
import { untilAborted } from "../../src/base/deadline.ts";
import type { ForerunEvent } from "../../src/index.ts";
import { manualClock } from "../../test/support/manual-clock.ts";
import { ASSUMED, aheadMsOf, play } from "../traces/clock.ts";
import type { TimedStep } from "../traces/steps.ts";

/** The coordinator lets the event loop turn between two pieces of work, but never this often. */
const QUIET_TURNS = 4;

/** Background work takes its recorded time. Whatever would end after the prompt is still running when that comes. */
export class Idle {
  readonly clock = manualClock();
  /** From the reply to the first step that was run ahead. */
  startMs = 0;
  /** How many steps had begun when the prompt came. */
  reached = 0;
  #repliedAt = 0;
  #promptAt = 0;
  #prompted = Promise.withResolvers<void>();
  #isOver = true;
  #isWaitingForPrompt = false;
  #isSpeculating = false;
  #activity = 0;

  /** Calls `endTurn`, and resolves `ms` later, when forerun has done all that it could in that time. */
  async pass(ms: number, endTurn: () => void): Promise<void> {
    this.#repliedAt = this.clock.now();
    this.#promptAt = this.#repliedAt + ms;
    this.#prompted = Promise.withResolvers();
    this.#isOver = this.#isWaitingForPrompt = this.#isSpeculating = false;
    this.reached = 0;
    endTurn();
    for (let quiet = 0; quiet < QUIET_TURNS && !this.#isWaitingForPrompt; ) {
      const before = this.#activity;
      await nextTurn();
      quiet = this.#activity === before && !this.#isSpeculating ? quiet + 1 : 0;
    }
    this.clock.advance(this.#promptAt - this.clock.now());
  }

  /** The prompt has been submitted. */
  end(): void {
    this.#isOver = true;
    this.#prompted.resolve();
  }

  hear({ type }: ForerunEvent): void {
    this.#activity++;
    if (type === "started" || type === "stopped") this.#isSpeculating = type === "started";
  }

  /** Runs a recorded step ahead. Rejects where the gate or a command's time limit stops it. */
  async take(steps: readonly TimedStep[], at: number, signal: AbortSignal): Promise<void> {
    const step = steps[at];
    const ms = step ? aheadMsOf(step, ASSUMED) : 0;
    const boundary = step
      ? play([step], ASSUMED.suggestionMs + ms + 1, ASSUMED).boundary
      : "the recording ends";
    if (boundary) throw new Boundary(boundary);
    if (!this.#isOver) {
      if (at === 0) this.startMs = this.clock.now() - this.#repliedAt;
      this.reached = at + 1;
    }
    await this.spend(ms, signal);
  }

  async spend(ms: number, signal: AbortSignal): Promise<void> {
    this.#activity++;
    if (this.#isOver) return;
    if (this.clock.now() + ms <= this.#promptAt) return this.clock.advance(ms);
    this.#isWaitingForPrompt = true;
    await untilAborted(this.#prompted.promise, signal);
  }
}
