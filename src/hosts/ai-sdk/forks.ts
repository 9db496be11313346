import { APICallError, type ToolSet } from "ai";
import { Boundary } from "../../base/boundary.ts";
import type { ModelAnswer, ModelCallOptions } from "../../base/host.ts";
import { assemble, isWhole } from "./assemble.ts";
import { withCacheMarkers } from "./dashscope.ts";
import { answerMessage } from "./messages.ts";
import {
  type Config,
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

/** What a fork records for replay: a whole result, or a stream's head, its parts and what broke it. */
export type Chunk =
  | { type: "generated"; result: Generated }
  | { type: "opened"; head: Omit<Streamed, "stream"> }
  | { type: "broke"; error: unknown }
  | StreamPart;

/** One of the program's own calls. Forks are made the same way. */
export interface MainCall {
  model: Model;
  params: Params;
  streams: boolean;
}

/** Makes the background calls. They go straight to the model, so nothing retries them. */
export class Forks {
  main: MainCall | undefined;
  readonly #tools: ToolSet;
  readonly #fast: Model | undefined;
  #fastMustThink = false;

  constructor(tools: ToolSet, fast: Model | undefined) {
    this.#tools = tools;
    this.#fast = fast;
  }

  async call(request: Request, options: ModelCallOptions): Promise<ModelAnswer<Message>> {
    const { signal, light, onChunk } = options;
    const { main } = this;
    const model = light ? this.#fast : main?.model;
    if (!main || !model || modelName(model) !== request.model)
      throw new Boundary(`the model ${request.model} is not at hand`);
    const params = withCacheMarkers(model, {
      ...this.#configFor(request.generationConfig, options),
      prompt: [...request.history],
      // They may hold one provider's credentials.
      headers: model.provider === main.model.provider ? main.params.headers : undefined,
      abortSignal: signal,
    });
    const generated = await (main.streams ? stream : generate)(model, params, onChunk).catch((error) => {
      // No provider says which of its models can stop thinking, other than by refusing the request.
      this.#fastMustThink ||= light && APICallError.isInstance(error) && error.statusCode === 400;
      throw error;
    });
    return { message: await answerMessage(generated, request, this.#tools), usage: usageOf(generated) };
  }

  #configFor(main: Config, { purpose, light }: ModelCallOptions): Config {
    if (hasOption(main, "conversation")) throw new Boundary("the provider would add it to the conversation");
    const remote = this.#providerExecuted(main);
    if (remote && purpose === "speculation") throw new Boundary(`the provider runs ${remote} itself`);
    const config = { ...main };
    if (light) {
      config.reasoning = this.#fastMustThink ? undefined : "none";
      config.providerOptions = withoutOptions(config, /think|reasoning|effort/i);
    }
    if (purpose === "speculation") return config;

    // A guess is plain text, and must set nothing off.
    if (remote) {
      config.tools = config.tools?.filter(({ type }) => type === "function");
      config.providerOptions = withoutOptions(config, /^mcpServers$/);
    }
    if (config.responseFormat?.type === "json") config.responseFormat = undefined;
    if (config.toolChoice && config.toolChoice.type !== "none") config.toolChoice = { type: "auto" };
    return config;
  }

  /** Such a tool has run before any gate sees the call. */
  #providerExecuted(config: Config): string | undefined {
    const tool = config.tools?.find(
      ({ type, name }) => type === "provider" && this.#tools[name]?.isProviderExecuted !== false,
    );
    return tool?.name ?? (hasOption(config, "mcpServers") ? "MCP tools" : undefined);
  }
}

async function generate(model: Model, params: Params, record: (chunk: Chunk) => void): Promise<Generated> {
  const result = await model.doGenerate(params);
  if (!isWhole(result)) throw new Error("the answer was cut short");
  record({ type: "generated", result });
  return result;
}

async function stream(model: Model, params: Params, record: (chunk: Chunk) => void): Promise<Generated> {
  const { stream, ...head } = await model.doStream(params);
  record({ type: "opened", head });
  const parts: StreamPart[] = [];
  try {
    for await (const part of stream) {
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
