import type { Api, Message, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ModelRegistry } from "@earendil-works/pi-coding-agent";
import { Boundary } from "../../base/boundary.ts";
import type { ModelAnswer, ModelCallOptions, ModelRequest } from "../../base/host.ts";
import { withCacheMarkers } from "./dashscope.ts";
import { fromPiUsage } from "./messages.ts";

/** The options that affect an answer. pi keeps the system prompt and the tools among the messages. */
export type PiConfig = Pick<
  SimpleStreamOptions,
  "reasoning" | "thinkingBudgets" | "temperature" | "maxTokens" | "toolChoice" | "samplingParams"
>;
export type PiRequest = ModelRequest<Message, PiConfig>;

/** One of pi's own requests, as its provider received it. */
export interface MainCall {
  model: Model<Api>;
  options: SimpleStreamOptions;
  request: PiRequest;
}

export function modelName({ provider, id }: Model<Api>): string {
  return `${provider}/${id}`;
}

export function mainCall(
  model: Model<Api>,
  messages: readonly Message[],
  options: SimpleStreamOptions,
): MainCall {
  const { reasoning, thinkingBudgets, temperature, maxTokens, toolChoice, samplingParams } = options;
  const generationConfig = { reasoning, thinkingBudgets, temperature, maxTokens, toolChoice, samplingParams };
  return { model, options, request: { model: modelName(model), generationConfig, history: [...messages] } };
}

/** Makes a background call that is `main` but for its messages, or a plain one on another model. */
export async function callFork(
  registry: ModelRegistry,
  main: MainCall,
  request: PiRequest,
  { signal, light, onChunk }: ModelCallOptions,
): Promise<ModelAnswer<Message>> {
  const chosen = light ? registry.getAll().find((model) => modelName(model) === request.model) : main.model;
  if (!chosen) throw new Boundary(`the model ${request.model} is gone`);
  const { identity, timeoutMs, onPayload } = main.options;
  const inherited = light ? { identity, timeoutMs, onPayload } : await refreshed(registry, main);
  const [model, options] = withCacheMarkers(chosen, {
    ...inherited,
    signal,
    maxRetries: 0,
    disableContinuation: true,
  });
  const stream = registry.streamSimple(model, { messages: [...request.history] }, options);
  for await (const event of stream) if (event.type !== "error") onChunk(event);
  const message = await stream.result();
  if (message.stopReason === "error" || message.stopReason === "aborted")
    throw new Error(message.errorMessage ?? message.stopReason);
  // pi's own loop does the same, and some providers read it from the history.
  message.thinkingLevel = options.reasoning ?? "off";
  return { message, usage: fromPiUsage(message.usage) };
}

/** Credentials may have expired since. `onPayload` stays, as what it rewrites is part of the cached prefix. */
async function refreshed(
  registry: ModelRegistry,
  { model, options }: MainCall,
): Promise<SimpleStreamOptions> {
  const auth = await registry.getApiKeyAndHeaders(model);
  if (!auth.ok) throw new Error(auth.error);
  const { apiKey, env, onResponse, onProviderStreamEvent, telemetry, ...rest } = options;
  return { ...rest, headers: { ...options.headers, ...auth.headers } };
}
