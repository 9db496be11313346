import { setTimeout as sleep } from "node:timers/promises";
import type { ToolCall, ToolResult } from "../../base/host.ts";
import { line, type PreviewLine } from "../../conversation/screen/preview.ts";
import type { InTurn } from "../../conversation/sub-agent.ts";
import { sameWork } from "../../engine/match.ts";
import { saidIn } from "../../engine/said.ts";
import type { CallResult } from "../../engine/seed.ts";
import { CallQueue } from "../kit/call-queue.ts";
import { object, without } from "../wire/json.ts";
import { wireMessages } from "../wire/messages.ts";
import { choiceOf, isChoice } from "./choices.ts";
import { detailsOf } from "./messages.ts";
import type { Block, Facts, Outcome } from "./mod/protocol.ts";
import type { Message, Request, Setup } from "./request.ts";
import { foresee, foreseeCommand } from "./self-check.ts";
import { type AheadTools, PREDICTED } from "./tools/ahead.ts";

const EFFECT_ROWS = 10;
/** A call waits this long at most for an earlier one, so that they end in the predicted order. */
const ORDER_MS = 300;

export type Coordinator = InTurn<Message, Setup>;

interface LiveCall {
  stage: "checking" | "asked" | "running" | "served" | "ended";
  /** The arguments that the dialog asks about. */
  asked?: unknown;
  /** What forerun would have predicted, for a file tool that has begun. */
  foreseen?: Promise<ToolResult>;
  /** The call as it was given to `retire`. */
  call?: ToolCall;
}

export interface LiveCallsOptions {
  forerun: Coordinator;
  ahead: AheadTools;
  facts(): Facts;
  /** Whether the settings let forerun run past questions. */
  triesQuestions(): boolean;
  redraw(): void;
}

/** The calls of one of the model's answers, on their way through Claude Code. */
export class LiveCalls {
  request: Request | undefined;
  /** The request with its answer, or why forerun cannot go on from it. Undefined while the answer streams. */
  answered: Request | string | undefined;
  /** Whether later steps may have been run ahead, on the assumption that the calls end in their order. */
  isAhead = false;
  readonly #options: LiveCallsOptions;
  /** Whether the engine heard of a call only after it had run. */
  #isLate = false;
  readonly #queue = new CallQueue();
  readonly #calls = new Map<string, LiveCall & { turn: Promise<void> }>();
  /** In the order of their ends. Claude Code begins a call while its answer still streams. */
  readonly #ends: { id: string; outcome: Outcome }[] = [];

  constructor(options: LiveCallsOptions) {
    this.#options = options;
  }

  /** False if a file tool's result would be predicted from files that may have changed since. */
  get isCheckable(): boolean {
    return !this.#isLate || [...this.#calls.keys()].every((id) => this.#said(id)?.name === "Bash");
  }

  has(id: string | undefined): boolean {
    return this.#calls.has(id ?? "");
  }

  isAsked({ id = "" }: ToolCall): boolean {
    return this.#calls.get(id)?.stage === "asked";
  }

  isChoice(id: string): boolean {
    return isChoice(this.#said(id)?.name ?? "");
  }

  /** For each open dialog: that its call is being tried, what a yes will do, or why that is not known. */
  get effects(): [string, PreviewLine[]][] {
    if (!this.#options.triesQuestions()) return [];
    return this.#withStage("asked").map(([id]) => [id, this.#effectOf(id)]);
  }

  called(id: string, isLate: boolean): void {
    this.#isLate ||= isLate;
    this.#calls.set(id, { stage: "checking", turn: this.#queue.enter(id) });
  }

  asked(id: string, input: unknown): void {
    const live = this.#calls.get(id);
    if (live?.stage !== "checking") return;
    live.stage = "asked";
    live.asked = input;
    this.isAhead = true;
    this.tryQuestions();
  }

  /** The call has been allowed. Gives what to answer it with, or nothing if Claude Code is to run it. */
  async run(id: string, name: string, input: Block, signal: AbortSignal): Promise<Block | undefined> {
    const live = this.#calls.get(id);
    if (!live) return undefined;
    const call = this.#saidAs(id, input) ?? { id, name, args: argumentsOf(name, input) };
    live.stage = "running";
    live.call = call;
    this.#options.redraw();
    if (this.isAhead && (name === "Read" || name === "Bash"))
      await Promise.race([live.turn, sleep(ORDER_MS)]);
    const result = await this.#options.forerun.retire(call, signal);
    if (result) live.stage = "served";
    else if (PREDICTED.get(name)?.kind === "write") {
      // The self-check needs the file as it is before the change.
      live.foreseen = this.#foresee(call);
      await live.foreseen;
    }
    return result && detailsOf(result).served;
  }

  ended(id: string, outcome: Outcome): void {
    const live = this.#calls.get(id);
    if (!live) return;
    const { forerun } = this.#options;
    const call = live.call ?? this.#said(id);
    if (call && live.stage === "asked") forerun.refused(call);
    else if (call && live.stage === "running") forerun.ran(call);
    if (call && call.name !== "Bash") live.foreseen ??= this.#foresee(call);
    live.stage = "ended";
    this.#ends.push({ id, outcome });
    this.#queue.leave(id);
    this.tryQuestions();
  }

  /** What forerun would have predicted for the calls that have ended. */
  foreseen(): Promise<CallResult[]> {
    const ends = this.#ends.flatMap(({ id, outcome }) => {
      const call = this.#said(id);
      return call ? { call, outcome, foreseen: this.#calls.get(id)?.foreseen } : [];
    });
    return Promise.all(
      ends.map(async ({ call, outcome, foreseen }, place) => {
        const result =
          call.name === "Bash" ? foreseeCommand(call, outcome) : await (foreseen ?? this.#foresee(call));
        const data = { ...detailsOf(result), place };
        return { call, result: this.#options.ahead.screened(call, { ...result, data }) };
      }),
    );
  }

  /** Has the calls that wait for the user run ahead. Call it whenever something that kept them back may be over. */
  tryQuestions(): void {
    const { forerun, redraw, triesQuestions } = this.#options;
    const conversation = this.answered;
    redraw();
    if (typeof conversation !== "object" || !triesQuestions() || this.#withStage("asked").length === 0)
      return;
    void this.foreseen().then((results) => {
      if (this.#isBusy || results.length !== this.#ends.length) return;
      for (const [id, { asked }] of this.#withStage("asked")) {
        const call = this.#saidAs(id, asked);
        const choice = call && isChoice(call.name) ? choiceOf(call, asked, conversation) : undefined;
        if (call && typeof choice !== "string")
          forerun
            .asking({ conversation, call, results: results.map(this.#asEnded), ...choice })
            .then(redraw, redraw);
      }
    });
  }

  close(): void {
    this.#calls.clear();
    this.#queue.releaseAll();
  }

  /** The real text takes the place of the predicted one. */
  readonly #asEnded = ({ call, result }: CallResult): CallResult => {
    const { text = "", isError } = this.#ends.find(({ id }) => id === call.id)?.outcome ?? {};
    return { call, result: { ...result, text, isError } };
  };

  get #isBusy(): boolean {
    return this.#withStage("running").length + this.#withStage("served").length > 0;
  }

  #withStage(stage: LiveCall["stage"]): [string, LiveCall][] {
    return [...this.#calls].filter(([, live]) => live.stage === stage);
  }

  #said(id: string): ToolCall | undefined {
    const answer = typeof this.answered === "object" ? this.answered.history.at(-1) : undefined;
    return saidIn(answer, wireMessages).calls.find((call) => call.id === id);
  }

  /** Undefined if a hook has rewritten the call. */
  #saidAs(id: string, input: unknown): ToolCall | undefined {
    const said = this.#said(id);
    if (said && isChoice(said.name)) return said;
    return said && sameWork(said, { ...said, args: argumentsOf(said.name, input) }) ? said : undefined;
  }

  #foresee(call: ToolCall): Promise<ToolResult> {
    const conversation = typeof this.answered === "object" ? this.answered : this.request;
    return foresee(call, conversation && { conversation, facts: this.#options.facts() });
  }

  #effectOf(id: string): PreviewLine[] {
    const whyNot = (reason: string): PreviewLine[] => [line("faint", `Not run ahead: ${reason}`)];
    if (typeof this.answered === "string") return whyNot(this.answered);
    const said = this.#said(id);
    if (said && !this.#saidAs(id, this.#calls.get(id)?.asked)) return whyNot("a hook has rewritten the call");
    const choice =
      said &&
      this.answered &&
      isChoice(said.name) &&
      choiceOf(said, this.#calls.get(id)?.asked, this.answered);
    if (typeof choice === "string") return whyNot(choice);
    // Claude Code's dialog has an edit's diff already.
    const effect = said && this.#options.forerun.effect(said, said.name === "Bash" ? EFFECT_ROWS : 0);
    if (effect) return effect;
    return [
      line("faint", `Trying it on a private copy${this.#isBusy ? " once the other calls have ended" : ""}…`),
    ];
  }
}

function argumentsOf(tool: string, input: unknown): ToolCall["args"] {
  return tool === "Bash" ? without(object(input), /^description$/) : object(input);
}
