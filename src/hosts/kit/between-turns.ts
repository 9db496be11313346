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

export const PLAN_MODE = "plan mode is on";

const LEFT_PLAN_MODE = "the mode changed, and only the agent can build the next request";

export type Change = keyof typeof CHANGES;

/**
 * Follows what changes a conversation apart from the host's requests. Only the host can build the request that
 * would follow, so a suggestion that is kept runs live.
 */
export class BetweenTurns<Message, Config> {
  readonly #forerun: Forerun<Message, Config>;
  #outdated: string | undefined;
  /** The last turn, if it ended in plan mode and nothing has happened since. */
  #plan: { conversation: ModelRequest<Message, Config>; options: TurnEnd } | undefined;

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
    this.#plan = undefined;
  }

  /** A change may also come during a turn's last answer. */
  changed(change: Change): void {
    const { reason, keeps } = CHANGES[change];
    this.#outdated = reason;
    if (keeps === "nothing" || change === "model") this.#plan = undefined;
    if (keeps === "nothing") {
      this.#forerun.input.dismiss();
      this.#forerun.input.offer([]);
    }
    this.#forerun.invalidate(reason, { keepCommands: keeps === "commands" });
  }

  /** As the coordinator's `turnEnded`, but nothing is guessed from a request that a change has outdated. */
  turnEnded(
    conversation: ModelRequest<Message, Config> | undefined,
    { planning, ...options }: TurnEnd & { planning?: boolean } = {},
  ): void {
    this.#plan = planning && conversation && !this.#outdated ? { conversation, options } : undefined;
    if (this.#outdated) this.#forerun.turnEnded(undefined, { withhold: this.#outdated });
    else this.#forerun.turnEnded(conversation, planning ? { ...options, withhold: PLAN_MODE } : options);
  }

  /** Makes the guess that plan mode withheld. The next request will have other tools or rules, so it runs live. */
  leftPlanMode(): void {
    const plan = this.#plan;
    if (!plan) return;
    this.#plan = undefined;
    this.#forerun.conversationChanged(plan.conversation, {
      ...plan.options,
      withhold: undefined,
      runsLive: LEFT_PLAN_MODE,
    });
  }
}
