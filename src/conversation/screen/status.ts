import { clipped, printable } from "../../base/printable.ts";
import type { SpeculationState } from "../../engine/speculation.ts";
import type { Step, ToolStep } from "../../engine/step.ts";
import type { Summary } from "../../workspace/workspace.ts";
import { counted, duration } from "../accounts/tally.ts";
import { diffstat } from "./changes.ts";
import { callLabel, commandOutcomes, type Ended } from "./command-label.ts";
import { lastLines } from "./output.ts";
import { MAX_LABEL } from "./script-parts.ts";

const DOT = " · ";
/** The line is drawn again and again, so only this much of the output is looked at. */
const JOINED_CHARACTERS = 4096;
const NO_SANDBOX = "no sandbox";

export interface Outlook<Message> {
  state: SpeculationState;
  steps: readonly Step<Message>[];
  summary: Summary;
  /** Set when the work is not the conversation's own model's. */
  fastModel?: string;
  /** The lack of a sandbox is told once. */
  tellOfSandbox: boolean;
  /** Whether Tab has been pressed once on work that destroys something. */
  confirming: boolean;
  /** The key that accepts, if it is not Tab. */
  key?: string;
}

/** One plain line of at most `width` characters that says what Tab would do. */
export function statusLine<Message>(outlook: Outlook<Message>, width: number): string {
  const { state, steps, summary, fastModel } = outlook;
  if (summary.losses.length > 0) return warning(outlook, width);
  const done = steps.filter(({ value }) => value);
  const model = fastModel && `on ${printable(clipped(fastModel.replace(/.*\//, ""), MAX_LABEL))}`;
  const files = diffstat(summary.files);
  const saves = `saves ${duration(savableMs(steps))}`;
  const { failures, others } = commandOutcomes(finishedCalls(steps));
  const failure = failures.at(-1);
  if (state.status === "completed") {
    const all = fitted(Infinity, ["ready", model, files, failure], []);
    // A failure is the last thing to give way on a narrow screen.
    return all.length <= width
      ? fitted(width, [all], [...others, saves])
      : fitted(width, ["ready", model, failure], []);
  }
  if (state.status !== "boundary") {
    const last = steps.at(-1);
    const doing =
      last?.kind === "tool" && last.progress.state === "running" ? callLabel(last.call) : undefined;
    return fitted(width, ["running", model], [`step ${done.length + 1}`, doing]);
  }
  if (done.length === 0) return clipped(printable(["stopped", state.reason].join(DOT)), width);

  const ready = `${counted(done.length, "step")} ready${model ? ` ${model}` : ""}, then`;
  const label = state.call ? callLabel(state.call) : "the rest";
  const head = `${ready} ${label} runs live`;
  if (failure)
    return fitted(
      width,
      [`${counted(done.length, "step")} ready`, model, failure],
      [`then ${label} runs live`, files, saves],
    );
  if (state.code === "no-sandbox") {
    if (!outlook.tellOfSandbox) return fitted(width, [head], [files, saves]);
    const told = [`${NO_SANDBOX} (see forerun doctor)`, NO_SANDBOX].map((text) => head + DOT + text);
    return told.find((line) => line.length <= width) ?? clipped(`${ready} live${DOT}${NO_SANDBOX}`, width);
  }
  const reason = printable(state.reason);
  const why = reason.startsWith(`${label} `) ? reason.slice(label.length + 1) : reason;
  if ((head + DOT + why).length <= width) return fitted(width, [head, why], [files, saves]);
  return clipped(`${ready} live: ${reason}`, width);
}

/** What an accepted turn is waiting for, since earlier changes are held back until that step ends. */
export function joinedLine({ call, output }: ToolStep, width: number): string {
  const printed = printable(lastLines(output.slice(-JOINED_CHARACTERS), 1).lines.join("")).trim();
  return clipped(`finishing ${callLabel(call)}${printed ? DOT + printed : ", which began ahead"}`, width);
}

/** The key comes first, so that a long name never pushes it off the line. */
function warning<Message>(
  { summary, state, confirming, key = "Tab" }: Outlook<Message>,
  width: number,
): string {
  const [worst = "", ...others] = summary.losses;
  const notes = [
    others.length > 0 && `+${others.length} more`,
    summary.tooLargeToUndo && "too large to undo",
  ];
  const more = notes.some(Boolean) ? ` (${notes.filter(Boolean).join(", ")})` : "";
  const twice = `${state.status === "running" ? `running${DOT}` : ""}${key} twice: it destroys`;
  const keys = confirming ? `${key} again to destroy` : twice;
  return clipped(clipped(printable(`${keys} ${worst}`), width - more.length) + more, width);
}

/** The calls of one answer count as their slowest, since hosts start them together. */
function savableMs<Message>(steps: readonly Step<Message>[]): number {
  let answeredAt = 0;
  let total = 0;
  for (const step of steps) {
    if (step.kind === "model")
      answeredAt = total += step.value?.answer.withheld ? 0 : (step.value?.liveMs ?? 0);
    else if (step.value && !step.value.runsAgain && !step.expired)
      total = Math.max(total, answeredAt + step.value.liveMs);
  }
  return total;
}

function finishedCalls<Message>(steps: readonly Step<Message>[]): Ended[] {
  return steps.flatMap((step) =>
    step.kind === "tool" && step.value ? { call: step.call, value: step.value } : [],
  );
}

/** All of `needed`, then as many of `extras` as there is room for. */
function fitted(width: number, needed: (string | undefined)[], extras: (string | undefined)[]): string {
  let line = printable(needed.filter(Boolean).join(DOT));
  for (const extra of extras) if (extra && (line + DOT + extra).length <= width) line += DOT + extra;
  return clipped(line, width);
}
