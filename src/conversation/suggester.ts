import { nextTurn } from "../base/clock.ts";
import type { ModelRequest } from "../base/host.ts";
import { clipped, printable } from "../base/printable.ts";
import type { Seed } from "../engine/seed.ts";
import type { Speculation } from "../engine/speculation.ts";
import { percent } from "./accounts/tally.ts";
import type { Candidate } from "./guess/generate.ts";
import { Guess } from "./guess/guess.ts";
import { meansTheSame } from "./guess/wording.ts";
import { type Ahead, Offer } from "./offer.ts";
import { type FollowupChange, FollowupController, SUGGESTION_DELAY_MS } from "./screen/controller.ts";
import type { Speculator } from "./speculator.ts";
import { whyKeptBack } from "./unsent.ts";

/** The conversation as a turn left it. */
export type Ended<Message, Config> = Pick<Seed<Message, Config>, "conversation" | "shape">;

const GUESSING = "guessing…";
const NO_TURN = "there is no finished turn to guess from";

/** The time between two turns: guesses the next prompt, shows it, and has the one on show run ahead. */
export class Suggester<Message, Config> {
  readonly input: FollowupController;
  readonly #speculator: Speculator<Message, Config>;
  #offer: Offer<Message, Config> | undefined;
  /** What a guess would follow, or why none can be made. */
  #ended: Ended<Message, Config> | string = NO_TURN;
  /** The last answer, which is what the guesses reply to. */
  #answer: string | undefined;
  /** A guess that typing cut short or kept from being made is `owed` once the box is empty, once a turn. */
  #second: "unneeded" | "owed" | "made" = "unneeded";
  #cancelSecond = (): void => {};
  /** How a guess that the user asked for is getting on. */
  #asked: string | undefined;

  constructor(speculator: Speculator<Message, Config>) {
    this.#speculator = speculator;
    this.input = new FollowupController({
      clock: speculator.clock,
      onChange: (change) => this.#inputChanged(change),
      needsConfirming: (text) => this.#offer?.speculationFor(text)?.mayDestroy === true,
      // Nobody's words are changed for no gain, nor into a prompt that is known to destroy something.
      mayStandIn: (text) =>
        speculator.settings.looseMatch && this.#offer?.speculationFor(text)?.summary.losses.length === 0,
    });
  }

  /** The speculation of the suggestion on show. */
  get speculation(): Speculation<Message, Config> | undefined {
    return this.#offer?.speculationFor(this.input.current?.text);
  }

  /** What Tab would do while there is ghost text, or else what became of a guess that was asked for. */
  status(width: number): string | undefined {
    const { ghost, confirming } = this.input;
    if (ghost) return this.#offer?.status(ghost.text, width, confirming);
    return this.#asked && clipped(printable(this.#asked), width);
  }

  /** Why no guess is being made for now, if the cause lasts beyond one turn. */
  pauseLine(width: number): string | undefined {
    const { ledger, settings } = this.#speculator;
    const pause = ledger.throttle.pauseReason ?? ledger.whyOverBudget("guess", settings.maxWasteShare);
    return pause && settings.suggestions ? clipped(`forerun paused · ${pause}`, width) : undefined;
  }

  /** `ended` is undefined after a turn that failed. `pipelined` is a guess that was made ahead for this moment. */
  suggest(
    ended: Ended<Message, Config> | undefined,
    { withhold, pipelined }: { withhold?: string; pipelined?: Guess<Message, Config> },
  ): void {
    this.#ended = ended ?? withhold ?? "the turn failed or was interrupted";
    this.#answer = ended && this.#lastAnswer(ended);
    this.#second = "unneeded";
    this.#begin({ withhold, pipelined });
  }

  /** The conversation has changed between turns. The guesses hold unless it now ends in another answer. */
  move(ended: Ended<Message, Config>, withhold: string | undefined): void {
    const [{ host, settings }, before] = [this.#speculator, this.#offer];
    const keptBack = whyKeptBack(ended.conversation.history, host, settings);
    const stands =
      !withhold &&
      before?.guess.arrived?.candidates.length &&
      (this.#lastAnswer(ended) ?? this.#answer) === this.#answer;
    if (!stands) {
      this.end("the conversation changed");
      this.suggest(keptBack ? undefined : ended, { withhold: keptBack ?? withhold });
    } else if (keptBack) this.invalidate(keptBack);
    else {
      before.discard("the conversation changed");
      this.#ended = ended;
      const [offer, { current }] = [this.#open(ended, before.guess), this.input];
      [offer.offered, offer.shown] = [before.offered, before.shown];
      if (current) offer.follow(current, 0);
    }
  }

  ask(): void {
    const awaited = this.#asked === GUESSING || this.input.waiting;
    // A suggestion that is on show with no work is worth replacing.
    if (awaited || (this.input.ghost ? this.speculation : this.input.recall())) return;
    if (this.input.ghost && typeof this.#ended === "string") return;
    this.end("another guess was asked for");
    this.#speculator.ledger.throttle.forgive();
    this.#asked = GUESSING;
    this.#begin({});
  }

  /** Ends the offer, and hands over what was done ahead for this prompt. */
  submit(prompt: string): Ahead<Message, Config> {
    const [{ ledger, settings }, offer] = [this.#speculator, this.#offer];
    ledger.log.prompted(prompt);
    this.input.clear();
    const ahead = offer?.take(prompt) ?? {};
    if (offer?.shown) {
      const hit = offer.isHitBy(prompt);
      offer.guess.close(hit);
      const candidates = offer.guess.arrived?.candidates ?? [];
      if (candidates.some(({ text }) => text === prompt)) ledger.count({ accepts: 1 });
      // Only the first is run unbidden. It counts whether or not it ran, or a low threshold could never be learnt.
      for (const { text, confidence } of candidates.slice(0, 1))
        ledger.history.addRating(
          confidence,
          settings.looseMatch ? meansTheSame(prompt, text) : prompt === text,
        );
      ledger.emit({ type: "submitted", prompt, hit });
    }
    if (!offer?.tabbed) ledger.history.addPrompt(prompt);
    this.forget("another prompt was submitted");
    return ahead;
  }

  /** Drops the work. The suggestion stays. */
  invalidate(reason: string): void {
    // The command that changes the conversation has usually just covered the suggestion.
    const prompt = (this.input.current ?? this.#offer?.guess.arrived?.candidates[0])?.text;
    this.#ended = reason;
    this.#offer?.discard(reason);
    if (prompt !== undefined) this.#speculator.ledger.emit({ type: "skipped", prompt, reason });
  }

  end(reason: string): void {
    this.input.dismiss();
    this.input.offer([]);
    this.#offer?.guess.close();
    this.#offer?.discard(reason);
    this.#offer = this.#asked = undefined;
    this.#cancelSecond();
    if (this.#second === "owed") this.#second = "unneeded";
  }

  /** As `end`, where there is nothing left to guess from either. */
  forget(reason: string): void {
    this.end(reason);
    this.#ended = NO_TURN;
  }

  #begin({ withhold, pipelined }: { withhold?: string; pipelined?: Guess<Message, Config> }): void {
    const [{ settings }, ended] = [this.#speculator, this.#ended];
    let withheld = withhold ?? (typeof ended === "string" ? ended : undefined);
    if (settings.approvalMode === "plan") withheld = "plan mode is on";
    if (!settings.suggestions) withheld = "suggestions are off";
    if (!withheld && !this.input.expect()) {
      withheld = "you were typing";
      this.#owe();
    }
    const guess =
      withheld ??
      (typeof ended === "string" ? ended : (pipelined ?? this.#guess(ended.conversation, !!this.#asked)));
    if (typeof guess === "string") {
      pipelined?.close();
      this.#withhold(guess);
    } else if (typeof ended === "object")
      void this.#makeOffer(ended, guess, guess === pipelined || !!this.#asked);
  }

  #withhold(reason: string): void {
    this.input.offer([]);
    this.#asked &&= `no guess · ${reason}`;
    this.#speculator.ledger.emit({ type: "withheld", reason });
    this.#speculator.ledger.emit({ type: "redraw" });
  }

  #owe(): void {
    if (this.#second === "unneeded") this.#second = "owed";
  }

  #guessAgain(): void {
    this.end("another guess was made");
    this.#second = "made";
    this.#begin({});
  }

  #lastAnswer({ conversation }: Ended<Message, Config>): string | undefined {
    const { messages } = this.#speculator.host;
    const last = conversation.history.findLast((message) => messages.read(message).role === "assistant");
    const said = last === undefined ? undefined : messages.read(last);
    return said?.role === "assistant" ? said.text : undefined;
  }

  #guess(conversation: ModelRequest<Message, Config>, asked = false): Guess<Message, Config> | string {
    const { host, clock, ledger, settings } = this.#speculator;
    const model = settings.fastModel || conversation.model;
    const why = asked
      ? undefined
      : (ledger.throttle.whyNotSuggest(model === conversation.model) ??
        ledger.whyOverBudget("guess", settings.maxWasteShare));
    return why ?? new Guess(host, conversation, { model, ledger, clock });
  }

  async #makeOffer(
    ended: Ended<Message, Config>,
    guess: Guess<Message, Config>,
    immediate: boolean,
  ): Promise<void> {
    const { ledger, tidied } = this.#speculator;
    const offer = this.#open(ended, guess);
    const [{ candidates, withheld }] = await Promise.all([guess.suggestions, tidied]);
    await nextTurn();
    if (this.#offer?.guess !== guess || offer.dismissed) return;
    if (withheld) return this.#withhold(withheld);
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
      speculate: (candidate) => this.#speculate(ended, candidate),
      guess: (after) => this.#guess(after),
      spareCount: () => this.#speculator.spareCount,
      emit: (event) => ledger.emit(event),
    });
    this.#offer = offer;
    return offer;
  }

  #speculate(
    ended: Ended<Message, Config>,
    candidate: Candidate,
  ): Speculation<Message, Config> | string | undefined {
    const { ledger, settings } = this.#speculator;
    const prompt = candidate.text;
    // A slash command is the host's business, and never reaches the model as typed.
    if (!settings.speculation || prompt.startsWith("/")) return undefined;
    const model = (settings.speculateOn === "fast" && settings.fastModel) || ended.conversation.model;
    const why =
      this.#whyUnlikely(candidate) ??
      ledger.throttle.whyNotSpeculate(model === ended.conversation.model) ??
      ledger.whyOverBudget("speculation", settings.maxWasteShare);
    return why ?? this.#speculator.speculate({ ...ended, prompt }, model);
  }

  #whyUnlikely({ confidence }: Candidate): string | undefined {
    const { ledger, settings } = this.#speculator;
    const learnt = ledger.history.chanceOf(confidence);
    if ((learnt ?? confidence) >= settings.minConfidence) return undefined;
    return learnt === undefined
      ? `the guess is unsure (${percent(confidence)})`
      : `you take about ${Math.floor(learnt * 100)}% of such guesses`;
  }

  #inputChanged(change: FollowupChange): void {
    const [{ ledger, clock }, offer, { current }] = [this.#speculator, this.#offer, this.input];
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
