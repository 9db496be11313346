import type { ToolCall } from "../../../base/host.ts";
import type { Assumed } from "../../../conversation/question.ts";
import { likeliestAnswers } from "../../kit/likeliest-option.ts";

/** What OpenCode's question tool answers if the likeliest option of each question is chosen. */
export function assumedAnswer({ name, args }: ToolCall): Assumed | undefined {
  const answers = name === "question" && likeliestAnswers(args.questions);
  if (!answers) return undefined;
  const text = `User has answered your questions: ${answers.pairs}. You can now continue with the user's answers in mind.`;
  return { label: answers.label, result: { text } };
}
