// The share of the wait on recorded stock follow-ups that a correct guess removes. No command is run.
//
// It replays the turns of `--data DIR` on a virtual clock, through the shipped gate and limits. METHOD says what
// is assumed, and is printed with the figures.
import { parseArgs } from "node:util";
import { readRecords, type Turn } from "./data.ts";
import { ASSUMED, type Assumptions, liveMs, type Outcome, play, playWhole } from "./traces/clock.ts";
import {
  limited,
  OPT_INS,
  type OptIns,
  stepsOf,
  type Tier,
  type TimedStep,
  withFileToolsCapped,
} from "./traces/steps.ts";

const FREE = { ...ASSUMED, suggestionMs: 0, tracingFactor: 1, sandboxStartMs: 0, retireMs: 0 };

const METHOD = [
  "The guess is right, the mode is yolo, Tab comes when the user really sent the prompt, and no file changes meanwhile.",
  "A command needs the network if the gate's table says so, or if it runs curl, wget, doppler, claude, go mod tidy or a package fetched on the spot.",
  "The sandbox is taken to stop a command that looks at other processes, leaves one running, or may write and names a path outside the project.",
  "What a script or a git hook does inside is unknown, and taken to be local. The token limit is not applied: the recordings have no counts.",
  "An expired command runs again live. A read-only one is taken to print the same then, and any other something else.",
  "The opt-ins are gh's read-only commands, which are taken to print the same on accept.",
  "Sibling calls run one after another. Recorded tool times include waits for permission, and are capped at ten minutes.",
];

interface Case {
  steps: TimedStep[];
  tabMs: number;
}

const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);

function share(cases: Case[], run: (each: Case) => Outcome): number {
  return sum(cases.map((each) => run(each).savedMs)) / (sum(cases.map(({ steps }) => liveMs(steps))) || 1);
}

function removed(cases: Case[], assumed: Assumptions, passes?: (boundary: string) => boolean): number {
  return share(cases, ({ steps, tabMs }) => play(steps, tabMs, assumed, passes));
}

/** `cost` is the further share of the wait that would go if this boundary alone were lifted. */
function boundariesOf(cases: Case[]): { reason: string; turns: number; cost: number }[] {
  const kindOf = (reason: string): string => reason.replace(/^gh \S+/, "gh");
  const met = cases.flatMap(({ steps, tabMs }) => play(steps, tabMs, ASSUMED).boundary ?? []);
  const base = removed(cases, ASSUMED);
  return Array.from(Map.groupBy(met, kindOf), ([reason, { length }]) => ({
    reason,
    turns: length,
    cost: removed(cases, ASSUMED, (boundary) => kindOf(boundary) === reason) - base,
  })).sort((a, b) => b.cost - a.cost);
}

function measure(folder: string) {
  const turns = readRecords<Turn>(folder, "turns").filter(
    (turn) => turn.end === "done" && typeof turn.think_ms === "number" && turn.prompt_kind !== "other",
  );
  const casesOf = (tier: Tier, optIns?: OptIns): Case[] =>
    turns.map((turn) => ({
      steps: limited(stepsOf(turn, tier, optIns), "guess"),
      tabMs: turn.think_ms ?? 0,
    }));
  const spec = casesOf("spec");
  const direct = casesOf("no sandbox");
  const sandbox = casesOf("sandbox");
  const policies = (assumed: Assumptions) => ({
    waitRemoved: removed(sandbox, assumed),
    noSandbox: removed(direct, assumed),
    spec: share(spec, ({ steps, tabMs }) => playWhole(steps, tabMs, assumed)),
  });
  const saved = sandbox.map(({ steps, tabMs }) => play(steps, tabMs, ASSUMED).savedMs);
  return {
    ...policies(ASSUMED),
    withOptIns: removed(casesOf("sandbox", OPT_INS), ASSUMED),
    ifNoExpiredCommandRepeats: removed(
      sandbox.map((each) => ({ ...each, steps: each.steps.map((step) => ({ ...step, repeats: false })) })),
      ASSUMED,
    ),
    turns: turns.length,
    turnsMadeSlower: saved.filter((ms) => ms < 0).length,
    withoutOverheads: policies(FREE),
    // An upper estimate: the gate alone, with nothing that a real speculation pays or is held to.
    withoutOverheadsOrLimits: removed(sandbox, FREE, (reason) =>
      /expired|limit|outside the project/.test(reason),
    ),
    byTracingFactor: Object.fromEntries(
      [1, 1.3, 2, 3.6].map((tracingFactor) => [
        `${tracingFactor}x`,
        removed(sandbox, { ...ASSUMED, tracingFactor }),
      ]),
    ),
    withFileToolsCappedAtOneSecond: removed(
      sandbox.map((each) => ({ ...each, steps: withFileToolsCapped(each.steps, 1000) })),
      ASSUMED,
    ),
    withNoBoundary: removed(sandbox, ASSUMED, () => true),
    boundaries: boundariesOf(sandbox),
    assumptions: ASSUMED,
    method: METHOD,
  };
}

function print(figures: ReturnType<typeof measure>): void {
  const percent = (fraction: number): string => `${(fraction * 100).toFixed(1)}%`;
  const row = (key: keyof typeof figures.withoutOverheads) => ({
    "wait removed": percent(figures[key]),
    "without overheads": percent(figures.withoutOverheads[key]),
  });
  console.log(
    `${figures.turns} stock follow-ups, given a correct guess; ${figures.turnsMadeSlower} made slower.`,
  );
  console.table({
    "discard at a boundary or an early Tab": row("spec"),
    "forerun, no sandbox": row("noSandbox"),
    "forerun, sandbox": row("waitRemoved"),
  });
  console.log(`With the opt-ins: ${percent(figures.withOptIns)}.`);
  console.log(`If no expired command prints the same again: ${percent(figures.ifNoExpiredCommandRepeats)}.`);
  const factors = Object.entries(figures.byTracingFactor).map(
    ([factor, each]) => `${factor} ${percent(each)}`,
  );
  console.log(`By the cost of tracing: ${factors.join(", ")}.`);
  console.log(`With file tools capped at 1 s: ${percent(figures.withFileToolsCappedAtOneSecond)}.`);
  console.log(
    `Without overheads, expiry, limits or the project's edge: ${percent(figures.withoutOverheadsOrLimits)}.`,
  );
  console.log(`With no boundary at all: ${percent(figures.withNoBoundary)}.`);
  console.table(figures.boundaries.slice(0, 15).map((each) => ({ ...each, cost: percent(each.cost) })));
  console.log([...METHOD, `Assumed: ${JSON.stringify(ASSUMED)}`].join("\n"));
}

const { values } = parseArgs({ options: { data: { type: "string" }, json: { type: "boolean" } } });
if (values.data === undefined) {
  console.error("traces: skipped; it needs --data DIR, a folder of recorded conversations");
} else if (values.json) console.log(JSON.stringify(measure(values.data)));
else print(measure(values.data));
