import type { ToolSet } from "ai";
import { Boundary } from "../../base/boundary.ts";
import type { ModelAnswer, ModelCallOptions } from "../../base/host.ts";
import { type ForkPlan, ForkPolicy } from "../kit/fork-policy.ts";
import type { Chunk } from "../kit/recorded-stream.ts";
import { assemble, isWhole } from "./assemble.ts";
import { paramsMarkedAt, withCacheMarkers } from "./cache-markers.ts";
import { answerMessage, sdkMessages } from "./messages.ts";
import {
  asError,
  type Config,
  earlyUsage,
  type Generated,
  type Message,
  type Model,
  modelName,
  type Params,
  type Request,
  type Streamed,
  type StreamPart,
  textOf,
  usageOf,
} from "./model.ts";
import type { StepSetups } from "./step-setups.ts";

/** A fork that did not stream has its whole result for a head, and no pieces. */
export type Head = Omit<Streamed, "stream"> | Generated;

/** Providers whose prompt cache holds the messages alone. */
const CACHES_WITHOUT_THINKING = /^(google|alibaba)(?!.*anthropic)/;
const THINKING_OPTIONS = /^(?!preserveThinking$).*(think|reasoning|effort)/i;
/** Parts that show the user nothing. */
const SILENT = /^(stream-start|response-metadata|text-start|reasoning-start|ping|raw)$/;

/** Makes the background calls. They go straight to the model, so nothing retries them. */
export class Forks {
  readonly #tools: ToolSet;
  readonly #fast: Model | undefined;
  readonly #steps: StepSetups;
  readonly #policy = new ForkPolicy(sdkMessages);

  constructor(tools: ToolSet, fast: Model | undefined, steps: StepSetups) {
    this.#tools = tools;
    this.#fast = fast;
    this.#steps = steps;
  }

  async call(asked: Request, options: ModelCallOptions): Promise<ModelAnswer<Message>> {
    const fork = this.#steps.fork(asked, options.purpose);
    const model = options.light ? this.#fast : fork?.main.model;
    if (!fork || !model || (options.light && modelName(model) !== asked.model))
      throw new Boundary(`the model ${asked.model} is not at hand`);
    const { main, request } = fork;
    const { history, generationConfig: config } = request;
    const remoteTool = this.#remoteTool(config);
    const plan = this.#policy.plan({ ...request, model: modelName(model) }, options, {
      stored: hasOption(config, "conversation") || hasOption(config, "thread"),
      remoteTool,
      cacheIgnoresThinking: CACHES_WITHOUT_THINKING.test(model.provider),
    });
    const instructions = history.findIndex(({ role }) => role !== "system");
    const prompt = options.light ? this.#policy.forFastModel(history, instructions, options) : [...history];
    const end = prompt.length - 1 - plan.unshared;
    const marked = paramsMarkedAt(end, {
      ...planned(plan.textOnly ? textOnly(config, remoteTool) : config, model, plan),
      prompt,
      // The main call's headers may hold credentials, which must not go to another provider.
      headers: model.provider === main.model.provider ? initiated(main.params.headers, plan) : undefined,
      abortSignal: options.signal,
    });
    const params = withCacheMarkers(model, marked, end);
    const generated = await (main.streams ? stream : generate)(model, params, options).catch((error) => {
      this.#policy.failed(modelName(model), plan, error?.statusCode);
      throw asError(error);
    });
    this.saw(model, generated);
    return { message: await answerMessage(generated, request, this.#tools), usage: usageOf(generated) };
  }

  saw(model: Model, generated: Generated): void {
    const { content, usage, finishReason } = generated;
    this.#policy.answered(modelName(model), {
      text: textOf(generated),
      reasoned: Boolean(usage.outputTokens.reasoning) || content.some(({ type }) => type === "reasoning"),
      cut: finishReason.unified === "length",
    });
  }

  #remoteTool(config: Config): string | undefined {
    const tool = config.tools?.find(
      ({ type, name }) => type === "provider" && this.#tools[name]?.isProviderExecuted !== false,
    );
    return tool?.name ?? (hasOption(config, "mcpServers") ? "MCP tools" : undefined);
  }
}

function textOnly(config: Config, remoteTool: string | undefined): Config {
  const { tools, responseFormat, toolChoice } = config;
  return {
    ...config,
    tools: remoteTool ? tools?.filter(({ type }) => type === "function") : tools,
    providerOptions: withoutOptions(config, /^mcpServers$/),
    responseFormat: responseFormat?.type === "json" ? undefined : responseFormat,
    toolChoice: toolChoice && toolChoice.type !== "none" ? { type: "auto" } : toolChoice,
  };
}

function planned(given: Config, { provider }: Model, plan: ForkPlan): Config {
  const config = { ...given };
  if (plan.thinking !== "same") {
    config.reasoning = plan.thinking === "least" ? "none" : undefined;
    config.providerOptions = withoutOptions(config, THINKING_OPTIONS);
  }
  // Anthropic requires a limit, so its client always sends one. It adds the thinking budget by itself.
  const clientsOwn = provider.includes("anthropic") ? Number.POSITIVE_INFINITY : undefined;
  const limit = plan.limit(config.maxOutputTokens ?? clientsOwn, asksToThink(config));
  return Number.isFinite(limit) ? { ...config, maxOutputTokens: limit } : config;
}

async function generate(model: Model, params: Params, { onChunk }: ModelCallOptions): Promise<Generated> {
  const result = await model.doGenerate(params);
  if (!isWhole(result)) throw new Error("the answer was cut short");
  onChunk({ type: "head", head: result } satisfies Chunk<Head, StreamPart>);
  return result;
}

async function stream(model: Model, params: Params, options: ModelCallOptions): Promise<Generated> {
  const { onUsage } = options;
  const record: (chunk: Chunk<Head, StreamPart>) => void = options.onChunk;
  // Before the end of a stream, only the provider's own events tell of usage.
  const { stream, ...head } = await model.doStream(onUsage ? { ...params, includeRawChunks: true } : params);
  record({ type: "head", head });
  const parts: StreamPart[] = [];
  let begun = false;
  try {
    for await (const part of stream) {
      const usage = part.type === "raw" ? earlyUsage(part.rawValue) : part.type === "finish" && usageOf(part);
      if (usage) onUsage?.(usage);
      if (part.type === "raw" && !params.includeRawChunks) continue;
      parts.push(part);
      const isLast = part.type === "finish" || part.type === "error";
      begun ||= !isLast && !SILENT.test(part.type);
      record({ type: "piece", piece: part, shows: begun && !isLast });
      if (isLast) record({ type: "closed" });
      if (part.type === "error") throw part.error;
    }
  } catch (error) {
    if (parts.at(-1)?.type !== "error") record({ type: "broke", error });
    throw error;
  }
  const result = assemble(parts);
  if (!result || !isWhole(result)) throw new Error("the answer was cut short");
  return result;
}

function initiated(headers: Params["headers"] = {}, { initiator }: ForkPlan): Params["headers"] {
  const name = Object.keys(headers).find((each) => each.toLowerCase() === "x-initiator");
  return name ? { ...headers, [name]: initiator } : headers;
}

function asksToThink({ reasoning = "provider-default", providerOptions = {} }: Config): boolean {
  const names = Object.values(providerOptions).flatMap(Object.keys);
  return (
    !["none", "provider-default"].includes(reasoning) || names.some((name) => THINKING_OPTIONS.test(name))
  );
}

function hasOption({ providerOptions = {} }: Config, name: string): boolean {
  return Object.values(providerOptions).some((options) => [options[name] ?? []].flat().length > 0);
}

function withoutOptions({ providerOptions = {} }: Config, names: RegExp): Config["providerOptions"] {
  return Object.fromEntries(
    Object.entries(providerOptions).map(([provider, options]) => [
      provider,
      Object.fromEntries(Object.entries(options).filter(([name]) => !names.test(name))),
    ]),
  );
}
