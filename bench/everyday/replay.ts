// Plays one user's recorded conversations to the shipped coordinator, which decides what is guessed, run ahead and served.
import type { Host, MessageAccess, ModelRequest, ToolCall } from "../../src/base/host.ts";
import { HOST_DEFAULTS } from "../../src/hosts/settings-file.ts";
import { Forerun, type ForerunEvent, type Settings } from "../../src/index.ts";
import { ASSUMED, play } from "../traces/clock.ts";
import type { TimedStep } from "../traces/steps.ts";
import { Idle } from "./idle.ts";

/** The recordings have no token counts, so every call costs the same. */
const USAGE = { input: 50_000, cached: 48_000, output: 200 };
const TOKENS_PER_CALL = USAGE.input + USAGE.output;
const DAY_MS = 86_400_000;
const GUESS = "run the tests";
const OTHER_WORDS = "something else";

/** A recorded turn, and the guess that was made at its prompt. */
export interface Round {
  steps: readonly TimedStep[];
  finished: boolean;
  /** Undefined where the turn before did not finish, or the time between them is not known. */
  guess?: {
    /** Null if the model gave no guess. */
    rating: number | null;
    taken: boolean;
    /** From the last reply to this prompt. */
    thinkMs: number;
    /** What the agent does if it is given the guess. */
    steps: readonly TimedStep[];
  };
}

export interface Replayed {
  /** For each round: the time that Tab saved, and why its guess was not run, if it was not. */
  rounds: { savedMs: number; notRun?: string }[];
  /** Model calls that were made ahead and not used. */
  unusedCalls: number;
  /** The calls for guesses that the user took. */
  takenGuessCalls: number;
}

/** An answer and a result carry the place of their step in the turn. */
type Message =
  | { role: "user"; text: string }
  | { role: "assistant"; text: string; calls: ToolCall[]; at: number }
  | { role: "tool"; results: { id?: string }[]; at: number };

const messages: MessageAccess<Message> = {
  user: (text) => ({ role: "user", text }),
  toolResults: (results) =>
    results.map(({ call }) => ({ role: "tool", results: [{ id: call.id }], at: Number(call.args.at) })),
  read: (message) => message,
};

/** The model's answer at a step: the calls up to the next model step. */
function answerAt(steps: readonly TimedStep[], at: number): Extract<Message, { role: "assistant" }> {
  const calls: ToolCall[] = [];
  for (let next = at + 1; steps[next] && steps[next]?.runs !== "model"; next++)
    calls.push({ id: `call-${next}`, name: "recorded", args: { at: next } });
  return { role: "assistant", text: "", calls, at };
}

export async function replay(
  conversations: readonly (readonly Round[])[],
  cwd: string,
  settings: Partial<Settings> = {},
): Promise<Replayed[]> {
  const idle = new Idle();
  let rounds: readonly Round[] = [];
  let history: Message[] = [];
  const request = (): ModelRequest<Message> => ({ model: "m", generationConfig: {}, history: [...history] });
  let guessed: readonly TimedStep[] = [];
  let events: ForerunEvent[] = [];
  const host: Host<Message> = {
    cwd,
    messages,
    async callModel({ history: sent }, { purpose, signal }) {
      if (purpose === "speculation") {
        const last = sent.at(-1);
        const at = last?.role === "tool" ? last.at + 1 : 0;
        await idle.take(guessed, at, signal);
        return { message: answerAt(guessed, at), usage: USAGE };
      }
      // The last prompt is the one that asks for a guess.
      const rating = rounds[sent.filter(({ role }) => role === "user").length - 1]?.guess?.rating;
      await idle.spend(ASSUMED.suggestionMs, signal);
      const text = typeof rating === "number" ? `${rating} ${GUESS}` : "";
      return { message: { role: "assistant", text, calls: [], at: 0 }, usage: USAGE };
    },
    tools: {
      recorded: {
        kind: "pure",
        execute: ({ args }, { signal }) =>
          idle.take(guessed, Number(args.at), signal).then(() => ({ text: "" })),
      },
    },
  };
  const forerun = new Forerun(host, {
    clock: idle.clock,
    settings: { ...HOST_DEFAULTS, history: false, readCache: false, sandbox: false, ...settings },
    onEvent(event) {
      events.push(event);
      idle.hear(event);
    },
  });
  await forerun.ready;

  /** The host's own loop. The step at `lostAt` was run ahead but cannot be served, as when a commit has expired. */
  async function runTurn(prompt: string, steps: readonly TimedStep[], lostAt: number): Promise<void> {
    history.push(messages.user(prompt));
    forerun.submit(prompt);
    idle.end();
    let calls: ToolCall[] = [];
    for (const [at, step] of steps.entries()) {
      if (at === lostAt) forerun.invalidate("the work no longer holds");
      const call = calls.shift();
      if (call) {
        if (!(await forerun.retire(call))) idle.clock.advance(step.ms);
        history.push(...messages.toolResults([{ call, result: { text: "" } }]));
        continue;
      }
      const answer = answerAt(steps, at);
      if (!(await forerun.answer(request()))) {
        idle.clock.advance(step.ms);
        forerun.recordCall({ request: request(), usage: USAGE, ms: step.ms });
      }
      history.push(answer);
      calls = [...answer.calls];
    }
  }

  async function converse(): Promise<Replayed> {
    const played: Replayed["rounds"] = [];
    for (const [index, { steps, guess }] of rounds.entries()) {
      guessed = guess?.steps ?? [];
      events = [];
      if (index > 0)
        await idle.pass(guess?.thinkMs ?? 0, () =>
          forerun.turnEnded(rounds[index - 1]?.finished ? request() : undefined),
        );
      const { startMs, reached } = idle;
      const outcomeAfter = (count: number) =>
        play(steps.slice(0, count), guess?.thinkMs ?? 0, { ...ASSUMED, suggestionMs: startMs });
      const ran = events.some(({ type }) => type === "started");
      const stop = events.find((event) => event.type === "withheld" || event.type === "skipped");
      const served = ran && guess?.taken === true;
      played.push({
        savedMs: served ? outcomeAfter(reached).savedMs : 0,
        notRun: ran ? undefined : (stop?.code ?? "too-soon"),
      });
      const lostAt = served ? steps.findIndex((_, at) => at < reached && outcomeAfter(at + 1).boundary) : -1;
      await runTurn(guess?.taken ? (forerun.input.accept() ?? GUESS) : OTHER_WORDS, steps, lostAt);
    }
    // The guess after the last turn is paid for too. Its rating was not recorded.
    await idle.pass(2 * ASSUMED.suggestionMs, () =>
      forerun.turnEnded(rounds.at(-1)?.finished ? request() : undefined),
    );
    forerun.turnEnded(undefined);
    const { wastedTokens, suggestionTokens, unusedSuggestionTokens } = forerun.report().tally;
    return {
      rounds: played,
      unusedCalls: Math.round((wastedTokens + unusedSuggestionTokens) / TOKENS_PER_CALL),
      takenGuessCalls: Math.round((suggestionTokens - unusedSuggestionTokens) / TOKENS_PER_CALL),
    };
  }

  const replayed: Replayed[] = [];
  for (rounds of conversations) {
    history = [];
    forerun.reset();
    replayed.push(await converse());
    idle.clock.advance(DAY_MS);
  }
  await forerun.close();
  return replayed;
}
