import * as v from "valibot";
import type { ToolCall } from "../../../base/host.ts";
import type { Assumed } from "../../../conversation/question.ts";
import { likeliestOption } from "../../kit/likeliest-option.ts";

const Questions = v.array(
  v.object({ question: v.string(), options: v.array(v.object({ label: v.string() })) }),
);

/** What OpenCode's question tool answers if the likeliest option of each question is chosen. */
export function assumedAnswer({ name, args }: ToolCall): Assumed | undefined {
  const questions = name === "question" && v.is(Questions, args.questions) ? args.questions : [];
  const labels = questions.map(({ options }) => likeliestOption(options)?.label);
  if (labels.length === 0 || labels.includes(undefined)) return undefined;
  const answers = questions.map(({ question }, at) => `"${question}"="${labels[at]}"`).join(", ");
  const text = `User has answered your questions: ${answers}. You can now continue with the user's answers in mind.`;
  return { label: labels.join(", "), result: { text } };
}
