// The share of the work in recorded turns that running through approval prompts removes. No command is run.
//
// It replays the turns of `--data DIR` on a virtual clock, through the shipped gate, limits and rule for approved
// programs. METHOD says what is assumed, and is printed with the figures.
import { parseArgs } from "node:util";
import { readRecords, type Turn } from "./data.ts";
import { playApprovals, type Work, withApprovals } from "./traces/approvals.ts";
import { ASSUMED, type Assumptions, liveMs } from "./traces/clock.ts";
import { withFileToolsCapped } from "./traces/steps.ts";

const TARGET = 0.06;
const FREE = { ...ASSUMED, tracingFactor: 1, sandboxStartMs: 0, retireMs: 0 };

const METHOD = [
  "The prompts are inferred, from a refusal or a wait of over 3 s that the tool cannot explain, and come mostly from one repository.",
  "Work is model and tool time, less dwell and less the wait for an answer to a question, in turns whose mode is default or acceptEdits.",
  "Each answer comes as long after its question as it really did, the gate's mode is yolo, and no file changes meanwhile.",
  "A question starts a trace, which grows while its head retires. It ends at a boundary, at a refusal, or when the host catches up with it.",
  "A command that names a path outside the project is held if it is read-only, and a boundary otherwise. The other stops are those of `traces`.",
  "The shipped rule decides whose output reaches the model early. It hears each answer, in the recordings' order, and a repository is one project.",
  "A command with no recorded prompt is taken to pass unasked, in a host whose rules forerun cannot read. Two other readings are given too.",
  "The token limit and the budget are not applied: the recordings have no counts. Sibling calls run one after another.",
];

const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);
const asks = ({ steps }: Work): boolean => steps.some(({ call }) => call?.approval);

function removed(turns: Work[], assumed: Assumptions, passes?: (boundary: string) => boolean): number {
  const saved = turns.filter(asks).map((work) => playApprovals(work, assumed, passes).savedMs);
  return sum(saved) / (sum(turns.map(({ steps }) => liveMs(steps))) || 1);
}

function measure(folder: string) {
  const recorded = readRecords<Turn>(folder, "turns").filter(
    ({ mode }) => mode === "default" || mode === "acceptEdits",
  );
  const turns = withApprovals(recorded);
  const prompts = recorded.flatMap(({ source, steps }) =>
    steps.flatMap(({ calls }) => calls.flatMap(({ approval }) => (approval ? { source, ...approval } : []))),
  );
  const bySource = [...Map.groupBy(prompts, ({ source }) => source).values()].map(({ length }) => length);
  const played = turns.map((work) => playApprovals(work, ASSUMED));
  const workRemoved = removed(turns, ASSUMED);
  const kindOf = (reason: string): string => reason.replace(/^gh \S+/, "gh");
  const met = Map.groupBy(
    played.flatMap(({ boundaries }) => boundaries),
    kindOf,
  );
  return {
    workRemoved,
    target: TARGET,
    turns: turns.length,
    turnsWithPrompt: turns.filter(asks).length,
    turnsMadeSlower: played.filter(({ savedMs }) => savedMs < 0).length,
    prompts: prompts.length,
    promptsFromOneRepository: Math.max(0, ...bySource),
    inTurnsWithPrompt: removed(turns.filter(asks), ASSUMED),
    ifRulesCanBeRead: removed(withApprovals(recorded, { unprompted: "allowed" }), ASSUMED),
    ifAllWereAsked: removed(withApprovals(recorded, { unprompted: "quick yes" }), ASSUMED),
    withoutOverheads: removed(turns, FREE),
    withoutOverheadsOrBoundaries: removed(turns, FREE, () => true),
    withFileToolsCappedAtOneSecond: removed(
      turns.map((work) => ({ ...work, steps: withFileToolsCapped(work.steps, 1000) })),
      ASSUMED,
    ),
    byTracingFactor: Object.fromEntries(
      [1, 1.3, 2, 3.6].map((tracingFactor) => [
        `${tracingFactor}x`,
        removed(turns, { ...ASSUMED, tracingFactor }),
      ]),
    ),
    // `cost` is the further share of the work that would go if this boundary alone were lifted.
    boundaries: Array.from(met, ([reason, { length }]) => ({
      reason,
      traces: length,
      cost: removed(turns, ASSUMED, (boundary) => kindOf(boundary) === reason) - workRemoved,
    })).sort((a, b) => b.cost - a.cost),
    assumptions: ASSUMED,
    method: METHOD,
  };
}

function print(figures: ReturnType<typeof measure>): void {
  const percent = (fraction: number): string => `${(fraction * 100).toFixed(1)}%`;
  console.log(
    `${figures.turns} turns in modes that ask; ${figures.turnsWithPrompt} have a prompt, and ${figures.turnsMadeSlower} are made slower.`,
  );
  console.log(`${figures.prompts} prompts, ${figures.promptsFromOneRepository} of them from one repository.`);
  const rows = {
    [`work removed (target: ${percent(TARGET)})`]: figures.workRemoved,
    "in turns that have a prompt": figures.inTurnsWithPrompt,
    "if the host's rules can be read": figures.ifRulesCanBeRead,
    "if every other command had a quick yes": figures.ifAllWereAsked,
    "with file tools capped at 1 s": figures.withFileToolsCappedAtOneSecond,
    "without overheads": figures.withoutOverheads,
    "without overheads or boundaries": figures.withoutOverheadsOrBoundaries,
    ...Object.fromEntries(
      Object.entries(figures.byTracingFactor).map(([key, each]) => [`tracing at ${key}`, each]),
    ),
  };
  console.table(Object.fromEntries(Object.entries(rows).map(([name, each]) => [name, percent(each)])));
  console.table(figures.boundaries.slice(0, 10).map((each) => ({ ...each, cost: percent(each.cost) })));
  console.log([...METHOD, `Assumed: ${JSON.stringify(ASSUMED)}`].join("\n"));
}

const { values } = parseArgs({ options: { data: { type: "string" }, json: { type: "boolean" } } });
if (values.data === undefined) {
  console.error("approvals: skipped; it needs --data DIR, a folder of recorded conversations");
} else if (values.json) console.log(JSON.stringify(measure(values.data)));
else print(measure(values.data));
