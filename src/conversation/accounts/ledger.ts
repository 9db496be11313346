import type { Clock } from "../../base/clock.ts";
import type { Usage } from "../../base/host.ts";
import type { Run } from "../../engine/run.ts";
import type { ForerunEvent } from "../events.ts";
import { History } from "./history.ts";
import { type Account, spending, sumTallies, type Tally } from "./tally.ts";

const CHARACTERS_PER_TOKEN = 4;

/** Hears every event, keeps the conversation's figures and the history from them, and passes them on. */
export class Ledger {
  tally: Tally = sumTallies();
  /** Why the last suggestion was withheld, was not run ahead, or stopped. */
  lastReason: string | undefined;
  readonly history = new History();
  readonly #clock: Clock;
  readonly #onEvent: ((event: ForerunEvent) => void) | undefined;
  #lastUsage: Usage | undefined;

  constructor(clock: Clock, onEvent: ((event: ForerunEvent) => void) | undefined) {
    this.#clock = clock;
    this.#onEvent = onEvent;
  }

  emit(event: ForerunEvent): void {
    this.#hear(event);
    try {
      this.#onEvent?.(event);
    } catch (error) {
      process.emitWarning(`forerun: onEvent threw: ${error}`);
    }
  }

  count(part: Partial<Tally>): void {
    this.tally = sumTallies(this.tally, part);
    this.history.addTally(part, this.#clock.now());
  }

  /** A call that was cut short, or whose host reports nothing, is charged as the last known one, less its output. */
  spend(account: Account, model: string, usage: Usage | undefined, history: readonly unknown[]): Usage {
    const estimate = (): Usage =>
      this.#lastUsage
        ? { input: this.#lastUsage.input, output: 0, cost: this.#lastUsage.cost }
        : { input: Math.ceil(JSON.stringify(history).length / CHARACTERS_PER_TOKEN), output: 0 };
    const charged = usage ?? estimate();
    if (usage && account !== "suggestion") this.#lastUsage = usage;
    this.emit({ type: "spent", account, model, usage: charged });
    return charged;
  }

  /** Books a run's model calls, once it is known which of them were served. */
  settle<Message, Config>(run: Run<Message, Config>, model: string): void {
    for (const step of run.modelSteps) {
      const { progress } = step;
      const refused = progress.state === "failed" && !step.cancelled && step.chunks.length === 0;
      if (refused) continue;
      const usage = progress.state === "done" ? progress.value.usage : undefined;
      this.spend(step.retired ? "used" : "wasted", model, usage, run.request.history);
    }
  }

  reset(): void {
    this.tally = sumTallies();
    this.lastReason = this.#lastUsage = undefined;
  }

  #hear(event: ForerunEvent): void {
    switch (event.type) {
      case "spent":
        this.count(spending(event.account, event.usage));
        break;
      case "started":
        this.count({ speculations: 1 });
        break;
      case "withheld":
        this.lastReason = `no suggestion: ${event.reason}`;
        break;
      case "skipped":
        this.lastReason = `not run ahead: ${event.reason}`;
        break;
      case "stopped":
        if (event.state.status !== "boundary") break;
        this.lastReason = `stopped: ${event.state.reason}`;
        this.history.addBoundary(event.state.reason);
        break;
      case "replayed":
        this.count({ savedMs: Math.max(0, event.savedMs) });
        if (event.reason) this.lastReason = `went live: ${event.reason}`;
        break;
    }
  }
}
