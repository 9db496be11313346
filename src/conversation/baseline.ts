import type { Host, ModelRequest } from "../base/host.ts";
import { type CacheSafeParams, ForkBase } from "../engine/cache-safe-params.ts";
import { RequestShape } from "../engine/match.ts";
import type { Ledger } from "./accounts/ledger.ts";
import type { TurnLimits } from "./accounts/throttle.ts";
import type { Ended } from "./starts.ts";

/** The conversation as forerun last knew it, which forks start from. Tells the throttle how the host departs from it. */
export class Baseline<Message, Config> {
  readonly #host: Pick<Host<Message, Config>, "messages">;
  readonly #ledger: Ledger;
  readonly #base = new ForkBase<Message, Config>();
  /** Kept until the next turn's first request has been compared with it. */
  #foreseen: RequestShape<Message> | undefined;

  constructor(host: Pick<Host<Message, Config>, "messages">, ledger: Ledger) {
    this.#host = host;
    this.#ledger = ledger;
  }

  get params(): CacheSafeParams<Message, Config> | undefined {
    return this.#base.params;
  }

  matches(conversation: ModelRequest<Message, Config>): boolean {
    return this.#foreseen !== undefined && !this.#foreseen.difference(conversation);
  }

  turnEnded(
    conversation: ModelRequest<Message, Config> | undefined,
    limits: TurnLimits,
  ): Ended<Message, Config> | undefined {
    this.#ledger.throttle.turnEnded();
    this.#ledger.throttle.limit(limits);
    this.#foreseen = undefined;
    return conversation && this.#save(conversation);
  }

  /** The host has changed the conversation between turns, to this. */
  moved(
    conversation: ModelRequest<Message, Config>,
    { runsLive, ...limits }: TurnLimits & { runsLive?: string },
  ): Ended<Message, Config> {
    const { throttle } = this.#ledger;
    const before = this.params;
    if (before?.model !== conversation.model || conversation.history.length < before.history.length)
      throttle.startedAfresh();
    throttle.conversationChanged();
    throttle.limit(limits);
    const ended = this.#save(conversation);
    if (runsLive) this.#foreseen = undefined;
    return { ...ended, runsLive };
  }

  /** The host has changed the conversation, to something unknown. */
  outdated(): void {
    this.#foreseen = undefined;
    this.#ledger.throttle.conversationChanged();
  }

  /** A turn's first request should be the baseline plus the prompt, as one that was `served` certainly is. */
  requested(request: ModelRequest<Message, Config>, served: boolean): void {
    if (!this.#foreseen) return;
    this.#ledger.throttle.turnBegan(
      served || this.matches({ ...request, history: request.history.slice(0, -1) }),
    );
    this.#foreseen = undefined;
  }

  clear(): void {
    this.#foreseen = undefined;
    this.#base.clear();
  }

  #save(conversation: ModelRequest<Message, Config>): Ended<Message, Config> {
    const { messages } = this.#host;
    const params = this.#base.save(conversation, messages);
    this.#foreseen = RequestShape.of(params, messages);
    return { conversation: params, shape: this.#foreseen };
  }
}
