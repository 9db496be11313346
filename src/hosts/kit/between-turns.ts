import type { ModelRequest } from "../../base/host.ts";
import type { Forerun, TurnEnd } from "../../conversation/forerun.ts";

/** What outlives each change: the suggestion with its finished commands, the suggestion alone, or nothing. */
const CHANGES = {
  command: { reason: "you ran a command", keeps: "commands" },
  compaction: { reason: "the conversation was compacted", keeps: "commands" },
  messages: { reason: "the conversation changed", keeps: "commands" },
  model: { reason: "the model changed", keeps: "suggestion" },
  thinking: { reason: "the thinking level changed", keeps: "suggestion" },
  agent: { reason: "the agent changed", keeps: "suggestion" },
  rewind: { reason: "the conversation moved to another point", keeps: "nothing" },
} as const;

export type Change = keyof typeof CHANGES;

/**
 * Follows what changes a conversation apart from the host's requests. Only the host can build the request that
 * would follow, so a suggestion that is kept runs live.
 */
export class BetweenTurns<Message, Config> {
  readonly #forerun: Forerun<Message, Config>;
  #outdated: string | undefined;

  constructor(forerun: Forerun<Message, Config>) {
    this.#forerun = forerun;
  }

  /** Why the host's latest request no longer stands for the conversation, if it does not. */
  get outdated(): string | undefined {
    return this.#outdated;
  }

  /** The host has made a request, which holds every change so far. */
  requested(): void {
    this.#outdated = undefined;
  }

  /** A change may also come during a turn's last answer. */
  changed(change: Change): void {
    const { reason, keeps } = CHANGES[change];
    this.#outdated = reason;
    if (keeps === "nothing") {
      this.#forerun.input.dismiss();
      this.#forerun.input.offer([]);
    }
    this.#forerun.invalidate(reason, { keepCommands: keeps === "commands" });
  }

  /** As the coordinator's `turnEnded`, but nothing is guessed from a request that a change has outdated. */
  turnEnded(conversation: ModelRequest<Message, Config> | undefined, options: TurnEnd = {}): void {
    if (this.#outdated) this.#forerun.turnEnded(undefined, { withhold: this.#outdated });
    else this.#forerun.turnEnded(conversation, options);
  }
}
