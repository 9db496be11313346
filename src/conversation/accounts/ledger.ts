import * as v from "valibot";
import type { Clock } from "../../base/clock.ts";
import { callSafely } from "../../base/error.ts";
import type { ModelRequest, Usage } from "../../base/host.ts";
import type { ReasonCode } from "../../base/reasons.ts";
import type { ModelStep } from "../../engine/step.ts";
import type { ForerunEvent } from "../events.ts";
import type { Settings } from "../settings.ts";
import { Budget } from "./budget.ts";
import { History } from "./history.ts";
import { StoredTally } from "./history-file.ts";
import type { Log } from "./log.ts";
import { LogFile } from "./log-file.ts";
import { type Account, spending, sumTallies, type Tally } from "./tally.ts";
import { Throttle } from "./throttle.ts";

const CHARACTERS_PER_TOKEN = 4;
const Figures = v.object({
  version: v.literal(1),
  tally: StoredTally,
  /** The id of the log's file. */
  log: v.optional(v.string()),
});

/** Hears every event, keeps the conversation's figures and the history from them, and passes them on. */
export class Ledger {
  tally: Tally = sumTallies();
  budget: Budget;
  throttle: Throttle;
  /** Why the last suggestion was withheld, was not run ahead, or stopped. */
  lastReason: string | undefined;
  /** The kinds of boundary that speculations have stopped at. */
  readonly met = new Set<ReasonCode>();
  readonly history = new History();
  readonly #clock: Clock;
  readonly #onEvent: ((event: ForerunEvent) => void) | undefined;
  readonly #lastUsage = new Map<string, Usage>();
  readonly #settings: () => Settings;
  #logFile = new LogFile();
  /** Only a host that stores the figures can find the log again. */
  #isResumable = false;

  constructor(clock: Clock, onEvent: ((event: ForerunEvent) => void) | undefined, settings: () => Settings) {
    this.#settings = settings;
    this.budget = this.#newBudget();
    this.throttle = new Throttle(clock);
    this.#clock = clock;
    this.#onEvent = onEvent;
  }

  get log(): Log {
    return this.#logFile.log;
  }

  emit(event: ForerunEvent): void {
    this.#hear(event);
    this.log.hear(event);
    callSafely("onEvent", () => this.#onEvent?.(event));
  }

  count(part: Partial<Tally>): void {
    this.tally = sumTallies(this.tally, part);
    this.budget.count(part);
    this.history.addTally(part, this.#clock.now());
  }

  /** Books one model call. Without `usage` it is estimated from the last call of its kind on that model. */
  spend(account: Account, { model, history }: ModelRequest<unknown>, usage: Usage | undefined): Usage {
    const kind = account === "suggestion" ? "guess" : "turn";
    const last = this.#lastUsage.get(`${kind} ${model}`) ?? this.#lastUsage.get(`turn ${model}`);
    const charged = usage ?? {
      input: last?.input ?? Math.ceil(JSON.stringify(history).length / CHARACTERS_PER_TOKEN),
      output: 0,
      cost: last?.cost,
      estimated: true,
    };
    if (usage) this.#lastUsage.set(`${kind} ${model}`, usage);
    this.emit({ type: "spent", account, model, usage: charged });
    return charged;
  }

  /** Books a speculative model call as it leaves its trace. One that was refused outright cost nothing. */
  stepLeft<Message>(step: ModelStep<Message>): void {
    const usage = step.value?.answer.usage ?? step.reported;
    if (!usage && !step.value && !step.cancelled && step.chunks.length === 0) return;
    if (usage && step.fate === "retired") this.throttle.usedCall(usage);
    this.spend(step.fate === "retired" ? "used" : "wasted", step.sent, usage);
  }

  guessUnused({ input, output, cost }: Usage): void {
    this.count({ unusedSuggestionTokens: input + output, unusedSuggestionCost: cost });
  }

  figures(): v.InferOutput<typeof Figures> {
    this.#isResumable = true;
    // The figures must not name a file that will never be written.
    void this.saveLog();
    const log = this.#logFile.id;
    return { version: 1, tally: { ...this.tally }, ...(log && { log }) };
  }

  /** Never rejects. */
  async saveLog(): Promise<void> {
    if (this.#isResumable && this.#settings().history) await this.#logFile.save();
  }

  reset(figures: unknown): void {
    const stored = v.is(Figures, figures) ? figures : undefined;
    this.tally = sumTallies(stored?.tally ?? {});
    this.budget = this.#newBudget();
    this.throttle = new Throttle(this.#clock);
    this.#logFile = new LogFile(stored?.log);
    this.#isResumable ||= stored !== undefined;
    this.#lastUsage.clear();
    this.lastReason = undefined;
  }

  #newBudget(): Budget {
    return new Budget(
      () => this.#settings().maxWasteShare,
      () => this.history.recent(this.#clock.now()),
    );
  }

  #hear(event: ForerunEvent): void {
    switch (event.type) {
      case "spent":
        this.count(spending(event.account, event.usage));
        break;
      case "started":
        this.count({ speculations: 1 });
        this.budget.workBegan();
        break;
      case "withheld":
        this.lastReason = `no suggestion: ${event.reason}`;
        break;
      case "skipped":
        this.lastReason = `not run ahead: ${event.reason}`;
        break;
      case "submitted":
        this.throttle.answered(event.hit);
        break;
      case "answered":
        this.budget.answered(event.approved);
        break;
      case "stopped":
        if (event.state.status !== "boundary") break;
        this.lastReason = `stopped: ${event.state.reason}`;
        this.met.add(event.state.code);
        this.history.addBoundary(event.state.code);
        break;
      case "reused":
        this.count({ savedMs: Math.max(0, event.savedMs) });
        break;
      case "replayed":
        this.count({ savedMs: Math.max(0, event.savedMs) });
        if (event.reason) this.lastReason = `went live: ${event.reason}`;
        break;
    }
  }
}
