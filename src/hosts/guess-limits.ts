/** At least 1,024: with less, pi shrinks Anthropic's thinking budget, which is part of the cached prompt. */
const THINKING_TOKENS = 2048;

/** Providers count thinking against the output limit, so a model that thinks needs room for both. */
export class GuessLimits {
  /** Some models think whatever they are told, and only their answers show it. */
  readonly #thinkers = new Set<string>();

  /** The output limit for a guess of `tokens`. It never exceeds `own`, the conversation's limit. */
  limit(model: string, tokens: number, thinks: boolean, own = Number.POSITIVE_INFINITY): number {
    return Math.min(own, tokens + (thinks || this.#thinkers.has(model) ? THINKING_TOKENS : 0));
  }

  saw(model: string, answer: { text: string; reasoned: boolean; cut: boolean }): void {
    const { text, reasoned, cut } = answer;
    if (reasoned || /^\s*<think/.test(text) || (cut && text === "")) this.#thinkers.add(model);
  }
}
