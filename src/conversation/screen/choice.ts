import { clipped } from "../../base/printable.ts";
import { counted } from "../accounts/tally.ts";
import type { Question } from "../question.ts";
import { diffstat } from "./changes.ts";
import { line, type PreviewLine, TOO_LARGE_TO_UNDO } from "./preview.ts";

const MAX_LABEL = 60;

/** What has been done ahead for the likeliest answer to a question with options. A warning is never cut. */
export function choiceLines<Message, Config>(
  { prospect, speculation }: Question<Message, Config>,
  label: string,
): PreviewLine[] {
  if (prospect.kind === "live") return [line("faint", `Not run ahead: ${prospect.reason}`)];
  const option = `"${clipped(label, MAX_LABEL)}"`;
  const working = line("faint", `Working ahead on ${option}, on a private copy…`);
  if (prospect.kind === "running" || !speculation) return [working];

  const { state, summary, trace } = speculation;
  const warnings = [
    ...summary.losses.map((loss) => line("removed", `Warning: with ${option} it destroys ${loss}`)),
    ...(summary.tooLargeToUndo && summary.losses.length > 0 ? [line("removed", TOO_LARGE_TO_UNDO)] : []),
  ];
  if (state.status !== "completed" && state.status !== "boundary") return [working, ...warnings];
  const done = trace.waiting.filter((step) => step.value && step !== prospect.step).length;
  if (state.status === "boundary" && done === 0) return [line("faint", `Not run ahead: ${state.reason}`)];
  const ready = [
    state.status === "completed" ? "the rest of the turn" : counted(done, "step"),
    diffstat(summary.files),
  ];
  return [
    line("heading", `Ready if you choose ${option}: ${ready.filter(Boolean).join(" · ")}`),
    ...warnings,
    ...(state.status === "boundary" ? [line("faint", `Then live: ${state.reason}`)] : []),
  ];
}
