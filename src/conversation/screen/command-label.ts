import type { ToolCall } from "../../base/host.ts";
import { clipped, printable } from "../../base/printable.ts";
import type { ToolOutcome } from "../../workspace/workspace.ts";
import { labelOf, MAX_LABEL, type Part, partsOf, WEIGHT } from "./script-parts.ts";

const CHECKS =
  /(^|[ :/-])(tests?|(vi|py)test|jest|rspec|unittest|(type)?check|lint|eslint|clippy|tsc|vet)(?![\w.])/;
/** SIGPIPE ends a pipeline's writer once its reader has had enough, as in `yes | head`. */
const CUT_OFF = 141;
/** Their exit code 1 is an answer, such as "no match". */
const ANSWERING = /^(grep|rg|diff|cmp|test|\[|which|pgrep|git (diff|grep))( |$)/;
/** Nobody reads a failure into the exit code of these, when it follows other commands. */
const STEADY = /^(cd|export|set)( |$)/;

/** How a finished call ended. */
export interface Ended {
  call: ToolCall;
  value: Pick<ToolOutcome, "result" | "exitCode" | "programs">;
}

/** What is known of how a script's parts ended. */
export interface Verdict {
  /** The part that matters most, or "the script (…)" where several matter or the exit code is not that part's. */
  subject: string;
  /** Undefined if the script's exit code would say more than is known, or hide a failure. */
  exitCode: number | undefined;
  /** Such as "npm test exits with 1". Empty where `exitCode` is the only failure. */
  failures: string[];
  /** The parts that matter whose own exit code is not known. */
  unknown: string[];
}

/** The command that matters most, such as `npm test`, or else the tool's name. */
export function callLabel(call: ToolCall): string {
  const parts = partsIn(call);
  const others = parts.filter(({ weight }) => weight >= WEIGHT.acts).length - 1;
  const label = mainOf(parts)?.label ?? printable(clipped(call.name, MAX_LABEL));
  return others > 0 ? `${label} and ${others} more` : label;
}

export function verdictOf(ended: Ended): Verdict {
  const { exitCode } = ended.value;
  const parts = partsIn(ended.call);
  const main = mainOf(parts);
  if (!main) return { subject: callLabel(ended.call), exitCode, failures: [], unknown: [] };
  const mattering = parts.filter((part) => part === main || part.weight > WEIGHT.looks);
  const own = exitCodeOf(main, parts, ended);
  const failed = failedPrograms(ended);
  const isMainsFailure = own === exitCode && failed.every(({ label }) => label === main.key);
  const isAlone = mattering.length === 1 && (exitCode === 0 || isMainsFailure);
  const subject = isAlone ? main.label : `the script (${main.label}${mattering.length > 1 ? ", …" : ""})`;
  const unknown = mattering.filter((part) => exitCodeOf(part, parts, ended) === undefined);
  // Without this, `npm test | grep FAIL` would read as if the tests had failed.
  const isMainFine = Boolean(exitCode) && own === 0 && failed.length === 0;
  const answers = (ended.value.programs ?? []).flatMap(({ argv, exitCode: code }) =>
    isMainFine && code === exitCode ? { label: labelOf(argv), exitCode: code } : [],
  );
  const failures = isAlone && isMainsFailure ? [] : [...failed, ...answers];
  const hidesSomething = exitCode === 0 && (failed.length > 0 || unknown.length > 0);
  return {
    subject,
    exitCode: hidesSomething ? undefined : exitCode,
    failures: [...new Set(failures.map(({ label, exitCode }) => `${label} exits with ${exitCode}`))],
    unknown: exitCode === 0 && failed.length === 0 ? [...new Set(unknown.map(({ label }) => label))] : [],
  };
}

/**
 * For a status line: what failed and was not put right by a later run, or else the last command that matters, and
 * the last commit. No more is said than is known.
 */
export function commandOutcomes(finished: readonly Ended[]): { failures: string[]; others: string[] } {
  const latest = new Map<string, string>();
  for (const ended of finished) {
    for (const [label, word] of wordsFor(ended)) {
      latest.delete(label);
      latest.set(label, word);
    }
  }
  const said = (isFailure: boolean): string[] =>
    [...latest].flatMap(([label, word]) => ((word === "failed") === isFailure ? `${label} ${word}` : []));
  const others = said(false);
  const isCommit = (outcome: string): boolean => outcome.startsWith("git commit ");
  const kept = [others.findLastIndex(isCommit), others.findLastIndex((outcome) => !isCommit(outcome))];
  return { failures: said(true), others: others.filter((_, at) => kept.includes(at)) };
}

function wordsFor(ended: Ended): Map<string, string> {
  const parts = partsIn(ended.call);
  const failed = failedPrograms(ended);
  const words = new Map<string, string>();
  for (const part of parts.filter(({ weight }) => weight >= WEIGHT.acts)) {
    const code = exitCodeOf(part, parts, ended);
    const success = CHECKS.test(part.label) ? "passed" : "done";
    if (code !== undefined) words.set(part.label, code === 0 ? success : "failed");
    // After a failure, a part without an exit code may never have run.
    else if (!hasFailed(ended) && failed.length === 0) words.set(part.label, "ran");
  }
  for (const { label } of failed) words.set(label, "failed");
  const isNamed = [...words.values()].includes("failed");
  const matters = parts.some(({ weight }) => weight > WEIGHT.looks);
  if (hasFailed(ended) && matters && !isNamed) words.set(`the script (${mainOf(parts)?.label})`, "failed");
  return words;
}

/**
 * A part's own exit code, if it is known. Of a part that ran several times, any failure counts.
 * A part that was cut off, as in `npm test | head`, has neither failed nor passed.
 */
function exitCodeOf(part: Part, parts: readonly Part[], ended: Ended): number | undefined {
  const { exitCode = hasFailed(ended) ? 1 : 0, programs = [] } = ended.value;
  const codes = programs.filter(({ argv }) => labelOf(argv) === part.key).map((program) => program.exitCode);
  const failure = codes.find((code) => code !== 0 && code !== CUT_OFF);
  if (codes.length > 0) return failure ?? (codes.includes(CUT_OFF) ? undefined : 0);
  if (!part.decides) return undefined;
  if (exitCode === 0 || parts.length === 1) return exitCode;
  // The command was started under other words, such as a variable's value, and nothing else was started.
  const isOnly = programs.length === 1 && parts.every((other) => other === part || STEADY.test(other.key));
  return isOnly && programs[0]?.exitCode === exitCode ? exitCode : undefined;
}

function failedPrograms({ value }: Ended): { label: string; exitCode: number }[] {
  return (value.programs ?? []).flatMap(({ argv, exitCode }) => {
    const label = labelOf(argv) || "a program that cannot be started";
    const isAnswer = exitCode === 1 && ANSWERING.test(label);
    return exitCode === 0 || exitCode === CUT_OFF || isAnswer ? [] : { label, exitCode };
  });
}

/** Some hosts do not call a command's result an error, whatever its exit code. */
export function hasFailed({ value }: Ended): boolean {
  return value.result.isError === true || Boolean(value.exitCode);
}

/** Of the weightiest parts, the first that destroys or looks, and otherwise the last: it is what the others prepare. */
function mainOf(parts: readonly Part[]): Part | undefined {
  const most = Math.max(...parts.map(({ weight }) => weight));
  const weightiest = parts.filter(({ weight }) => weight === most);
  if (most === WEIGHT.looks) return weightiest.find(({ key }) => !STEADY.test(key)) ?? weightiest[0];
  return weightiest.at(most === WEIGHT.destroys ? 0 : -1);
}

function partsIn({ args: { command } }: ToolCall): Part[] {
  return typeof command === "string" ? partsOf(command) : [];
}
