import type { ToolCall } from "../../base/host.ts";
import type { Assumed } from "../../conversation/question.ts";
import { likeliestAnswers } from "../kit/likeliest-option.ts";
import { object, string, without } from "../wire/json.ts";
import type { Details } from "./messages.ts";
import { notesIn, type Request, Setup } from "./request.ts";

const AUTO_MODE_BETA = /,afk-mode-[\d-]+/;

/** Where work at a choice starts from. */
export interface Choice {
  conversation: Request;
  assumed: Assumed;
}

/** Claude Code adds the user's answer, or the plan, to these tools' arguments. */
export function isChoice(tool: string): boolean {
  return tool === "AskUserQuestion" || tool === "ExitPlanMode";
}

/** The likeliest answer to a dialog that asks about `shown`, or why none is run ahead. */
export function choiceOf(call: ToolCall, shown: unknown, conversation: Request): Choice | string {
  if (call.name === "ExitPlanMode") return approvalOf(shown, conversation);
  const answers = likeliestAnswers(call.args.questions);
  if (!answers) return "the question has no options";
  const text = `Your questions have been answered: ${answers.pairs}. You can now continue with these answers in mind.`;
  return { conversation, assumed: { label: answers.label, result: { text } } };
}

/**
 * In auto mode an answer with calls cannot be served, so the approval that is assumed is one that leaves it off.
 * The request after that approval asks for no verdicts, and no other request is served this work.
 */
function approvalOf(shown: unknown, conversation: Request): Choice | string {
  const plan = string(object(shown).plan);
  const file = string(object(shown).planFilePath);
  if (!plan || !file) return "the plan cannot be read";
  const { betas, body, wantsVerdicts } = conversation.generationConfig;
  const hasUsedAuto = conversation.history
    .flatMap(notesIn)
    .some((note) => note.includes("auto mode is active"));
  if (wantsVerdicts && hasUsedAuto)
    return "you are likely to go on in auto mode, where no answer with calls is served";
  const text = [
    "User has approved your plan. You can now start coding. Start with updating your todo list if applicable",
    `Your plan has been saved to: ${file}\nYou can refer back to it if needed during implementation.`,
    `## Approved Plan:\n${plan}`,
  ].join("\n\n");
  const data: Details = {
    note: `## Exited Plan Mode\n\nYou have exited plan mode. You can now make edits, run tools, and take actions. The plan file is located at ${file} if you need to reference it.`,
  };
  return {
    conversation: {
      ...conversation,
      generationConfig: new Setup(betas.replace(AUTO_MODE_BETA, ""), without(body, /^safeguards$/)),
    },
    assumed: { label: wantsVerdicts ? "Yes, manually approve edits" : "Yes", result: { text, data } },
  };
}
