import type { MessageAccess } from "../../base/host.ts";
import { printable } from "../../base/printable.ts";
import { REASONS } from "../../base/reasons.ts";
import { argumentSummary } from "../../engine/display.ts";
import { saidIn } from "../../engine/said.ts";
import type { Speculation } from "../../engine/speculation.ts";
import type { ToolStep } from "../../engine/step.ts";
import type { Summary } from "../../workspace/workspace.ts";
import { counted } from "../accounts/tally.ts";
import { fileLabel } from "./changes.ts";
import { hasFailed, verdictOf } from "./command-label.ts";
import { outputLines } from "./output.ts";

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

export const TOO_LARGE_TO_UNDO = "This is too large to undo";

export function line(tone: PreviewLine["tone"], text: string): PreviewLine {
  return { tone, text: printable(text.replaceAll("\t", "  ")).trimEnd() };
}

export function diffLine(text: string): PreviewLine {
  return line(text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "faint", text);
}

/** The steps of a speculation so far, what is left to run live, and the diff that accepting would apply. */
export function previewOf<Message, Config>(
  { trace, state, summary }: Speculation<Message, Config>,
  access: MessageAccess<Message>,
): PreviewLine[] {
  const lines = summary.losses.map((loss) => line("removed", INDENT + loss));
  if (lines.length > 0) lines.unshift(line("heading", "Warning: it destroys"));
  if (summary.tooLargeToUndo) lines.push(line("removed", INDENT + TOO_LARGE_TO_UNDO));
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
      line("faint", `${INDENT}${reason}. ${REASONS[code].remedy}`),
    );
  }
  return [...lines, ...changeLines(summary)];
}

/** A call, with the whole of its command and the end of what that printed. */
function toolStepLines({ call, progress, value }: ToolStep, label: string): PreviewLine[] {
  const failures = value?.isCommand ? verdictOf({ call, value }).failures : [];
  const failed = value !== undefined && hasFailed({ call, value });
  const note = progress.state === "running" ? " (running)" : failed ? " (failed)" : "";
  const { command } = call.args;
  const isCommand = typeof command === "string";
  const script = isCommand ? command.trim().split("\n") : [argumentSummary(call)];
  const lines = hanging(`${label}${call.name}${note}: `, script.slice(0, COMMAND_LINES));
  if (script.length > COMMAND_LINES)
    lines.push(line("faint", `${INDENT}… ${counted(script.length - COMMAND_LINES, "more line")}`));
  if (!value || !(isCommand || failed)) return lines;

  const output = outputLines(value, OUTPUT_LINES[failed || failures.length > 0 ? "failed" : "passed"]);
  const earlier = output.earlier > 0 ? [`… ${counted(output.earlier, "earlier line")}`] : [];
  return [
    ...lines,
    ...[...earlier, ...output.lines].map((text) => line("faint", `${INDENT}│ ${text}`)),
    ...failures.map((failure) => line("removed", `${INDENT}A part fails: ${failure}`)),
  ];
}

function changeLines({ files, commits = [], others = [] }: Summary): PreviewLine[] {
  const lines = commits.map((subject) => line("heading", `Commits: ${subject}`));
  const places = others.filter((place) => place !== ".git" || commits.length === 0);
  if (places.length > 0)
    lines.push(
      line(
        "faint",
        `${files.length + commits.length > 0 ? "Also writes" : "Writes only"} in ${places.join(", ")}`,
      ),
    );
  if (files.length === 0 && lines.length === 0) return [line("faint", "No file changes.")];
  const diffs = files.flatMap((file) => [
    line("plain", ""),
    line("heading", fileLabel(file)),
    ...file.lines.map(diffLine),
  ]);
  return [...lines, ...diffs];
}

function hanging(head: string, texts: readonly string[]): PreviewLine[] {
  return texts.map((text, at) => line("plain", (at === 0 ? head : INDENT) + text));
}
