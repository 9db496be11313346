import type { ToolCall } from "../../base/host.ts";
import { clipped, printable } from "../../base/printable.ts";
import type { SpeculationState } from "../../engine/run.ts";
import type { Trace } from "../../engine/step.ts";
import { NO_SANDBOX } from "../../policy/verdict.ts";
import { counted, duration } from "../accounts/tally.ts";
import type { FileChange } from "./changes.ts";
import { callLabel, commandOutcomes, MAX_LABEL } from "./command-label.ts";

const DOT = " · ";

export interface Outlook<Message> {
  state: SpeculationState;
  trace: Readonly<Trace<Message>>;
  changes: readonly FileChange[];
  /** Set when the work is not the conversation's own model's. */
  fastModel?: string;
  /** The lack of a sandbox is told once. */
  tellOfSandbox: boolean;
}

/** One plain line of at most `width` characters that says what Tab would do. */
export function statusLine<Message>(outlook: Outlook<Message>, width: number): string {
  const { state, trace, changes, fastModel } = outlook;
  const done = trace.filter(({ progress }) => progress.state === "done");
  const model = fastModel && `on ${printable(clipped(fastModel.replace(/.*\//, ""), MAX_LABEL))}`;
  const saves = `saves ${duration(done.reduce((sum, { progress }) => sum + ("ms" in progress ? progress.ms : 0), 0))}`;
  if (state.status === "completed")
    return fitted(
      width,
      ["ready", model],
      [diffstat(changes), ...commandOutcomes(finishedCalls(trace)), saves],
    );
  if (state.status !== "boundary") {
    const last = trace.at(-1);
    const doing =
      last?.kind === "tool" && last.progress.state === "running" ? callLabel(last.call) : undefined;
    return fitted(width, ["running", model], [`step ${done.length + 1}`, doing]);
  }
  if (done.length === 0) return clipped(printable(["stopped", state.reason].join(DOT)), width);

  const ready = `${counted(done.length, "step")} ready${model ? ` ${model}` : ""}, then`;
  const label = state.call ? callLabel(state.call) : "the rest";
  const head = `${ready} ${label} runs live`;
  if (state.reason.startsWith(NO_SANDBOX)) {
    if (!outlook.tellOfSandbox) return fitted(width, [head], [diffstat(changes), saves]);
    const told = [`${NO_SANDBOX} (see forerun doctor)`, NO_SANDBOX].map((text) => head + DOT + text);
    return told.find((line) => line.length <= width) ?? clipped(`${ready} live${DOT}${NO_SANDBOX}`, width);
  }
  const reason = printable(state.reason);
  const why = reason.startsWith(`${label} `) ? reason.slice(label.length + 1) : reason;
  if ((head + DOT + why).length <= width) return fitted(width, [head, why], [diffstat(changes), saves]);
  return clipped(`${ready} live: ${reason}`, width);
}

function diffstat(changes: readonly FileChange[]): string | undefined {
  if (changes.length === 0) return undefined;
  const sum = (key: "added" | "removed"): number => changes.reduce((total, change) => total + change[key], 0);
  return `${counted(changes.length, "file")} +${sum("added")} −${sum("removed")}`;
}

function finishedCalls<Message>(trace: Readonly<Trace<Message>>): { call: ToolCall; failed: boolean }[] {
  return trace.flatMap((step) =>
    step.kind === "tool" && step.progress.state === "done"
      ? { call: step.call, failed: step.progress.value.result.isError === true }
      : [],
  );
}

/** All of `needed`, then as many of `extras` as there is room for. */
function fitted(width: number, needed: (string | undefined)[], extras: (string | undefined)[]): string {
  let line = printable(needed.filter(Boolean).join(DOT));
  for (const extra of extras) if (extra && (line + DOT + extra).length <= width) line += DOT + extra;
  return clipped(line, width);
}
