import { nextTurn } from "../base/clock.ts";
import { clipped, printable } from "../base/printable.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Speculation } from "../engine/speculation.ts";
import type { Candidate } from "./guess/generate.ts";
import { Guess } from "./guess/guess.ts";
import { type Ahead, Offer } from "./offer.ts";
import { QueuedStep } from "./queued-step.ts";
import { type FollowupChange, FollowupController, SUGGESTION_DELAY_MS } from "./screen/controller.ts";
import type { Speculator } from "./speculator.ts";
import { type Ended, startGuess, startWork, whyNoModel, whyOff } from "./starts.ts";
import { whyKeptBack } from "./unsent.ts";

const GUESSING = "guessing…";
const CHANGED = because("host-changed");

/** The time between two turns: guesses the next prompt, shows it, and has the one on show run ahead. */
export class Suggester<Message, Config> {
  readonly input: FollowupController;
  readonly queued: QueuedStep;
  readonly #speculator: Speculator<Message, Config>;
  #offer: Offer<Message, Config> | undefined;
  /** What a guess would follow, or why none can be made. */
  #ended: Ended<Message, Config> | Reason = because("no-turn");
  /** The last answer, which is what the guesses reply to. */
  #answer: string | undefined;
  /** A guess that typing cut short or kept from being made is `owed` once the box is empty, once a turn. */
  #second: "unneeded" | "owed" | "made" = "unneeded";
  #cancelSecond = (): void => {};
  /** How a guess that the user asked for is getting on. */
  #asked: string | undefined;

  constructor(speculator: Speculator<Message, Config>) {
    this.#speculator = speculator;
    this.queued = new QueuedStep((event) => speculator.ledger.emit(event));
    this.input = new FollowupController({
      clock: speculator.clock,
      onChange: (change) => this.#inputChanged(change),
      needsConfirming: (text) => this.#needsConfirming(text),
      hasWork: (text) => this.#offer?.hasWork(text) === true,
      onAdd: (addition) => this.queued.set(addition),
      // Nobody's words are changed for no gain, nor into a prompt whose effect is not known to be harmless.
      mayStandIn: (text) =>
        speculator.settings.looseMatch &&
        this.#offer?.speculationFor(text)?.state.status === "completed" &&
        !this.#offer.mayDestroy(text),
      mayYetStandIn: (text) =>
        speculator.settings.looseMatch && this.#offer?.speculationFor(text)?.summary.losses.length === 0,
    });
  }

  /** The speculation of the suggestion on show. */
  get speculation(): Speculation<Message, Config> | undefined {
    return this.#offer?.speculationFor(this.input.current?.text);
  }

  /** What Tab would do while there is ghost text, or else what became of a guess that was asked for. */
  status(width: number, key: string): string | undefined {
    const { ghost, confirming, current } = this.input;
    if (current && (ghost || confirming))
      return this.#offer?.status(current.text, width, { confirming, key });
    return this.#asked && clipped(printable(this.#asked), width);
  }

  /** Why no guess is being made for now, if the cause lasts beyond one turn. */
  pauseLine(width: number): string | undefined {
    const { ledger, settings } = this.#speculator;
    const pause = ledger.throttle.pauseReason ?? ledger.budget.whyNoGuess();
    return pause && settings.suggestions ? clipped(`forerun paused · ${pause.reason}`, width) : undefined;
  }

  /** `ended` is undefined after a turn that failed. `pipelined` is a guess that was made ahead for this moment. */
  turnEnded(
    ended: Ended<Message, Config> | undefined,
    { withhold, pipelined }: { withhold?: Reason; pipelined?: Guess<Message, Config> },
  ): void {
    const sends = this.queued.isWaiting && ended !== undefined && !withhold;
    this.#suggest(ended, sends ? because("went-on", "what you added comes next") : withhold, pipelined);
    this.queued.release(sends);
  }

  /** The conversation has changed between turns. The guesses hold unless it now ends in another answer. */
  move(ended: Ended<Message, Config>, withhold: Reason | undefined): void {
    const { host, settings } = this.#speculator;
    const before = this.#offer;
    const keptBack = whyKeptBack(ended.conversation.history, host, settings);
    const stands =
      !withhold &&
      before?.guess.arrived?.candidates.length &&
      (this.#lastAnswer(ended) ?? this.#answer) === this.#answer;
    if (!stands) {
      this.end(CHANGED);
      this.#suggest(keptBack ? undefined : ended, keptBack ?? withhold);
    } else if (keptBack) this.invalidate(keptBack);
    else {
      before.discard(CHANGED);
      this.#ended = ended;
      const offer = this.#open(ended, before.guess);
      const { current } = this.input;
      offer.offered = before.offered;
      offer.shown = before.shown;
      if (current) offer.follow(current, 0);
    }
  }

  /** Puts a guess of the host's own in place of forerun's. */
  adopt(given: Candidate): void {
    const { host, clock, ledger, settings } = this.#speculator;
    const ended = this.#ended;
    if ("code" in ended || whyOff(settings)) return;
    this.end(because("went-on", "the host made a guess"));
    const { conversation } = ended;
    const guess = new Guess(host, conversation, { model: conversation.model, ledger, clock, given });
    void this.#makeOffer(ended, guess, true);
  }

  ask(): void {
    const awaited = this.#asked === GUESSING || this.input.waiting;
    // A suggestion that is on show with no work is worth replacing.
    if (awaited || (this.input.ghost ? this.speculation : this.input.recall())) return;
    if (this.input.ghost && "code" in this.#ended) return;
    this.end(because("went-on", "another guess was asked for"));
    this.#speculator.ledger.throttle.forgive();
    this.#asked = GUESSING;
    this.#begin();
  }

  /** Ends the offer, and hands over what was done ahead for this prompt. */
  submit(prompt: string): Ahead<Message, Config> {
    const { ledger } = this.#speculator;
    const offer = this.#offer;
    ledger.log.prompted(prompt);
    this.queued.submitted(prompt);
    this.input.clear();
    const ahead = offer?.take(prompt) ?? {};
    if (offer?.shown) offer.book(prompt, this.#speculator);
    if (!offer?.tabbed) ledger.history.addPrompt(prompt);
    this.forget(because("went-on", "another prompt was submitted"));
    return { ...ahead, tabbed: offer?.tabbed };
  }

  /** Drops the work. The suggestion stays. */
  invalidate(reason: Reason): void {
    // The command that changes the conversation has usually just covered the suggestion.
    const prompt = (this.input.current ?? this.#offer?.guess.arrived?.candidates[0])?.text;
    this.#ended = reason;
    this.#offer?.discard(reason);
    if (prompt !== undefined) this.#speculator.ledger.emit({ type: "skipped", prompt, ...reason });
  }

  end(reason: Reason): void {
    this.input.dismiss();
    this.input.offer([]);
    this.#offer?.guess.close();
    this.#offer?.discard(reason);
    this.#offer = this.#asked = undefined;
    this.#cancelSecond();
    if (this.#second === "owed") this.#second = "unneeded";
  }

  /** As `end`, where there is nothing left to guess from either. */
  forget(reason: Reason): void {
    this.end(reason);
    this.#ended = because("no-turn");
  }

  #suggest(
    ended: Ended<Message, Config> | undefined,
    withhold?: Reason,
    pipelined?: Guess<Message, Config>,
  ): void {
    this.#ended = ended ?? withhold ?? because("no-turn", "the turn failed or was interrupted");
    this.#answer = ended && this.#lastAnswer(ended);
    this.#second = "unneeded";
    this.#begin(withhold, pipelined);
  }

  #begin(withhold?: Reason, pipelined?: Guess<Message, Config>): void {
    const ended = this.#ended;
    const asked = this.#asked !== undefined;
    const withheld =
      whyOff(this.#speculator.settings) ?? withhold ?? ("code" in ended ? ended : this.#whyBusy());
    const guess =
      withheld ??
      ("code" in ended ? ended : (pipelined ?? startGuess(this.#speculator, ended.conversation, { asked })));
    if ("code" in guess) {
      pipelined?.close();
      this.#withhold(guess);
    } else if (!("code" in ended)) void this.#makeOffer(ended, guess, guess === pipelined || asked);
  }

  #whyBusy(): Reason | undefined {
    if (this.input.expect()) return undefined;
    this.#owe();
    return because("typing");
  }

  /** Tab is held up by a warning until it is pressed again, and by work that is not judged only until it is. */
  #needsConfirming(text: string): boolean {
    const offer = this.#offer;
    if (!offer?.mayDestroy(text)) return false;
    const wasWarned = Boolean(offer.speculationFor(text)?.summary.losses.length);
    void offer.judge(text).then((isHarmless) => {
      if (!isHarmless || wasWarned || !this.input.confirming || this.input.current?.text !== text) return;
      this.input.rearm();
      this.#speculator.ledger.emit({ type: "cleared" });
    });
    return true;
  }

  #withhold(reason: Reason): void {
    this.input.offer([]);
    this.#asked &&= `no guess · ${reason.reason}`;
    this.#speculator.ledger.emit({ type: "withheld", ...reason });
    this.#speculator.ledger.emit({ type: "redraw" });
  }

  #owe(): void {
    if (this.#second === "unneeded") this.#second = "owed";
  }

  #guessAgain(): void {
    this.end(because("went-on", "another guess was made"));
    this.#second = "made";
    this.#begin();
  }

  #lastAnswer({ conversation }: Ended<Message, Config>): string | undefined {
    const { messages } = this.#speculator.host;
    const last = conversation.history.findLast((message) => messages.read(message).role === "assistant");
    const said = last === undefined ? undefined : messages.read(last);
    return said?.role === "assistant" ? said.text : undefined;
  }

  async #makeOffer(
    ended: Ended<Message, Config>,
    guess: Guess<Message, Config>,
    immediate: boolean,
  ): Promise<void> {
    const { ledger, tidied } = this.#speculator;
    const offer = this.#open(ended, guess);
    const [{ candidates, cause }] = await Promise.all([guess.suggestions, tidied]);
    await nextTurn();
    if (this.#offer?.guess !== guess || offer.dismissed) return;
    if (cause) return this.#withhold(cause);
    this.#asked = undefined;
    ledger.emit({ type: "suggested", candidates });
    this.input.offer(candidates, { immediate });
  }

  #open(ended: Ended<Message, Config>, guess: Guess<Message, Config>): Offer<Message, Config> {
    const { ledger, clock } = this.#speculator;
    const offer = new Offer(guess, {
      clock,
      model: ended.conversation.model,
      tellOfSandbox: !ledger.met.has("no-sandbox"),
      speculate: (candidate) => startWork(this.#speculator, ended, candidate),
      guess: (after) => startGuess(this.#speculator, after),
      whyNoModel: (model) => whyNoModel(this.#speculator, ended, model),
      spareCount: () => this.#speculator.spareCount,
      emit: (event) => ledger.emit(event),
    });
    this.#offer = offer;
    return offer;
  }

  #inputChanged(change: FollowupChange): void {
    const { ledger, clock } = this.#speculator;
    const offer = this.#offer;
    const { current } = this.input;
    if (change === "shown" && !offer?.shown) ledger.count({ offers: 1 });
    if (offer && change === "offered") offer.offered = true;
    if (offer && change === "shown") offer.shown = true;
    if (offer && change === "accepted") offer.tabbed = true;
    if (change === "dismissed" && offer && !offer.offered) this.#owe();
    if (change === "dismissed") offer?.dismiss();
    if (change === "dismissed") this.#asked = undefined;
    this.#cancelSecond();
    if (change === "moved" && this.#second === "owed")
      this.#cancelSecond = clock.after(
        SUGGESTION_DELAY_MS,
        () => void (this.input.typed || this.#guessAgain()),
      );
    if (current && change !== "shown") offer?.follow(current, change === "offered" ? 0 : SUGGESTION_DELAY_MS);
    ledger.emit({ type: "redraw" });
  }
}
