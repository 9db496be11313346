import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Forerun, PreviewLine, ToolCall, ToolResult } from "../../../index.ts";
import { callsIn } from "../../calls-in.ts";
import { type WireConfig, type WireMessage, type WireRequest, wireMessages } from "../../wire/index.ts";
import type { CallContext, Execute, Input, Outcome, Question } from "../api.ts";
import type { Gate, Passage } from "../permissions/gate.ts";
import { AHEAD_TOOLS, type ToolName } from "./ahead.ts";
import { textOf } from "./tool.ts";

/** How many calls that ran ahead are remembered. One that is forgotten runs live. */
const REMEMBERED_CALLS = 200;
/** Time for the calls before it in one answer to reach their tools, which takes longer than reaching a hook. */
const SIBLINGS_MS = 20;
/** OpenCode's auto-approve answers at once, and nothing is gained by running past that. */
const ASKED_MS = 150;
const EFFECT_ROWS = 10;

/** One answer of the model, and what has become of its calls. */
export class Round {
  readonly served: boolean;
  /** The request with its answer appended. */
  readonly conversation: Promise<WireRequest | undefined>;
  /** By OpenCode's id: calls that wait for permission, or for the call before them. */
  readonly waiting = new Map<string, ToolCall>();
  readonly ended: { call: ToolCall; result: ToolResult }[] = [];
  /** The ids that OpenCode has asked about, in the order of its dialogs. */
  readonly asked = new Set<string>();
  /** Resolves when the calls so far have had their turn to retire. */
  queue: Promise<unknown> = Promise.resolve();
  readonly #edited = new Set<string>();

  constructor(served: boolean, conversation: Promise<WireRequest | undefined>) {
    [this.served, this.conversation] = [served, conversation];
  }

  /** Whether an earlier call may edit the same file, so that this one's diff depends on it. */
  follows({ name, args }: ToolCall): boolean {
    if (AHEAD_TOOLS[name as ToolName].kind !== "write") return false;
    const file = name === "patch" ? "" : basename(String(args.path));
    const follows = this.#edited.has(file);
    this.#edited.add(file);
    return follows;
  }
}

/** Gives OpenCode's tools their recorded results, each after its own check of permission. */
export class ToolService {
  round = new Round(false, Promise.resolve(undefined));
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #gate: Gate;
  readonly #runsPastQuestions: () => boolean;
  #ahead: ToolCall[] = [];

  constructor(forerun: Forerun<WireMessage, WireConfig>, gate: Gate, runsPastQuestions: () => boolean) {
    [this.#forerun, this.#gate, this.#runsPastQuestions] = [forerun, gate, runsPastQuestions];
  }

  /** What a yes to the dialog on show will do. */
  get effect(): PreviewLine[] | undefined {
    const { asked, waiting } = this.round;
    const call = [...asked].map((id) => waiting.get(id)).find(Boolean);
    // OpenCode's dialog has an edit's diff already.
    return call && this.#forerun.effect(call, call.name === "shell" ? EFFECT_ROWS : 0);
  }

  ranAhead(call: ToolCall): void {
    this.#ahead = [...this.#ahead.slice(1 - REMEMBERED_CALLS), call];
  }

  async execute(name: ToolName, real: Execute, input: Input, context: CallContext): Promise<Outcome> {
    const { round } = this;
    const call = this.#callOf(name, input, context.id);
    if (!round.served && !this.#recordOf(call)) {
      const outcome = await this.#unlessAsked(name, real, input, context);
      if (outcome) return outcome;
    }

    // Siblings ask together, as they do live, and retire in order. Only a call that looks at a file waits sooner.
    const [before, turn] = [round.queue, Promise.withResolvers<void>()];
    const looks = name === "read" || round.follows(call);
    round.queue = before.then(() => turn.promise);
    round.waiting.set(context.id, call);
    let granted: readonly Question[];
    try {
      if (looks) await before;
      const passage = await this.#permit(name, real, input, context).finally(() =>
        round.waiting.delete(context.id),
      );
      if ("outcome" in passage && name !== "read") return passage.outcome;
      await before;
      const recorded = await this.#forerun.retire(call, context.signal).catch(() => undefined);
      if ("outcome" in passage) return passage.outcome;
      granted = passage.granted;
      if (recorded?.data) return withDiffs(recorded.data as Outcome, granted.at(-1)?.metadata?.files);
    } catch (error) {
      this.#forerun.refused(call);
      throw error;
    } finally {
      turn.resolve();
    }
    context.signal.throwIfAborted();
    return this.#gate.runGranted(real, input, context, granted);
  }

  /** A tool that forerun does not serve must find the project as the calls before it have left it. */
  async beforeOther(name: string, input: unknown, id: string): Promise<void> {
    const { round } = this;
    if (!round.served) return;
    await sleep(SIBLINGS_MS);
    const retiring = round.queue.then(() => this.#forerun.retire(this.#callOf(name, Object(input), id)));
    round.queue = retiring.catch(() => {});
    await retiring;
  }

  async ended(name: string, input: unknown, id: string, outcome: Outcome): Promise<void> {
    this.round.ended.push({ call: { id, name, args: Object(input) }, result: { text: textOf(outcome) } });
    await this.#runPast(this.round);
  }

  async asked(id: string): Promise<void> {
    const { round } = this;
    await sleep(ASKED_MS);
    round.asked.add(id);
    await this.#runPast(round);
  }

  /** Runs the real tool, unless it is about to ask a question that forerun can run past. */
  async #unlessAsked(
    name: ToolName,
    real: Execute,
    input: Input,
    context: CallContext,
  ): Promise<Outcome | undefined> {
    const { action, kind } = AHEAD_TOOLS[name];
    if ((kind !== "shell" && kind !== "write") || !this.#runsPastQuestions()) return real(input, context);
    // A call that has had another question already would have it again.
    const run = await this.#gate.until(
      real,
      input,
      context,
      (evaluation, earlier) => earlier === 0 && evaluation.action === action && evaluation.effect === "ask",
    );
    return "outcome" in run ? run.outcome : undefined;
  }

  async #permit(name: ToolName, real: Execute, input: Input, context: CallContext): Promise<Passage> {
    const gate = this.#gate;
    // The real read is as quick as serving, and it loads the AGENTS.md files above its path.
    if (name === "read") return { outcome: await real(input, context) };
    if (name === "shell") return gate.askForCommand(real, input, context);
    const run = await gate.until(real, input, context, ({ action }) => action === AHEAD_TOOLS[name].action);
    if ("outcome" in run) return run;
    await gate.ask(run.stopped);
    return { granted: [...run.passed, run.stopped] };
  }

  /** Nothing is run past a question while a sibling call may still change the project. */
  async #runPast(round: Round): Promise<void> {
    if (round.asked.size === 0) return;
    const conversation = await round.conversation;
    const calls = callsIn(conversation?.history.at(-1), wireMessages);
    if (!conversation || calls.length === 0 || round !== this.round) return;
    if (round.waiting.size + round.ended.length < calls.length) return;
    // Gemini's calls have no ids, and OpenCode makes some up.
    const asSaid = (call: ToolCall): ToolCall =>
      calls.some(({ id }) => id === call.id) ? call : Object.assign(call, { id: undefined });
    const results = round.ended.map(({ call, result }) => ({ call: asSaid(call), result }));
    for (const id of round.asked) {
      const call = round.waiting.get(id);
      if (call) await this.#forerun.asking({ conversation, call: asSaid(call), results });
    }
  }

  #callOf(name: string, args: Input, id: string): ToolCall {
    const recorded = this.#recordOf({ name, args });
    return { id: recorded && recorded.id === undefined ? undefined : id, name, args };
  }

  #recordOf({ name, args }: ToolCall): ToolCall | undefined {
    return this.#ahead.findLast((call) => call.name === name && isDeepStrictEqual(call.args, { ...args }));
  }
}

/** The diffs that OpenCode draws are those that its own tool made for the question. */
function withDiffs(outcome: Outcome, files: unknown): Outcome {
  if (!files || !("files" in Object(outcome.output))) return outcome;
  return { ...outcome, output: { ...Object(outcome.output), files }, metadata: { files } };
}
