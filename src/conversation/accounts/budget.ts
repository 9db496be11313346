import type { Usage } from "../../base/host.ts";
import { because, type Reason } from "../../base/reasons.ts";
import { blended } from "./calibration.ts";
import { balance, percent, spending, sumTallies, type Tally, unitOf } from "./tally.ts";

/** A shorter conversation counts as this many calls, so that it can afford a few guesses. */
const MIN_CALLS = 32;
/** This share of the budget is open to all work. The rest goes to ever likelier work. */
const OPEN_SHARE = 0.5;
/** The share of recorded approval prompts that got a yes. */
const YES_SHARE = 0.93;

/**
 * Holds waste to a share of the conversation's own cost, by one rule: the more of the budget is spent, the likelier
 * work must be to be used. It counts from when the conversation was opened, so a resumed one starts as a new one does.
 */
export class Budget {
  readonly #cap: () => number;
  readonly #lastWeek: () => Tally;
  readonly #approvals = { shown: 0, hits: 0 };
  #tally = sumTallies();
  #beforeLastWork = this.#tally;
  #ownCalls = 0;

  /** `lastWeek` has the figures of all conversations, this one included. */
  constructor(cap: () => number, lastWeek: () => Tally) {
    this.#cap = cap;
    this.#lastWeek = lastWeek;
  }

  /** The chance that the user says yes to an approval prompt. */
  get chanceOfYes(): number {
    return blended(this.#approvals, YES_SHARE);
  }

  /** For a screen of 60 columns. */
  get summary(): string[] {
    const spent = this.#spent();
    const lines = [
      `${percent(Math.min(1, spent))} spent, of ${percent(this.#cap())} of at least ${MIN_CALLS} calls`,
    ];
    if (spent > OPEN_SHARE) lines.push(`only work that is ${percent(this.#needed(spent))} likely runs ahead`);
    return lines;
  }

  count(part: Partial<Tally>): void {
    this.#tally = sumTallies(this.#tally, part);
    if (part.liveTokens || part.usedTokens) this.#ownCalls++;
  }

  answered(approved: boolean): void {
    this.#approvals.shown++;
    this.#approvals.hits += Number(approved);
  }

  workBegan(): void {
    this.#beforeLastWork = this.#tally;
  }

  /**
   * Nobody can tell a good guess from a poor one before it is made, so guesses go on while anything is left. The last
   * piece of work is not held against them, or one wrong guess could silence the next.
   */
  whyNoGuess(): Reason | undefined {
    const wastedTokens = this.#beforeLastWork.wastedTokens - this.#tally.wastedTokens;
    const wastedCost = this.#beforeLastWork.wastedCost - this.#tally.wastedCost;
    return this.#spent({ wastedTokens, wastedCost }) < 1 ? undefined : this.#usedUp();
  }

  /** Why work with this chance of being used gets no model call now. `unserved` are the calls that it has had. */
  whyNoWork(chance: number, unserved: readonly Usage[] = []): Reason | undefined {
    const { wastedTokens, wastedCost } = sumTallies(...unserved.map((usage) => spending("wasted", usage)));
    // They count as waste already, times the odds against them, so a long shot stops early and leaves room for the next.
    const risk = (1 - chance) / Math.max(chance, Number.EPSILON);
    const spent = this.#spent({ wastedTokens: wastedTokens * risk, wastedCost: wastedCost * risk });
    if (chance >= this.#needed(spent)) return undefined;
    return this.#spent() < 1
      ? because("over-budget", "the budget is kept for likelier work")
      : this.#usedUp();
  }

  /**
   * It rises to the chance at which work earns as much budget when it is used as it loses when it is not: 80% for a
   * cap of 25%. Such work cannot be expected to raise the share of waste, so it also runs with nothing left.
   */
  #needed(spent: number): number {
    const tightness = (Math.min(1, spent) - OPEN_SHARE) / (1 - OPEN_SHARE);
    return tightness / (1 + this.#cap());
  }

  /** The share of the budget that is gone. A conversation may also use what the last week's left of theirs. */
  #spent(correction: Partial<Tally> = {}): number {
    // A host that reports none of its own calls has no budget.
    if (this.#tally.liveTokens === 0) return 0;
    const tally = sumTallies(this.#tally, correction);
    const unit = unitOf(tally);
    const here = balance(tally, unit);
    const week = balance(sumTallies(this.#lastWeek(), correction), unit);
    const allowed = Math.max(
      this.#cap() * here.own * Math.max(1, MIN_CALLS / this.#ownCalls),
      this.#cap() * week.own - Math.max(0, week.waste - here.waste),
    );
    return here.waste === 0 ? 0 : here.waste / allowed;
  }

  #usedUp(): Reason {
    return because("over-budget", `waste has reached the ${percent(this.#cap())} budget`);
  }
}
