import type { ToolCall } from "../../base/host.ts";
import { clipped, printable } from "../../base/printable.ts";

export const MAX_LABEL = 22;
/** Commands that only look, or prepare for the one that matters. */
const MINOR =
  /^(cd|echo|printf|export|set|source|true|sleep|pwd|ls|cat|head|tail|grep|rg|find|wc|git (add|status|log|diff|show|branch))( |$)/;
/** The shell's own words before a command, and the parts of a loop or a condition that hold none. */
const KEYWORDS = /^((do|then|else|elif|if|while|until|time|!) +)+|^(done|fi|for )\b.*/;
const CHECKS =
  /(^|[ :/-])(tests?|(vi|py)test|jest|rspec|unittest|(type)?check|lint|eslint|clippy|tsc|vet)(?![\w.])/;

interface Part {
  label: string;
  /** Whether the script's success means that this part succeeded: it is not piped, and only `&&` follows. */
  decides: boolean;
}

/** A command's first words, such as `npm test`, or else the tool's name. */
export function callLabel(call: ToolCall): string {
  const parts = partsOf(call);
  const main = parts.findLast(({ label }) => !MINOR.test(label)) ?? parts.at(-1);
  return main?.label ?? printable(clipped(call.name, MAX_LABEL));
}

/** The last commit and the last other command that matters, in their order, with no more said than is known. */
export function commandOutcomes(finished: readonly { call: ToolCall; failed: boolean }[]): string[] {
  const outcomes = finished.flatMap(({ call, failed }) => {
    const parts = partsOf(call).filter(({ label }) => !MINOR.test(label));
    return parts.map(({ label, decides }) => {
      if (!decides || (failed && parts.length > 1))
        return `${label} ${failed ? "or a step near it failed" : "ran"}`;
      return `${label} ${failed ? "failed" : CHECKS.test(label) ? "passed" : "done"}`;
    });
  });
  const isCommit = (outcome: string): boolean => outcome.startsWith("git commit ");
  const kept = [outcomes.findLastIndex(isCommit), outcomes.findLastIndex((outcome) => !isCommit(outcome))];
  return outcomes.filter((_, at) => kept.includes(at));
}

/** Only for display, so a rough split will do. */
function partsOf({ args: { command } }: ToolCall): Part[] {
  if (typeof command !== "string") return [];
  const bare = command
    .slice(0, 20_000)
    .replace(/<<-?\s*["']?(\w+)["']?([^\n]*)\n.*?\n\s*\1\b/gs, "$2")
    .replace(/"[^"]*"|'[^']*'|\d?>&\d|&>/g, "")
    .trim();
  const pieces = bare.split(/(&&|\|\||[;\n])/);
  const lastOtherJoin = pieces.findLastIndex((piece, at) => at % 2 === 1 && piece !== "&&");
  return pieces.flatMap((piece, at) => {
    const text = piece
      .trim()
      .replace(KEYWORDS, "")
      .replace(/^(\w+=\S* +)+/, "")
      .replace(/ (-s|-q|--silent|--quiet)\b/g, "");
    const words = at % 2 === 0 && /^\S+( (run |-m )?(--test\b|[a-z][\w:./-]*))?/i.exec(text)?.[0];
    const decides = at > lastOtherJoin && pieces[lastOtherJoin] !== "||" && !/[|&]/.test(text);
    return words ? { label: printable(clipped(words, MAX_LABEL)), decides } : [];
  });
}
