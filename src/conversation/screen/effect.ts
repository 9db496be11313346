import type { Speculation } from "../../engine/speculation.ts";
import type { ToolStep } from "../../engine/step.ts";
import type { Effect } from "../../workspace/workspace.ts";
import { counted } from "../accounts/tally.ts";
import type { Question } from "../question.ts";
import { callLabel } from "./command-label.ts";
import { line, type PreviewLine } from "./preview.ts";

const OUTPUT_LINES = 6;
const NAMED_FILES = 3;
const INTRODUCTION = [
  "forerun works ahead on a private copy while you decide. Only a yes applies it.",
  'Its setting "approvals": false turns this off.',
];

/** What a yes will do, in about `rows` lines. A warning is never cut. */
export function effectLines<Message, Config>(
  { call, prospect, speculation }: Question<Message, Config>,
  { rows, introduce }: { rows: number; introduce: boolean },
): PreviewLine[] {
  if (prospect.kind === "live") return [line("faint", `Not run ahead: ${prospect.reason}`)];
  const last = introduce ? INTRODUCTION.map((text) => line("faint", text)) : [];
  if (prospect.kind === "running") return [line("heading", `Trying ${callLabel(call)} ahead…`), ...last];

  const { step, effect } = prospect;
  if (speculation) last.unshift(...outlook(speculation, step));
  const first = [
    line("heading", `If you say yes: ${outcomeOf(step, effect)}`),
    ...effect.losses.map((loss) => line("removed", `Warning: it destroys ${loss}`)),
  ];
  return [...first, ...details(step, effect, Math.max(2, rows - first.length - last.length)), ...last];
}

/** How far the work has come beyond the step, and why it has stopped. */
function outlook<Message, Config>(
  { trace, state }: Speculation<Message, Config>,
  step: ToolStep,
): PreviewLine[] {
  const { waiting } = trace;
  const done = waiting.slice(waiting.indexOf(step) + 1).filter(({ value }) => value).length;
  const ready = state.status === "completed" ? "the rest of the turn" : done > 0 && counted(done, "step");
  const stop = state.status === "boundary" && !step.value?.held && state.reason;
  const parts = [ready && `Ready after it: ${ready}`, stop && `Then live: ${stop}`].filter(Boolean);
  return parts.length > 0 ? [line("faint", parts.join(". "))] : [];
}

function outcomeOf({ call, value }: ToolStep, { files, others }: Effect): string {
  if (value?.held) return `its result is ready, and hidden until then (${value.held})`;
  const changes = files.length > 0 ? `changes ${counted(files.length, "file")}` : "changes no project file";
  if (value?.exitCode !== undefined) return `${callLabel(call)} exits with ${value.exitCode} and ${changes}`;
  if (value?.result.isError) return `${callLabel(call)} fails`;
  return `${callLabel(call)} ${files.length + others.length > 0 ? changes : "changes nothing"}`;
}

function details({ value }: ToolStep, { files, others }: Effect, rows: number): PreviewLine[] {
  if (!value || value.held) return [];
  const names = files.map(({ path, kind, added, removed }) => `${path} (${kind}, +${added} −${removed})`);
  if (!value.isCommand && !value.result.isError) {
    const toneOf = (text: string): PreviewLine["tone"] =>
      text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "faint";
    const diff = files.flatMap(({ lines }, at) => [
      line("plain", names[at] ?? ""),
      ...lines.map((text) => line(toneOf(text), text)),
    ]);
    return firstOf(diff, rows, "line");
  }
  const changed = firstOf(
    names.map((name) => line("plain", name)),
    NAMED_FILES + 1,
    "file",
  );
  if (others.length > 0) changed.push(line("plain", `Also writes in ${others.join(", ")}`));
  const output = value.result.text.split(/\r?\n/).filter((text) => text.trim());
  const shown = output.slice(-Math.max(1, Math.min(OUTPUT_LINES, rows - changed.length)));
  return [...shown.map((text) => line("faint", `│ ${text}`)), ...changed];
}

function firstOf(lines: PreviewLine[], rows: number, noun: string): PreviewLine[] {
  if (lines.length <= rows) return lines;
  return [
    ...lines.slice(0, rows - 1),
    line("faint", `… and ${counted(lines.length - rows + 1, `more ${noun}`)}`),
  ];
}
