import * as v from "valibot";

const RECOMMENDED = /(?<!not )\brecommended\b/i;
const Questions = v.array(
  v.object({ question: v.string(), options: v.array(v.object({ label: v.string() })) }),
);

/** The option that a question recommends, or else its first. */
export function likeliestOption<Option extends { label: string }>(
  options: readonly Option[],
): Option | undefined {
  return options.find(({ label }) => RECOMMENDED.test(label)) ?? options[0];
}

/**
 * The likeliest option of each question in a call's `questions`: for the screen, and as the `"QUESTION"="OPTION"`
 * pairs that Claude Code and OpenCode give the model. Undefined unless every question has options.
 */
export function likeliestAnswers(questions: unknown): { label: string; pairs: string } | undefined {
  if (!v.is(Questions, questions) || questions.length === 0) return undefined;
  const labels = questions.map(({ options }) => likeliestOption(options)?.label);
  if (labels.includes(undefined)) return undefined;
  return {
    label: labels.join(", "),
    pairs: questions.map(({ question }, at) => `"${question}"="${labels[at]}"`).join(", "),
  };
}
