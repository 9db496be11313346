const EXAMPLE = "0.4 run the tests\n0.1 commit this";

/** Sent as the last user message of a fork. It never changes, so a request that carries it is easy to tell. */
export const SUGGESTION_PROMPT = `[This message comes from the input box's autocomplete, not from the user. Call no tool.]

Predict what the user will type next in this conversation. Give what they would really write, not what you would advise.

Answer with up to three guesses, the likeliest first, one a line, each after its probability of being right:
${EXAMPLE}

- Write as this user writes: their language, their casing, their usual words. At most 12 words.
- Each guess is one step. Use only files, commands and facts that the conversation has named.
- After work that is finished and checked, a commit is likely.
- If you asked for a go-ahead, a plain yes is likely. If you offered options, name one of them.
- No thanks, praise, questions of your own, quotes or markdown.
- Never guess a step that destroys something, such as deleting data, a force push, a hard reset or an uninstall.
- After an explanation, or in the middle of a discussion, nobody can tell what comes next: answer with nothing at all.`;

/** The prompt, followed by the short prompts that this user often types. */
export function suggestionRequestText(habits: readonly string[]): string {
  if (habits.length === 0) return SUGGESTION_PROMPT;
  const list = habits.map((habit) => JSON.stringify(habit)).join(", ");
  return `${SUGGESTION_PROMPT}\n\nThis user often types these. Where one fits, use it word for word: ${list}`;
}

/** Small models hand back the prompt's rules, or its example with the very same probabilities. */
export function repeatsPrompt(reply: string): boolean {
  const isRule = (line: string): boolean =>
    line.trim().length > 40 && SUGGESTION_PROMPT.includes(line.trim());
  return reply.trim() === EXAMPLE || reply.split("\n").some(isRule);
}
