import { BOUNDARY_REMEDIES } from "../../base/boundary-remedies.ts";
import type { MessageAccess } from "../../base/host.ts";
import { clipped, printable } from "../../base/printable.ts";
import { argumentSummary } from "../../engine/display.ts";
import { saidIn } from "../../engine/said.ts";
import type { Speculation } from "../../engine/speculation.ts";
import type { ToolStep } from "../../engine/step.ts";
import type { Summary } from "../../workspace/workspace.ts";
import { counted } from "../accounts/tally.ts";

export interface PreviewLine {
  /** Free of control characters. It is clear without the tone. It may be longer than the screen is wide. */
  text: string;
  tone: "heading" | "plain" | "faint" | "added" | "removed";
}

const INDENT = "    ";
/** Room for a long commit message, but not for a whole file in a here-document. */
const COMMAND_LINES = 40;
/** Test runners end with their totals. What failed comes a little before those. */
const OUTPUT_LINES = { passed: 6, failed: 15 };
const MAX_OUTPUT_LINE = 300;

export function line(tone: PreviewLine["tone"], text: string): PreviewLine {
  return { tone, text: printable(text.replaceAll("\t", "  ")).trimEnd() };
}

/** The steps of a speculation so far, what is left to run live, and the diff that accepting would apply. */
export function previewOf<Message, Config>(
  { trace, state, summary }: Speculation<Message, Config>,
  access: MessageAccess<Message>,
): PreviewLine[] {
  const lines = summary.losses.map((loss) => line("removed", INDENT + loss));
  if (lines.length > 0) lines.unshift(line("heading", "Destroys what git cannot bring back:"));
  for (const [at, step] of trace.steps.entries()) {
    const number = `${at + 1}.`.padEnd(3);
    const text = step.kind === "model" && saidIn(step.value?.answer.message, access).text.trim();
    if (step.kind === "tool") lines.push(...toolStepLines(step, `${number} `));
    else if (text) lines.push(...hanging(`${number} model: `, text.split("\n")));
    else lines.push(line("faint", `${number} model${step.progress.state === "running" ? " (running)" : ""}`));
  }
  if (state.status === "boundary") {
    const { call, code, reason } = state;
    lines.push(
      line("heading", `Then live: ${call ? `${call.name}: ${argumentSummary(call)}` : "the rest"}`),
      line("faint", `${INDENT}${reason}. ${BOUNDARY_REMEDIES[code]}`),
    );
  }
  const held = state.status === "boundary" && state.code === "held";
  if (summary.files.length === 0 && !held) lines.push(line("faint", "No file changes."));
  return [...lines, ...diffLines(summary)];
}

/** A call, with the whole of its command and the end of what that printed. A held step's result is left out. */
function toolStepLines({ call, progress, value }: ToolStep, label: string): PreviewLine[] {
  const result = value && !value.held ? value.result : undefined;
  const note =
    progress.state === "running"
      ? " (running)"
      : value?.held
        ? " (held)"
        : result?.isError
          ? " (failed)"
          : "";
  const { command } = call.args;
  const isCommand = typeof command === "string";
  const script = isCommand ? command.trim().split("\n") : [argumentSummary(call)];
  const lines = hanging(`${label}${call.name}${note}: `, script.slice(0, COMMAND_LINES));
  if (script.length > COMMAND_LINES)
    lines.push(line("faint", `${INDENT}… ${counted(script.length - COMMAND_LINES, "more line")}`));
  if (!result || !(isCommand || result.isError)) return lines;

  // A progress bar redraws its line after a carriage return.
  const printed = result.text.split("\n").flatMap((text) => text.trimEnd().split("\r").at(-1) || []);
  const end = printed
    .slice(-OUTPUT_LINES[result.isError ? "failed" : "passed"])
    .map((text) => clipped(text, MAX_OUTPUT_LINE));
  if (end.length < printed.length) end.unshift(`… ${counted(printed.length - end.length, "earlier line")}`);
  return [...lines, ...end.map((text) => line("faint", `${INDENT}│ ${text}`))];
}

function diffLines({ files }: Summary): PreviewLine[] {
  return files.flatMap(({ path, kind, added, removed, lines }) => [
    line("plain", ""),
    line("heading", `${path} (${kind}, +${added} −${removed})`),
    ...lines.map((text) =>
      line(text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "faint", text),
    ),
  ]);
}

function hanging(head: string, texts: readonly string[]): PreviewLine[] {
  return texts.map((text, at) => line("plain", (at === 0 ? head : INDENT) + text));
}
