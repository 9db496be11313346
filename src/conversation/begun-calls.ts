import type { Clock } from "../base/clock.ts";
import type { ToolCall } from "../base/host.ts";
import { pause } from "../base/poll.ts";
import { sameCall } from "../engine/match.ts";

/** A host's file tool takes milliseconds. After this long, the next call's own check of the files must do. */
const MAX_RUN_MS = 2000;

export interface BegunCall {
  call: ToolCall;
  /** Resolves to the result if forerun served the call. */
  served: Promise<unknown>;
}

/** The calls that the host has begun since its last answer. */
export class BegunCalls {
  readonly #clock: Clock;
  #calls: (BegunCall & { ended: AbortController })[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get all(): readonly BegunCall[] {
    return [...this.#calls];
  }

  add(begun: BegunCall): void {
    this.#calls.push({ ...begun, ended: new AbortController() });
  }

  /** Resolves when the host has run the call, or to false once it should have. */
  async ended(call: ToolCall): Promise<boolean> {
    const signal = this.#find(call)?.ended.signal;
    return !signal || !(await pause(MAX_RUN_MS, this.#clock, signal));
  }

  end(call: ToolCall): void {
    this.#find(call)?.ended.abort();
  }

  /** The host has gone on, so all its calls have ended. */
  clear(): void {
    for (const { ended } of this.#calls.splice(0)) ended.abort();
  }

  #find(call: ToolCall): { ended: AbortController } | undefined {
    return this.#calls.find((begun) => !begun.ended.signal.aborted && sameCall(begun.call, call));
  }
}
