import * as v from "valibot";
import type { Clock } from "../../base/clock.ts";
import { callSafely } from "../../base/error.ts";
import type { ModelRequest, Usage } from "../../base/host.ts";
import type { ReasonCode } from "../../base/reasons.ts";
import { because, type Reason } from "../../base/reasons.ts";
import type { ModelStep } from "../../engine/step.ts";
import type { ForerunEvent } from "../events.ts";
import { History } from "./history.ts";
import { StoredTally } from "./history-file.ts";
import { Log } from "./log.ts";
import { type Account, percent, spending, sumTallies, type Tally, wasteShare } from "./tally.ts";
import { Throttle } from "./throttle.ts";

const CHARACTERS_PER_TOKEN = 4;
const Figures = v.object({
  version: v.literal(1),
  tally: StoredTally,
  /** The part of the tally's waste that work at approval prompts made. The first release stored none. */
  atQuestions: v.optional(StoredTally),
});

/** Hears every event, keeps the conversation's figures and the history from them, and passes them on. */
export class Ledger {
  tally: Tally = sumTallies();
  throttle: Throttle;
  /** Why the last suggestion was withheld, was not run ahead, or stopped. */
  lastReason: string | undefined;
  /** The kinds of boundary that speculations have stopped at. */
  readonly met = new Set<ReasonCode>();
  log = new Log();
  readonly history = new History();
  readonly #clock: Clock;
  readonly #onEvent: ((event: ForerunEvent) => void) | undefined;
  readonly #lastUsage = new Map<string, Usage>();
  #wastedAtQuestions: Tally = sumTallies();
  #beforeLastSpeculation: Pick<Tally, "wastedTokens" | "wastedCost"> | undefined;

  constructor(clock: Clock, onEvent: ((event: ForerunEvent) => void) | undefined) {
    this.throttle = new Throttle(clock);
    this.#clock = clock;
    this.#onEvent = onEvent;
  }

  emit(event: ForerunEvent): void {
    this.#hear(event);
    this.log.hear(event);
    callSafely("onEvent", () => this.#onEvent?.(event));
  }

  count(part: Partial<Tally>): void {
    this.tally = sumTallies(this.tally, part);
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
  stepLeft<Message>(step: ModelStep<Message>, atQuestion: boolean): void {
    const usage = step.value?.answer.usage ?? step.reported;
    if (!usage && !step.value && !step.cancelled && step.chunks.length === 0) return;
    if (usage && step.fate === "retired") this.throttle.usedCall(usage);
    const charged = this.spend(step.fate === "retired" ? "used" : "wasted", step.sent, usage);
    if (atQuestion && step.fate !== "retired")
      this.#wastedAtQuestions = sumTallies(this.#wastedAtQuestions, spending("wasted", charged));
  }

  guessUnused({ input, output, cost }: Usage): void {
    this.count({ unusedSuggestionTokens: input + output, unusedSuggestionCost: cost });
  }

  /**
   * A conversation that is over the cap by itself may use what the last week's conversations left of theirs.
   * One speculation can pass the cap anyway, so the last one is not held against a guess, which costs far less.
   * Work at a question is right far more often than a guess, so it has first call on the budget: only its own
   * waste stops it, and that waste stops guesses too.
   */
  whyOverBudget(work: "guess" | "speculation" | "question", maxWasteShare: number): Reason | undefined {
    // A host that reports none of its own calls has no budget that guesses could be held to.
    const unreported = this.tally.liveTokens === 0;
    if (work === "guess" && unreported) return undefined;
    const { wastedTokens, wastedCost } = this.#wastedAtQuestions;
    const counted = {
      ...this.tally,
      ...((unreported || work === "question") && { unusedSuggestionTokens: 0, unusedSuggestionCost: 0 }),
      ...(work === "question" && { wastedTokens, wastedCost }),
      ...(work === "guess" && this.#beforeLastSpeculation),
    };
    if (wasteShare(counted) <= maxWasteShare) return undefined;
    const recent = this.history.recent(this.#clock.now());
    if (recent.liveTokens > 0 && wasteShare(recent) <= maxWasteShare) return undefined;
    const share = Math.ceil(wasteShare(this.tally) * 100);
    return because("over-budget", `waste is ${share}%, over the ${percent(maxWasteShare)} budget`);
  }

  figures(): v.InferOutput<typeof Figures> {
    const { wastedTokens, wastedCost } = this.#wastedAtQuestions;
    return { version: 1, tally: { ...this.tally }, atQuestions: { wastedTokens, wastedCost } };
  }

  reset(figures: unknown): void {
    const stored = v.is(Figures, figures) ? figures : undefined;
    this.tally = sumTallies(stored?.tally ?? {});
    this.#wastedAtQuestions = sumTallies(stored?.atQuestions ?? {});
    this.throttle = new Throttle(this.#clock);
    this.log = new Log();
    this.#lastUsage.clear();
    this.lastReason = this.#beforeLastSpeculation = undefined;
  }

  #hear(event: ForerunEvent): void {
    switch (event.type) {
      case "spent":
        this.count(spending(event.account, event.usage));
        break;
      case "started":
        this.count({ speculations: 1 });
        this.#beforeLastSpeculation = {
          wastedTokens: this.tally.wastedTokens,
          wastedCost: this.tally.wastedCost,
        };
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
