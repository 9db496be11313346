import { nextTurn } from "../base/clock.ts";
import type { ModelRequest } from "../base/host.ts";
import type { Seed, Speculation } from "../engine/speculation.ts";
import type { Candidate } from "./guess/generate.ts";
import { Guess } from "./guess/guess.ts";
import { type Ahead, Offer } from "./offer.ts";
import { type FollowupChange, FollowupController, SUGGESTION_DELAY_MS } from "./screen/controller.ts";
import type { Speculator } from "./speculator.ts";

/** The conversation as a turn left it. */
type Ended<Message, Config> = Pick<Seed<Message, Config>, "conversation" | "shape">;

/** The time between two turns: guesses the next prompt, shows it, and has the one on show run ahead. */
export class Suggester<Message, Config> {
  readonly input: FollowupController;
  readonly #speculator: Speculator<Message, Config>;
  #offer: Offer<Message, Config> | undefined;

  constructor(speculator: Speculator<Message, Config>) {
    this.#speculator = speculator;
    this.input = new FollowupController({
      clock: speculator.clock,
      onChange: (change) => this.#inputChanged(change),
      needsConfirming: (text) => this.#offer?.speculationFor(text)?.mayDestroy === true,
      // Nobody's words are changed for no gain, nor into a prompt that is known to destroy something.
      mayStandIn: (text) => this.#offer?.speculationFor(text)?.summary.losses.length === 0,
    });
  }

  /** The speculation of the suggestion on show. */
  get speculation(): Speculation<Message, Config> | undefined {
    return this.#offer?.speculationFor(this.input.current?.text);
  }

  /** What Tab would do, while there is ghost text. */
  status(width: number): string | undefined {
    const { ghost, confirming } = this.input;
    return ghost && this.#offer?.status(ghost.text, width, confirming);
  }

  /** `ended` is undefined after a turn that failed. `pipelined` is a guess that was made ahead for this moment. */
  suggest(
    ended: Ended<Message, Config> | undefined,
    { withhold, pipelined }: { withhold?: string; pipelined?: Guess<Message, Config> },
  ): void {
    const { ledger, settings } = this.#speculator;
    let withheld = withhold ?? (ended ? undefined : "the turn failed or was interrupted");
    if (settings.approvalMode === "plan") withheld = "plan mode is on";
    if (!settings.suggestions) withheld = "suggestions are off";
    if (!withheld && !this.input.expect()) withheld = "you were typing";
    const guess = ended && !withheld ? (pipelined ?? this.#guess(ended.conversation)) : (withheld ?? "");
    if (ended && typeof guess === "object") void this.#makeOffer(ended, guess, guess === pipelined);
    else {
      pipelined?.close();
      ledger.emit({ type: "withheld", reason: String(guess) });
    }
  }

  /** Ends the offer, and hands over what was done ahead for this prompt. */
  submit(prompt: string): Ahead<Message, Config> {
    const [{ ledger }, offer] = [this.#speculator, this.#offer];
    this.input.clear();
    const ahead = offer?.take(prompt) ?? {};
    if (offer?.shown) {
      const hit = offer.isHitBy(prompt);
      offer.guess.close(hit);
      if (offer.guess.arrived?.candidates.some(({ text }) => text === prompt)) ledger.count({ accepts: 1 });
      ledger.emit({ type: "submitted", prompt, hit });
    }
    if (!offer?.tabbed) ledger.history.addPrompt(prompt);
    this.end("another prompt was submitted");
    return ahead;
  }

  /** Drops the work. The suggestion stays. */
  invalidate(reason: string): void {
    const prompt = this.input.current?.text;
    this.#offer?.discard(reason);
    if (prompt !== undefined) this.#speculator.ledger.emit({ type: "skipped", prompt, reason });
  }

  end(reason: string): void {
    this.input.dismiss();
    this.input.offer([]);
    this.#offer?.guess.close();
    this.#offer?.discard(reason);
    this.#offer = undefined;
  }

  #guess(conversation: ModelRequest<Message, Config>): Guess<Message, Config> | string {
    const { host, clock, ledger, settings } = this.#speculator;
    const model = settings.fastModel || conversation.model;
    const why =
      ledger.throttle.whyNotSuggest(model === conversation.model) ??
      ledger.whyOverBudget("guess", settings.maxWasteShare);
    return why ?? new Guess(host, conversation, { model, ledger, clock });
  }

  async #makeOffer(
    ended: Ended<Message, Config>,
    guess: Guess<Message, Config>,
    immediate: boolean,
  ): Promise<void> {
    const { ledger, clock, tidied } = this.#speculator;
    const offer = new Offer(guess, {
      clock,
      model: ended.conversation.model,
      tellOfSandbox: !ledger.met.has("no-sandbox"),
      speculate: (candidate) => this.#speculate(ended, candidate),
      guess: (after) => this.#guess(after),
      emit: (event) => ledger.emit(event),
    });
    this.#offer = offer;
    const [{ candidates, withheld }] = await Promise.all([guess.suggestions, tidied]);
    await nextTurn();
    if (this.#offer !== offer || offer.dismissed) return;
    ledger.emit(withheld ? { type: "withheld", reason: withheld } : { type: "suggested", candidates });
    this.input.offer(candidates, { immediate });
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
      ledger.throttle.whyNotSpeculate(candidate, settings, model === ended.conversation.model) ??
      ledger.whyOverBudget("speculation", settings.maxWasteShare);
    return why ?? this.#speculator.speculate({ ...ended, prompt }, model);
  }

  #inputChanged(change: FollowupChange): void {
    const [{ ledger }, offer, { current }] = [this.#speculator, this.#offer, this.input];
    if (change === "shown" && !offer?.shown) ledger.count({ offers: 1 });
    if (offer && change === "shown") offer.shown = true;
    if (offer && change === "accepted") offer.tabbed = true;
    if (change === "dismissed") offer?.dismiss();
    if (current && change !== "shown") offer?.follow(current, change === "offered" ? 0 : SUGGESTION_DELAY_MS);
    ledger.emit({ type: "redraw" });
  }
}
