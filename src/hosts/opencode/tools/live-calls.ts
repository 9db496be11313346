import { setTimeout as sleep } from "node:timers/promises";
import type { ToolCall, ToolResult } from "../../../base/host.ts";
import { line, type PreviewLine } from "../../../conversation/screen/preview.ts";
import type { InTurn } from "../../../conversation/sub-agent.ts";
import { sameWork } from "../../../engine/match.ts";
import { saidIn } from "../../../engine/said.ts";
import { CallQueue } from "../../kit/call-queue.ts";
import { type WireConfig, type WireMessage, type WireRequest, wireMessages } from "../../wire/index.ts";
import type { Outcome, ToolEvent } from "../api.ts";
import type { Interceptor, Invocation } from "../permissions/interceptor.ts";
import { type AheadTools, PREDICTED } from "./ahead.ts";
import { assumedAnswer } from "./question.ts";
import { textOf } from "./tool.ts";

/** The tools that forerun must meet after their permission checks, which no hook of OpenCode's follows. */
export const WRAPPED = ["shell", "edit", "write", "patch"];
/** OpenCode's auto-approve answers at once, and nothing is gained by running past that. */
const ASKED_MS = 150;
const EFFECT_ROWS = 10;

interface LiveCall {
  call: ToolCall;
  /** `checking` lasts through OpenCode's permission checks and its questions. */
  stage: "queued" | "checking" | "running" | "served";
  /** Set once the call has ended. */
  result?: ToolResult;
}

export type Coordinator = InTurn<WireMessage, WireConfig>;

export interface LiveCallsOptions {
  forerun: Coordinator;
  interceptor: Interceptor;
  ahead: AheadTools;
  /** Whether the settings in force let forerun run past questions. */
  triesQuestions(): boolean;
  redraw(): void;
}

function isRead({ name }: ToolCall): boolean {
  return PREDICTED.has(name) && !WRAPPED.includes(name);
}

/** The calls of one of the model's answers, on their way through OpenCode. */
export class LiveCalls {
  /** The request with its answer appended, or why forerun cannot go on from it. */
  readonly answered: Promise<WireRequest | string>;
  readonly #options: LiveCallsOptions;
  readonly #served: boolean;
  readonly #queue = new CallQueue();
  /** By OpenCode's id for the call. */
  readonly #calls = new Map<string, LiveCall>();
  /** The open questions, by the id of the request for permission, or of the form that has the options. */
  readonly #questions = new Map<string, LiveCall>();
  /** Undefined while the answer streams, during which OpenCode already runs its calls. */
  #answer: WireRequest | string | undefined;
  #closed = false;

  constructor(options: LiveCallsOptions, answered: Promise<WireRequest | string>, served = false) {
    this.#options = options;
    this.#served = served;
    this.answered = answered.then((answer) => {
      this.#answer = answer;
      return answer;
    });
  }

  /** For each open question: that its call is being tried, what a yes will do, or why that is not known. */
  get effects(): Record<string, PreviewLine[]> {
    if (!this.#options.triesQuestions()) return {};
    return Object.fromEntries([...this.#questions].map(([id, live]) => [id, this.#effectOf(live)]));
  }

  async before({ id, tool: name, input }: ToolEvent): Promise<void> {
    // The calls that `execute` makes from its code have its id.
    if (this.#calls.has(id)) return;
    const live: LiveCall = { call: { id, name, args: Object(input) }, stage: "queued" };
    this.#calls.set(id, live);
    if (this.#served) await Promise.all([this.#queue.enter(id), this.answered]);
    live.stage = "checking";
    // A question retires once it is answered, and OpenCode runs its siblings meanwhile.
    if (assumedAnswer(live.call)) this.#queue.leave(id);
    else if (!WRAPPED.includes(name)) await this.#retire(live);
  }

  async execute(name: string, run: Invocation): Promise<Outcome> {
    const { interceptor, ahead } = this.#options;
    const { id, signal } = run.context;
    const live = this.#calls.get(id);
    if (live?.call.name !== name || live.stage !== "checking") return run.tool(run.input, run.context);
    // Another plugin may have rewritten the arguments.
    live.call = { id, name, args: { ...run.input } };
    const retire = (): Promise<Outcome | undefined> => this.#retire(live, signal);
    if (name !== "shell") return interceptor.runFileTool(run, "edit", retire);
    const mayBeServed = this.#served || ahead.hasRun(live.call);
    const outcome = mayBeServed ? undefined : await interceptor.runUnlessAsked(run, retire);
    return outcome ?? interceptor.runCommand(run, retire);
  }

  async after({ id, tool, result, error }: ToolEvent): Promise<void> {
    const live = this.#calls.get(id);
    if (live?.call.name !== tool) return;
    if (result && assumedAnswer(live.call)) await this.#retire(live);
    if (result) this.#options.ahead.succeeded(live.call);
    if (result && this.#served) this.#options.ahead.putInPredictedOrder(live.call, result);
    this.ended(id, result ? { text: textOf(result) } : { text: error?.message ?? "", isError: true });
  }

  /** A call that the user or another plugin refuses passes no hook afterwards. */
  ended(id: string, result: ToolResult = { text: "", isError: true }): void {
    const live = this.#calls.get(id);
    if (!live || live.result || this.#closed) return;
    const { forerun } = this.#options;
    live.result = result;
    this.#queue.leave(id);
    // A tool that is not wrapped retires before its permission checks, so its failure may be a refusal too.
    const wasCleared = live.stage === "served" || (live.stage === "running" && !isRead(live.call));
    if (result.isError && !wasCleared) forerun.refused(this.#asSaid(live));
    else if (live.stage !== "served") forerun.ran(this.#asSaid(live));
    this.tryQuestions();
  }

  async asked(requestID: string, callID: string): Promise<void> {
    const live = this.#calls.get(callID);
    if (!live) return;
    this.#questions.set(requestID, live);
    this.#options.redraw();
    await Promise.all([sleep(ASKED_MS), this.answered]);
    this.tryQuestions();
  }

  replied(requestID: string): void {
    this.#questions.delete(requestID);
    this.#options.redraw();
  }

  /** Has the calls that wait for the user run ahead. Call it whenever something that kept them back may be over. */
  tryQuestions(): void {
    const { forerun, redraw, triesQuestions } = this.#options;
    const conversation = this.#answer;
    if (this.#closed || this.#questions.size === 0) return;
    redraw();
    if (typeof conversation !== "object" || !triesQuestions() || this.#isBusy()) return;
    const results = [...this.#calls.values()].flatMap((live) =>
      live.result ? { call: this.#asSaid(live), result: live.result } : [],
    );
    for (const live of this.#questions.values()) {
      if (live.stage !== "checking" || live.result) continue;
      const assumed = assumedAnswer(live.call);
      forerun.asking({ conversation, call: this.#asSaid(live), results, assumed }).then(redraw, redraw);
    }
  }

  close(): void {
    this.#closed = true;
    this.#questions.clear();
    this.#queue.releaseAll();
  }

  async #retire(live: LiveCall, signal?: AbortSignal): Promise<Outcome | undefined> {
    if (this.#closed || live.stage !== "checking") return undefined;
    live.stage = "running";
    const recorded = await this.#options.forerun.retire(this.#asSaid(live), signal).catch(() => undefined);
    if (recorded) live.stage = "served";
    // A file tool is quick, and the calls after it were predicted over what it leaves.
    if (!PREDICTED.has(live.call.name)) this.#queue.leave(live.call.id ?? "");
    return recorded?.data as Outcome | undefined;
  }

  #effectOf(live: LiveCall): PreviewLine[] {
    const whyNot = (reason: string): PreviewLine[] => [line("faint", `Not run ahead: ${reason}`)];
    const { name } = live.call;
    if (assumedAnswer(live.call)) return this.#options.forerun.effect(this.#asSaid(live)) ?? [];
    if (!WRAPPED.includes(name)) return whyNot("only commands and edits are tried before a yes");
    // OpenCode's dialog has an edit's diff already.
    const effect = this.#options.forerun.effect(this.#asSaid(live), name === "shell" ? EFFECT_ROWS : 0);
    if (effect) return effect;
    if (typeof this.#answer === "string") return whyNot(this.#answer);
    if (this.#isBusy())
      return [line("faint", "Trying it on a private copy once the other calls have ended…")];
    return [line("heading", "Trying it on a private copy…")];
  }

  /** Whether a call that nobody is being asked about may still change the project. */
  #isBusy(): boolean {
    const asked = new Set(this.#questions.values());
    return [...this.#calls.values()].some(
      (live) => !live.result && live.stage !== "queued" && !(live.stage === "checking" && asked.has(live)),
    );
  }

  /** Gemini's calls have no ids, and OpenCode makes some up. */
  #asSaid({ call }: LiveCall): ToolCall {
    const said =
      typeof this.#answer === "object" ? saidIn(this.#answer.history.at(-1), wireMessages).calls : [];
    return said.find((each) => each.id === undefined && sameWork(each, call)) ?? call;
  }
}
