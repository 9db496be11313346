import type { Speculation } from "../../engine/speculation.ts";
import type { ToolStep } from "../../engine/step.ts";
import type { Effect } from "../../workspace/workspace.ts";
import { counted } from "../accounts/tally.ts";
import type { Question } from "../question.ts";
import { fileLabel } from "./changes.ts";
import { callLabel, verdictOf } from "./command-label.ts";
import { outputLines } from "./output.ts";
import { diffLine, line, type PreviewLine, TOO_LARGE_TO_UNDO } from "./preview.ts";

const OUTPUT_LINES = 6;
const NAMED_FILES = 3;
const NAMED_PARTS = 3;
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
  if (prospect.kind === "running")
    return [line("heading", `Trying ${callLabel(call)} on a private copy…`), ...last];

  const { step, effect } = prospect;
  const trial = step.value?.trial;
  if (trial !== undefined) last.unshift(line("faint", `A yes runs it again, beyond undo (${trial})`));
  else if (speculation) last.unshift(...outlook(speculation, step));
  const first = [
    ...headline(step, effect),
    ...effect.losses.map((loss) => line("removed", `Warning: it destroys ${loss}`)),
    ...(effect.tooLargeToUndo && trial === undefined ? [line("removed", TOO_LARGE_TO_UNDO)] : []),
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
  const isHeld = state.status === "boundary" && state.code === "held";
  if (isHeld && done === 0) return [line("faint", "The model sees the result only after a yes")];
  const ready = state.status === "completed" ? "the rest of the turn" : done > 0 && counted(done, "step");
  const stop = state.status === "boundary" && state.reason;
  const parts = [ready && `Ready after it: ${ready}`, stop && `Then live: ${stop}`].filter(Boolean);
  return parts.length > 0 ? [line("faint", parts.join(". "))] : [];
}

function headline({ call, value }: ToolStep, effect: Effect): PreviewLine[] {
  const opening = value?.trial === undefined ? "If you say yes" : "If you say yes (a trial on a copy)";
  const heading = (text: string): PreviewLine => line("heading", `${opening}: ${text}`);
  if (value?.exitCode === undefined)
    return [
      heading(`${callLabel(call)} ${value?.result.isError ? "fails" : doings(effect, "changes nothing")}`),
    ];
  const { subject, exitCode, failures, unknown } = verdictOf({ call, value });
  const status =
    exitCode !== undefined ? `exits with ${exitCode} and ` : failures.length > 0 ? "has a failure and " : "";
  return [
    heading(`${subject} ${status}${doings(effect, "changes no project file")}`),
    ...(failures.length > 0
      ? [line("removed", `A part fails: ${failures.slice(0, NAMED_PARTS).join(", ")}`)]
      : []),
    ...(unknown.length > 0
      ? [line("faint", `Not known: the exit code of ${unknown.slice(0, NAMED_PARTS).join(", ")}`)]
      : []),
  ];
}

function doings({ files, commits, others, losses }: Effect, nothing: string): string {
  const parts = [
    commits.length > 0 && `makes ${counted(commits.length, "commit")}`,
    files.length > 0 && `changes ${counted(files.length, "file")}`,
  ].filter(Boolean);
  if (parts.length > 0) return parts.join(" and ");
  if (others.includes(".git")) return "changes git's records, and no project file";
  return losses.length > 0 ? `changes files in ${others.join(", ")}` : nothing;
}

function details({ value }: ToolStep, { files, others, commits }: Effect, rows: number): PreviewLine[] {
  if (!value) return [];
  if (!value.isCommand && !value.result.isError) {
    const diff = files.flatMap((file) => [line("plain", fileLabel(file)), ...file.lines.map(diffLine)]);
    return firstOf(diff, rows, "line");
  }
  const named = (texts: string[], noun: string): PreviewLine[] =>
    firstOf(
      texts.map((text) => line("plain", text)),
      NAMED_FILES + 1,
      noun,
    );
  const changed = [
    ...named(
      commits.map((subject) => `Commit: ${subject}`),
      "commit",
    ),
    ...named(files.map(fileLabel), "file"),
  ];
  const places = others.filter((place) => place !== ".git" || (files.length > 0 && commits.length === 0));
  if (places.length > 0) changed.push(line("plain", `Also writes in ${places.join(", ")}`));
  const count = Math.max(1, Math.min(OUTPUT_LINES, rows - changed.length));
  return [...outputLines(value, count).lines.map((text) => line("faint", `│ ${text}`)), ...changed];
}

function firstOf(lines: PreviewLine[], rows: number, noun: string): PreviewLine[] {
  if (lines.length <= rows) return lines;
  return [
    ...lines.slice(0, rows - 1),
    line("faint", `… and ${counted(lines.length - rows + 1, `more ${noun}`)}`),
  ];
}
