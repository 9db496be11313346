import type { Clock } from "../../base/clock.ts";
import { nextTurn } from "../../base/clock.ts";
import { untilAborted, withDeadline } from "../../base/deadline.ts";
import { messageOf } from "../../base/error.ts";
import type { Host, ModelRequest, Usage } from "../../base/host.ts";
import { because, type Reason } from "../../base/reasons.ts";
import type { Ledger } from "../accounts/ledger.ts";
import { type Candidate, generateSuggestions, type Suggestions } from "./generate.ts";

/** The candidates, or why there are none. */
type Outcome = Pick<Suggestions, "candidates"> & { cause?: Reason };

const TIMEOUT_MS = 60_000;

/** One model call for the user's next prompt, from its start until it is known whether the user had use for it. */
export class Guess<Message, Config> {
  /** Never rejects. */
  readonly suggestions: Promise<Outcome>;
  arrived: Suggestions | undefined;
  /** The conversation that it guesses the next prompt of. */
  readonly follows: ModelRequest<Message, Config>;
  readonly #request: ModelRequest<Message, Config>;
  readonly #ledger: Ledger;
  readonly #abort = new AbortController();
  /** Set while the call is under way, with the usage that it has reported so far. */
  #flight: { reported?: Usage } | undefined;
  /** What the call cost, until `close` has said whether that was waste. */
  #cost: Usage | undefined;

  /** `conversation` is what the guess follows. `model` need not be the conversation's. One that is `given` needs no call. */
  constructor(
    host: Host<Message, Config>,
    conversation: ModelRequest<Message, Config>,
    { model, ledger, clock, given }: { model: string; ledger: Ledger; clock: Clock; given?: Candidate },
  ) {
    this.follows = conversation;
    this.#request = { ...conversation, model };
    this.#ledger = ledger;
    const ask = async (signal: AbortSignal): Promise<Outcome> => {
      // The host is still drawing the end of its turn.
      await nextTurn();
      if (signal.aborted) return { candidates: [], cause: because("typing") };
      const flight: { reported?: Usage } = {};
      this.#flight = flight;
      try {
        const onUsage = (usage: Usage): void => void Object.assign(flight, { reported: usage });
        const options = { model, signal, onUsage, habits: ledger.history.habits };
        this.arrived = await untilAborted(generateSuggestions(host, conversation, options), signal);
        ledger.throttle.forkCall(this.arrived.usage, model === conversation.model);
        this.#book(this.arrived.usage);
        const { candidates, withheld } = this.arrived;
        return { candidates, cause: withheld === undefined ? undefined : because("no-guess", withheld) };
      } catch (error) {
        ledger.throttle.failed(error);
        // A call that was refused outright cost nothing.
        if (signal.aborted || flight.reported) this.#book();
        this.#flight = undefined;
        return { candidates: [], cause: because("model-failed", `the call failed: ${messageOf(error)}`) };
      }
    };
    this.arrived = given && { candidates: [given] };
    this.suggestions = given
      ? Promise.resolve({ candidates: [given] })
      : withDeadline(TIMEOUT_MS, this.#abort.signal, ask, clock);
  }

  get closed(): boolean {
    return this.#abort.signal.aborted;
  }

  /** Aborts the call if it is still under way. Unless the guess was `used`, its cost is waste. */
  close(used = false): void {
    this.#abort.abort();
    this.#book();
    if (this.#cost && !used) this.#ledger.guessUnused(this.#cost);
    this.#cost = undefined;
  }

  #book(usage: Usage | undefined = this.#flight?.reported): void {
    if (this.#flight) this.#cost = this.#ledger.spend("suggestion", this.#request, usage);
    this.#flight = undefined;
  }
}
