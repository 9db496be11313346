// What Tab gives and costs over whole recorded conversations, with the guesses that a model really made. No command is run.
//
// Each conversation of `--data DIR` that has guesses is played, in order, to the shipped coordinator with its default
// settings, or those of `--settings JSON`. METHOD says what is assumed, and is printed with the figures.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import type { Settings } from "../src/index.ts";
import { type Guess, readGuesses, readRecords, type Turn } from "./data.ts";
import { type Replayed, type Round, replay } from "./everyday/replay.ts";
import { workOf } from "./traces/approvals.ts";
import { liveMs } from "./traces/clock.ts";
import type { TimedStep } from "./traces/steps.ts";

/** A right guess with this rating or more should never be kept from running. */
const GOOD_RATING = 0.4;
/** What a wrong guess costs depends on the turn that stands in for it, so the figures are the mean of several draws. */
const DRAWS = 5;

const METHOD = [
  "The guesses are model-predicted and model-labelled. The user takes each `same` guess when they really sent that prompt, and no other.",
  "A wrong guess does the work of a recorded stock follow-up, such as a commit, until a boundary, a limit or the user's prompt stops it.",
  "Each repository is one user, who starts with no history and has a day between conversations.",
  "Every model call costs the same, and the guess after the last turn is made but not run.",
  "Working time is model and tool time, less the waits for an approval or an answer. Work at approval prompts is left out, with its cost.",
  "The gate and the clock are those of the `traces` benchmark, with its assumptions: the mode is yolo, and there is a sandbox.",
  "A `gh` read runs ahead where it passed unasked in a mode that asks; nobody takes the offer to list one. Outside the project, only a file read before is read ahead.",
  "`ifCloseGuessesAreTaken` is an upper bound: it takes the guess's work to be the start of the turn that the user really asked for.",
];

interface Recorded {
  turns: Turn[];
  /** Each turn's steps, with the gate's verdicts. */
  work: TimedStep[][];
  guesses: Map<number, Guess>;
}

interface Setup {
  cwd: string;
  settings: Partial<Settings>;
}

const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);

/** A few recorded answers have no call and yet do not end their turn. Each gets a call that takes no time. */
function stepsIn(turn: Turn, earlier: readonly Turn[] = []): TimedStep[] {
  return workOf(turn, earlier).flatMap((step, at, all): TimedStep[] =>
    step.runs === "model" && all[at + 1]?.runs === "model" ? [step, { ms: 0, runs: "view" }] : [step],
  );
}

/** The same turns in the same order on each run, by a multiplicative generator. */
function drawing(turns: readonly TimedStep[][]): () => TimedStep[] {
  let state = 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return turns[state % turns.length] ?? [];
  };
}

function roundsOf(
  { turns, work, guesses }: Recorded,
  taken: readonly string[],
  draw: () => TimedStep[],
): Round[] {
  return turns.map((turn, index) => {
    const steps = work[index] ?? [];
    const other = draw();
    const { rating = null, label = "none" } = guesses.get(index) ?? {};
    const isTaken = taken.includes(label);
    const guess = { rating, taken: isTaken, thinkMs: turn.think_ms ?? 0, steps: isTaken ? steps : other };
    return { steps, finished: turn.end === "done", guess };
  });
}

function scored(recorded: Recorded, { rounds, unusedCalls, takenGuessCalls }: Replayed) {
  const { turns, work, guesses } = recorded;
  const good = rounds.filter((_, index) => {
    const guess = guesses.get(index);
    return guess?.label === "same" && (guess.rating ?? 0) >= GOOD_RATING;
  });
  return {
    recorded,
    workMs: sum(work.map(liveMs)),
    savedMs: sum(rounds.map(({ savedMs }) => savedMs)),
    liveCalls: sum(turns.map(({ steps }) => steps.length)),
    unusedCalls,
    takenGuessCalls,
    goodGuesses: good.length,
    blocked: good.flatMap(({ notRun }) => notRun ?? []),
  };
}

type Played = ReturnType<typeof scored>;

function figuresOf(played: Played[]) {
  const share = (part: (each: Played) => number, whole: (each: Played) => number): number =>
    sum(played.map(part)) / (sum(played.map(whole)) || 1);
  return {
    workRemoved: share(
      ({ savedMs }) => savedMs,
      ({ workMs }) => workMs,
    ),
    extraCalls: share(
      ({ unusedCalls }) => unusedCalls,
      ({ liveCalls }) => liveCalls,
    ),
    rightGuessesBlocked: share(
      ({ blocked }) => blocked.length,
      ({ goodGuesses }) => goodGuesses,
    ),
    takenGuessCalls: share(
      ({ takenGuessCalls }) => takenGuessCalls,
      ({ liveCalls }) => liveCalls,
    ),
  };
}

async function measure(folder: string, { cwd, settings }: Setup) {
  const turns = readRecords<Turn>(folder, "turns");
  const turnsOf = Map.groupBy(turns, ({ session }) => session);
  const guessesOf = Map.groupBy(readGuesses(folder), ({ session }) => session);
  const conversations = Array.from(guessesOf, ([session, guesses]): Recorded => {
    const recorded = turnsOf.get(session);
    if (!recorded) throw new Error(`guesses.jsonl names ${session}, which turns.jsonl.gz lacks`);
    const work = recorded.map((turn, index) => stepsIn(turn, recorded.slice(0, index)));
    return { turns: recorded, work, guesses: new Map(guesses.map((guess) => [guess.turn, guess])) };
  });
  const stock = turns.filter(
    (turn) => turn.end === "done" && turn.think_ms !== null && turn.prompt_kind !== "other",
  );
  const wrongWork = (stock.length > 0 ? stock : turns).map((turn) => stepsIn(turn));
  /** Each of `users` is one user's conversations. They take the guesses that have one of these labels. */
  const playAll = async (users: Recorded[][], taken = ["same"]): Promise<Played[]> => {
    const draw = drawing(wrongWork);
    const played: Played[] = [];
    for (const own of Array.from({ length: DRAWS }, () => users).flat()) {
      const replayed = await replay(
        own.map((each) => roundsOf(each, taken, draw)),
        cwd,
        settings,
      );
      played.push(...replayed.map((each, index) => scored(own[index] as Recorded, each)));
    }
    return played;
  };
  const users = [...Map.groupBy(conversations, ({ turns }) => turns[0]?.source).values()];
  const played = await playAll(users);
  const blocked = Map.groupBy(
    played.flatMap((each) => each.blocked),
    (code) => code,
  );
  return {
    ...figuresOf(played),
    conversations: conversations.length,
    /** Every second conversation, from the first and from the second. */
    halves: [0, 1].map((half) =>
      figuresOf(played.filter(({ recorded }) => conversations.indexOf(recorded) % 2 === half)),
    ),
    ifEachIsAUsersFirst: figuresOf(await playAll(conversations.map((each) => [each]))),
    ifCloseGuessesAreTaken: figuresOf(await playAll(users, ["same", "close"])),
    blockedBy: Object.fromEntries(Array.from(blocked, ([code, { length }]) => [code, length / DRAWS])),
    method: METHOD,
  };
}

function print(figures: Awaited<ReturnType<typeof measure>>): void {
  const percent = (fraction: number): string => `${(fraction * 100).toFixed(1)}%`;
  const row = (each: ReturnType<typeof figuresOf>) => ({
    "work removed": percent(each.workRemoved),
    "extra calls": percent(each.extraCalls),
    "right guesses blocked": percent(each.rightGuessesBlocked),
    "calls for taken guesses": percent(each.takenGuessCalls),
  });
  console.table({
    [`${figures.conversations} conversations`]: row(figures),
    ...Object.fromEntries(figures.halves.map((half, index) => [`half ${index + 1}`, row(half)])),
    "if each is a user's first": row(figures.ifEachIsAUsersFirst),
    "if close guesses are taken": row(figures.ifCloseGuessesAreTaken),
  });
  console.log(
    [`Right guesses blocked, by cause: ${JSON.stringify(figures.blockedBy)}`, ...METHOD].join("\n"),
  );
}

const { values } = parseArgs({
  options: {
    data: { type: "string" },
    json: { type: "boolean" },
    settings: { type: "string", default: "{}" },
  },
});
if (values.data === undefined) {
  console.error("everyday: skipped; it needs --data DIR, a folder of recorded conversations");
} else {
  const cwd = mkdtempSync(join(tmpdir(), "forerun-everyday-"));
  process.env.FORERUN_STATE_DIR = join(cwd, "state");
  const figures = await measure(values.data, { cwd, settings: JSON.parse(values.settings) }).finally(() =>
    rmSync(cwd, { recursive: true }),
  );
  if (values.json) console.log(JSON.stringify(figures));
  else print(figures);
}
