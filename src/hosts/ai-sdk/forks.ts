import { APICallError, type ToolSet } from "ai";
import { Boundary, type ModelAnswer, type ModelCallOptions } from "../../index.ts";
import { GuessLimits } from "../guess-limits.ts";
import { assemble, isWhole } from "./assemble.ts";
import { forkMarkers } from "./cache-markers.ts";
import { answerMessage } from "./messages.ts";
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
  usageOf,
} from "./model.ts";
import type { StepSetups } from "./step-setups.ts";

/** What a fork records for replay: a whole result, or a stream's head, its parts and what broke it. */
export type Chunk =
  | { type: "generated"; result: Generated }
  | { type: "opened"; head: Omit<Streamed, "stream"> }
  | { type: "broke"; error: unknown }
  | StreamPart;

/** Providers whose prompt cache holds the messages alone, so that a guess can do without thinking. */
const CACHES_WITHOUT_THINKING = /^(google|alibaba)(?!.*anthropic)/;
const THINKING_OPTIONS = /^(?!preserveThinking$).*(think|reasoning|effort)/i;

/** Makes the background calls. They go straight to the model, so nothing retries them. */
export class Forks {
  readonly #tools: ToolSet;
  readonly #fast: Model | undefined;
  readonly #steps: StepSetups;
  readonly #limits = new GuessLimits();
  readonly #mustThink = new Set<string>();

  constructor(tools: ToolSet, fast: Model | undefined, steps: StepSetups) {
    this.#tools = tools;
    this.#fast = fast;
    this.#steps = steps;
  }

  async call(asked: Request, options: ModelCallOptions): Promise<ModelAnswer<Message>> {
    const { signal, light, purpose, maxOutputTokens } = options;
    const fork = this.#steps.fork(asked, purpose);
    const model = light ? this.#fast : fork?.main.model;
    if (!fork || !model || (light && modelName(model) !== asked.model))
      throw new Boundary(`the model ${asked.model} is not at hand`);
    const { main, request } = fork;
    const name = modelName(model);
    const config = this.#configFor(request.generationConfig, purpose);
    const unthinking =
      light || (maxOutputTokens !== undefined && CACHES_WITHOUT_THINKING.test(model.provider));
    if (unthinking) {
      config.reasoning = this.#mustThink.has(name) ? undefined : "none";
      config.providerOptions = withoutOptions(config, THINKING_OPTIONS);
    }
    if (maxOutputTokens !== undefined) {
      // Anthropic's client adds the thinking budget to the limit itself.
      const thinks = this.#mustThink.has(name) || asksToThink(config);
      config.maxOutputTokens = this.#limits.limit(name, maxOutputTokens, thinks, config.maxOutputTokens);
    }
    const params = forkMarkers(model, purpose, {
      ...config,
      prompt: [...request.history],
      // The main call's headers may hold credentials, which must not go to another provider.
      headers: model.provider === main.model.provider ? asAgent(main.params.headers) : undefined,
      abortSignal: signal,
    });
    const generated = await (main.streams ? stream : generate)(model, params, options).catch((error) => {
      // No provider says which of its models can stop thinking, other than by refusing the request.
      if (unthinking && APICallError.isInstance(error) && error.statusCode === 400) this.#mustThink.add(name);
      throw asError(error);
    });
    this.saw(model, generated);
    return { message: await answerMessage(generated, request, this.#tools), usage: usageOf(generated) };
  }

  /** Learns from an answer whether the model thinks, which a guess's output limit must allow for. */
  saw(model: Model, { content, usage, finishReason }: Generated): void {
    this.#limits.saw(modelName(model), {
      text: content.map((part) => (part.type === "text" ? part.text : "")).join(""),
      reasoned: Boolean(usage.outputTokens.reasoning) || content.some(({ type }) => type === "reasoning"),
      cut: finishReason.unified === "length",
    });
  }

  #configFor(main: Config, purpose: ModelCallOptions["purpose"]): Config {
    if (hasOption(main, "conversation")) throw new Boundary("the provider would add it to the conversation");
    const remote = this.#providerExecuted(main);
    if (remote && purpose === "speculation") throw new Boundary(`the provider runs ${remote} itself`);
    const config = { ...main };
    if (purpose === "speculation") return config;

    // A guess must be plain text, and must not make the provider run a tool.
    if (remote) {
      config.tools = config.tools?.filter(({ type }) => type === "function");
      config.providerOptions = withoutOptions(config, /^mcpServers$/);
    }
    if (config.responseFormat?.type === "json") config.responseFormat = undefined;
    if (config.toolChoice && config.toolChoice.type !== "none") config.toolChoice = { type: "auto" };
    return config;
  }

  /** Names a tool that the provider runs itself. It would have run before forerun could refuse the call. */
  #providerExecuted(config: Config): string | undefined {
    const tool = config.tools?.find(
      ({ type, name }) => type === "provider" && this.#tools[name]?.isProviderExecuted !== false,
    );
    return tool?.name ?? (hasOption(config, "mcpServers") ? "MCP tools" : undefined);
  }
}

async function generate(model: Model, params: Params, { onChunk }: ModelCallOptions): Promise<Generated> {
  const result = await model.doGenerate(params);
  if (!isWhole(result)) throw new Error("the answer was cut short");
  onChunk({ type: "generated", result } satisfies Chunk);
  return result;
}

async function stream(
  model: Model,
  params: Params,
  { onChunk, onUsage }: ModelCallOptions,
): Promise<Generated> {
  const record: (chunk: Chunk) => void = onChunk;
  // Before the end of a stream, only the provider's own events tell of usage.
  const { stream, ...head } = await model.doStream(onUsage ? { ...params, includeRawChunks: true } : params);
  record({ type: "opened", head });
  const parts: StreamPart[] = [];
  try {
    for await (const part of stream) {
      const usage = part.type === "raw" ? earlyUsage(part.rawValue) : part.type === "finish" && usageOf(part);
      if (usage) onUsage?.(usage);
      if (part.type === "raw" && !params.includeRawChunks) continue;
      parts.push(part);
      record(part);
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

/** Copilot bills each request whose `X-Initiator` header says that it came from the user. */
function asAgent(headers: Params["headers"]): Params["headers"] {
  const entries = Object.entries(headers ?? {});
  return Object.fromEntries(
    entries.map(([name, value]) => [name, /^x-initiator$/i.test(name) ? "agent" : value]),
  );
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
