import { expect, test } from "vitest";
import type { Call, Turn } from "../bench/data.ts";
import { playApprovals, withApprovals } from "../bench/traces/approvals.ts";
import { ASSUMED, play } from "../bench/traces/clock.ts";
import { OPT_INS, stepsOf } from "../bench/traces/steps.ts";

const FREE = { ...ASSUMED, suggestionMs: 0, tracingFactor: 1, sandboxStartMs: 0, retireMs: 0 };
const HOUR = 3_600_000;

/** Each call follows a model step of 4 s, and a last one of 4 s ends the turn. */
const turnOf = (...calls: Call[]) =>
  ({ steps: [...calls.map((call) => [call]), []].map((calls) => ({ model_ms: 4000, calls })) }) as Turn;
const shell = (command: string): Call => ({ tool: "shell", command, tool_ms: 1000 });
const asked = (call: Call, dwell_ms: number, approved = true): Call => ({
  ...call,
  tool_ms: (call.tool_ms ?? 0) + dwell_ms,
  approval: { dwell_ms, approved },
});

function savedAfter(earlier: readonly Call[], calls: readonly Call[]): number {
  const [, work] = withApprovals([turnOf(...earlier), turnOf(...calls)]);
  return playApprovals(work, FREE).savedMs;
}

test.for([
  ["no question saves nothing", [shell("make")], 0],
  ["a long dwell hides the rest of the turn", [asked(shell("make"), 60_000), shell("npm test")], 10_000],
  ["a short one hides no more than itself", [asked(shell("make"), 3000), shell("npm test")], 3000],
  [
    "the tail grows through a second question",
    [asked(shell("make"), 6000), asked(shell("npm test"), 3000)],
    9000,
  ],
  ["a refusal drops the rest", [asked(shell("make"), 60_000, false), shell("npm test")], 0],
  ["a boundary ends the trace", [asked(shell("make"), 60_000), shell("git push"), shell("npm test")], 5000],
  ["a held command is served, and nothing after it", [asked(shell("cat /srv/notes"), 60_000)], 1000],
] as const)("approvals: %s", ([, calls, savedMs]) => {
  expect(savedAfter([asked(shell("make && npm test"), 5000)], calls)).toBe(savedMs);
});

test.for([
  ["a program that had a yes is run past", [asked(shell("make"), 5000)], "make", 5000],
  ["a new one is served, and nothing after it", [shell("npm test")], "make", 1000],
  ["a refused one is still new", [asked(shell("make"), 5000, false)], "make", 1000],
  ["git commit needs no earlier yes", [], "git commit -m x", 5000],
  ["a command that only prints is never run past", [asked(shell("cat a"), 5000)], "cat a", 1000],
  ["a wait runs live", [shell("make")], "sleep 1; make", 0],
] as const)("approvals: %s", ([, earlier, command, savedMs]) => {
  expect(savedAfter(earlier, [asked(shell(command), 60_000)])).toBe(savedMs);
});

test.for([
  ["a fresh command is served", shell("npm test"), 60_000, {}, 9000],
  ["an expired one that prints the same runs again", shell("git status"), HOUR, {}, 8000],
  ["any other expired one ends the trace", shell("npm test"), HOUR, {}, 4000],
  ["an unlisted network command is a boundary", shell("gh pr view"), 60_000, {}, 4000],
  ["a listed one saves no time of its own", shell("gh pr view"), 60_000, OPT_INS, 8000],
  ["nor does a to-do tool, which needs no list", { tool: "todo", tool_ms: 1000 }, 60_000, {}, 8000],
] as const)("traces: %s", ([, call, tabMs, optIns, savedMs]) => {
  expect(play(stepsOf(turnOf(call), "sandbox", optIns), tabMs, FREE).savedMs).toBe(savedMs);
});
