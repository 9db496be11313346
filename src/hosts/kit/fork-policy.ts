import { Boundary } from "../../base/boundary.ts";
import type { MessageAccess, ModelCallOptions, ModelRequest } from "../../base/host.ts";

/** At least 1,024: with less, pi shrinks Anthropic's thinking budget, which is part of the cached prompt. */
const THINKING_TOKENS = 2048;

/** What an adapter reads from the host's own request, which a fork repeats with other messages. */
export interface ForkFacts {
  /** The provider keeps the conversation, as with OpenAI's `conversation` and Anthropic's `thread`. */
  stored?: boolean;
  /** Names a tool that the provider runs itself. */
  remoteTool?: string;
  /** The prompt cache is still read when the request asks for less thinking. */
  cacheIgnoresThinking?: boolean;
}

/** How a fork differs from the host's own request. An adapter writes each field in its provider's terms. */
export interface ForkPlan {
  /** The answer must be text: the request offers no remote tool, and forces neither a call nor JSON. */
  textOnly: boolean;
  /** `default` leaves out every option for thinking, for a model that has refused to go without. */
  thinking: "same" | "least" | "default";
  /** The fork's output limit, from the host's `own` and from whether the fork asks for thinking. */
  limit(own: number | undefined, thinks: boolean): number | undefined;
  /** How many of the last messages no later request will share. The newest cache marker goes before them. */
  unshared: number;
  /** For Copilot's `X-Initiator` header. */
  initiator: "user" | "agent";
}

/** Plans one conversation's background calls, and learns from their answers what each model needs. */
export class ForkPolicy<Message> {
  readonly #messages: MessageAccess<Message>;
  /** Some models think whatever they are told, and only their answers show it. */
  readonly #thinkers = new Set<string>();
  /** No provider says which of its models can stop thinking, other than by refusing the request. */
  readonly #mustThink = new Set<string>();

  constructor(messages: MessageAccess<Message>) {
    this.#messages = messages;
  }

  /** Throws a boundary where the call would leave a trace at the provider. */
  plan({ model, history }: ModelRequest<Message>, call: ModelCallOptions, facts: ForkFacts): ForkPlan {
    const isGuess = call.purpose === "suggestion";
    const { maxOutputTokens: wanted } = call;
    if (facts.stored) throw new Boundary("the provider would add it to the conversation");
    // Such a tool would have run before forerun could refuse the call.
    if (facts.remoteTool && !isGuess) throw new Boundary(`the provider runs ${facts.remoteTool} itself`);

    const thinksLess = call.light || (wanted !== undefined && facts.cacheIgnoresThinking);
    const least = this.#mustThink.has(model) ? "default" : "least";
    return {
      textOnly: isGuess,
      thinking: thinksLess ? least : "same",
      limit: (own, thinks) => {
        // An endpoint that got no limit may refuse any, as that of a ChatGPT login does.
        if (own === undefined || wanted === undefined) return own;
        // Providers count thinking against the limit.
        return Math.min(own, wanted + (thinks || this.#thinkers.has(model) ? THINKING_TOKENS : 0));
      },
      unshared: isGuess ? 1 : 0,
      initiator: !isGuess && this.#endsWithPrompt(history) ? "user" : "agent",
    };
  }

  /**
   * The history for a fast model, which may refuse a system message after the first `instructions` messages. A
   * guess does without those. Work that the user may accept must follow them, so it gets their text as a user's.
   */
  forFastModel(history: readonly Message[], instructions: number, { purpose }: ModelCallOptions): Message[] {
    return history.flatMap((message, at) => {
      const said = this.#messages.read(message);
      if (said.role !== "system") return [message];
      // One with no text only changes an option, such as the effort.
      if (said.text === "") return [];
      if (at < instructions) return [message];
      return purpose === "suggestion" ? [] : [this.#messages.user(said.text)];
    });
  }

  answered(model: string, { text, reasoned, cut }: { text: string; reasoned: boolean; cut: boolean }): void {
    if (reasoned || /^\s*<think/.test(text) || (cut && text === "")) this.#thinkers.add(model);
  }

  failed(model: string, plan: ForkPlan, status: number | undefined): void {
    if (plan.thinking !== "least" || status !== 400) return;
    this.#mustThink.add(model);
    this.#thinkers.add(model);
  }

  #endsWithPrompt(history: readonly Message[]): boolean {
    const last = history.findLast((message) => this.#messages.read(message).role !== "system");
    return last !== undefined && this.#messages.read(last).role === "user";
  }
}
