import { realpathSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { LanguageModelMiddleware, Tool, ToolSet } from "ai";
import { saidIn } from "../../engine/said.ts";
import {
  type ApprovalMode,
  Forerun,
  ForerunError,
  type ForerunOptions,
  type Host,
  type HostTool,
  liveProject,
  type PreviewLine,
  type ToolCall,
  type ToolResult,
  type TurnEnd,
  type Veto,
} from "../../index.ts";
import type { Ask } from "../kit/recorded-stream.ts";
import { assemble, isWhole } from "./assemble.ts";
import { withCacheMarkers } from "./cache-markers.ts";
import { Forks } from "./forks.ts";
import { liveExecute } from "./live-tool.ts";
import { answerMessage, sdkMessages } from "./messages.ts";
import {
  asError,
  type Config,
  type Generated,
  type MainCall,
  type Message,
  type Model,
  type Request,
  requestOf,
  type Streamed,
  type StreamPart,
  textOf,
  usageOf,
} from "./model.ts";
import { servedResult, servedStream } from "./serve.ts";
import { StepSetups } from "./step-setups.ts";
import { type Ending, hostTool, Runner, resultOf, type ToolDeclaration, withProject } from "./tools.ts";

/** How much of a structured tool output is searched for file names. */
const MENTION_DEPTH = 4;
const MENTION_WIDTH = 20;

export interface SessionOptions extends ForerunOptions {
  cwd: string;
  tools: ToolSet;
  declarations: ReadonlyMap<string, ToolDeclaration>;
  fast: Model | undefined;
  rules: Pick<Host<Message>, "veto" | "denies" | "mayAsk">;
  limits: Omit<TurnEnd, "withhold">;
}

/** One model call of the program's, and the tool calls that follow from it. */
interface Step {
  model: Model;
  request: Request;
  /** The request in the form that the coordinator can match. */
  matched: Request;
  startedAt: number;
  served: boolean;
  result?: Generated;
  /** The calls that the program has asked its user about. */
  asked: ToolCall[];
  /** By call id. */
  endings: Map<string | undefined, Ending>;
}

/** Tells the coordinator where turns start and end, which the SDK shows only through its requests. */
export class Session {
  readonly forerun: Forerun<Message, Config>;
  readonly tools: ToolSet;
  readonly middleware: LanguageModelMiddleware = {
    specificationVersion: "v4",
    wrapGenerate: ({ model, params }) => this.#generate({ model, params, streams: false }),
    wrapStream: ({ model, params }) => this.#stream({ model, params, streams: true }),
  };
  readonly #options: SessionOptions;
  readonly #setups = new StepSetups();
  readonly #forks: Forks;
  readonly #root: string;
  /** The tools that the program has asked its user about. Until the first, it has not opted in to approvals. */
  readonly #askedTools = new Set<string>();
  /** Undefined between turns. */
  #step: Step | undefined;

  constructor(options: SessionOptions) {
    const { cwd, tools, declarations, fast } = options;
    this.#options = options;
    this.#root = realpathSync.native(cwd);
    this.#forks = new Forks(tools, fast, this.#setups);
    this.tools = { ...tools };
    const hostTools: Record<string, HostTool> = {};
    for (const [name, tool] of Object.entries(tools)) {
      if (!tool.execute) continue;
      const runner = new Runner(tool);
      hostTools[name] = hostTool(name, runner, declarations.get(name));
      this.tools[name] = { ...tool, execute: this.#wrap(name, runner) };
    }
    this.forerun = new Forerun(
      {
        ...options.rules,
        reportsRuns: true,
        veto: (call) => this.#veto(call),
        cwd,
        tools: hostTools,
        messages: {
          ...sdkMessages,
          // The SDK sends the results of approved calls after those of their siblings, which ran at once.
          toolResults: (results) =>
            sdkMessages.toolResults(
              results.toSorted((a, b) => Number(this.#asks(a.call)) - Number(this.#asks(b.call))),
            ),
        },
        callModel: (...args) => this.#forks.call(...args),
      },
      options,
    );
  }

  /** Ends a turn that stopped after a tool step or a failure. A turn that awaits an approval stays open. */
  async endTurn(): Promise<void> {
    const step = this.#step;
    if (!step?.result) return step && this.#end(step, undefined);
    const { answer, calls, ended } = await this.#standing(step, step.result);
    if (!calls.every(({ id }) => step.endings.has(id))) return;
    this.#end(step, ended && [answer, ...sdkMessages.toolResults(ended)]);
  }

  async asking(toolCallId: string, approvalMode?: ApprovalMode): Promise<PreviewLine[] | undefined> {
    const step = this.#step;
    const standing = step?.result && (await this.#standing(step, step.result));
    const call = standing?.calls.find(({ id }) => id === toolCallId && !step?.endings.has(id));
    if (!step || !standing || !call)
      throw new ForerunError("invalid-argument", `no tool call with the id ${toolCallId} waits for approval`);
    const { answer, ended: results } = standing;
    const conversation = this.#setups.sofar([...step.request.history, answer]);
    if (!conversation || !results) return undefined;
    step.asked.push(call);
    // The SDK has run every call that needs no approval.
    for (const { id, name } of standing.calls) if (!step.endings.has(id)) this.#askedTools.add(name);
    await this.forerun.asking({ conversation, call, results, approvalMode });
    return this.forerun.effect(call);
  }

  /** A step's answer and its calls. `ended` is undefined if a result cannot be put as the SDK will send it. */
  async #standing(
    { request, endings }: Step,
    generated: Generated,
  ): Promise<{ answer: Message; calls: ToolCall[]; ended?: { call: ToolCall; result: ToolResult }[] }> {
    const { tools } = this.#options;
    const answer = await answerMessage(generated, request, tools);
    const { calls } = saidIn(answer, sdkMessages);
    const results = calls.flatMap((call) => {
      const ending = endings.get(call.id);
      return ending
        ? resultOf(tools[call.name] as Tool, call, ending).then((result) => ({ call, result }))
        : [];
    });
    return { answer, calls, ended: await Promise.all(results).catch(() => undefined) };
  }

  #asks({ name }: ToolCall): boolean {
    return Boolean(this.#options.tools[name]?.needsApproval) || this.#askedTools.has(name);
  }

  async #veto(call: ToolCall): Promise<Veto | undefined> {
    const own = await this.#options.rules.veto?.(call);
    if (own && !own.hold && !own.asks) return own;
    if (!this.#asks(call)) return own;
    const reason = `${call.name} needs approval`;
    return this.#askedTools.size > 0 ? { reason, ...own, asks: true } : { reason };
  }

  async #generate(call: MainCall): Promise<Generated> {
    const step = await this.#begin(call);
    const result =
      (await servedResult(this.#ask(step), call)) ??
      (await this.#live(step, call, (params) => call.model.doGenerate(params)));
    await this.#answered(step, result).catch(warn);
    return result;
  }

  async #stream(call: MainCall): Promise<Streamed> {
    const step = await this.#begin(call);
    const { stream, ...head } =
      (await servedStream(this.#ask(step), call)) ??
      (await this.#live(step, call, (params) => call.model.doStream(params)));
    const parts: StreamPart[] = [];
    const watch = new TransformStream<StreamPart, StreamPart>({
      transform: async (part, controller) => {
        parts.push(part);
        if (part.type === "error") this.forerun.recordCall({ error: asError(part.error) });
        if (part.type === "finish") await this.#answered(step, assemble(parts)).catch(warn);
        controller.enqueue(part);
      },
    });
    return { ...head, stream: stream.pipeThrough(watch) };
  }

  async #begin(call: MainCall): Promise<Step> {
    await this.forerun.ready;
    const request = requestOf(call.model, call.params);
    const last = request.history.at(-1);
    const open = this.#step;
    const isRetry = !open?.result && isDeepStrictEqual(open?.request.history.at(-1), last);
    for (const call of open?.asked ?? []) if (!open?.endings.has(call.id)) this.forerun.refused(call);
    const said = last && sdkMessages.read(last);
    if (open && said?.role === "user" && !isRetry) this.forerun.submit(said.text);
    const matched = this.#setups.began(call);
    this.#step = {
      model: call.model,
      request,
      matched,
      startedAt: performance.now(),
      served: false,
      asked: [],
      endings: new Map(),
    };
    return this.#step;
  }

  #ask(step: Step): Ask {
    return async (options) => {
      step.served = (await this.forerun.answer(step.matched, options).catch(() => undefined)) !== undefined;
      return step.served;
    };
  }

  async #live<Result>(
    step: Step,
    { model, params }: MainCall,
    send: (params: MainCall["params"]) => PromiseLike<Result>,
  ): Promise<Result> {
    params.abortSignal?.throwIfAborted();
    step.startedAt = performance.now();
    try {
      return await send(withCacheMarkers(model, params));
    } catch (error) {
      this.forerun.recordCall({ error });
      throw error;
    }
  }

  async #answered(step: Step, result: Generated | undefined): Promise<void> {
    if (!result || !isWhole(result)) return;
    const { request, served, startedAt } = step;
    if (!served)
      this.forerun.recordCall({ request, usage: usageOf(result), ms: performance.now() - startedAt });
    step.result = result;
    this.#forks.saw(step.model, result);
    this.forerun.mention(textOf(result));
    if (result.content.some((part) => part.type === "tool-call" && !part.providerExecuted)) return;
    const answer = await answerMessage(result, request, this.#options.tools);
    // The SDK keeps no empty answer.
    this.#end(step, answer.content.length > 0 ? [answer] : []);
  }

  /** `added` is undefined for a turn that failed. */
  #end(step: Step, added: Message[] | undefined): void {
    if (step !== this.#step) return;
    this.#step = undefined;
    const conversation = this.#setups.ended(added && [...step.request.history, ...added]);
    this.forerun.turnEnded(conversation, this.#options.limits);
  }

  #wrap(name: string, runner: Runner): Runner["execute"] {
    const declared = this.#options.declarations.get(name);
    const read = (path: string): Promise<Buffer> => this.forerun.read(path);
    return liveExecute(name, runner, {
      retire: (call, { abortSignal, context }) => {
        const mayBeServed = this.#step?.served || this.#step?.asked.length || declared?.kind === "shell";
        // The coordinator must still hear of the call, so that no command is served ahead of it.
        if (!mayBeServed) return void this.forerun.retire(call).catch(() => {});
        if (declared && "context" in declared && !isDeepStrictEqual(context, declared.context))
          this.forerun.invalidate(`the context of ${name} is not the declared one`);
        return this.forerun.retire(call, abortSignal).catch(() => undefined);
      },
      equip: (options) =>
        withProject({ ...options }, declared, liveProject(this.#root, read, options.abortSignal)),
      ended: (call, ending) => {
        this.#step?.endings.set(call.id, ending);
        this.forerun.ran(call);
        this.forerun.mention(textsIn(ending.outputs, MENTION_DEPTH).join("\n"));
      },
    });
  }
}

/** A fault of ours must not break the program's turn. */
function warn(error: unknown): void {
  process.emitWarning(`forerun: could not end the turn: ${error}`);
}

function textsIn(value: unknown, depth: number): string[] {
  if (typeof value === "string") return [value];
  if (depth === 0 || typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return [];
  const items: unknown[] = Array.isArray(value) ? value : Object.values(value);
  return items.slice(0, MENTION_WIDTH).flatMap((item) => textsIn(item, depth - 1));
}
