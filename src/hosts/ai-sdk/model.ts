import { gateway, type LanguageModel, wrapLanguageModel } from "ai";
import type { ModelRequest, Usage } from "../../base/host.ts";
import { object } from "../wire/json.ts";
import { anthropicUsage, geminiUsage } from "../wire/usage.ts";

// Derived from `ai`, since `@ai-sdk/provider`, which declares these types, is not a peer dependency.
export type Model = ReturnType<typeof wrapLanguageModel>;
export type Params = Parameters<Model["doGenerate"]>[0];
export type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Streamed = Awaited<ReturnType<Model["doStream"]>>;
export type StreamPart = Streamed["stream"] extends ReadableStream<infer Part> ? Part : never;
export type Message = Params["prompt"][number];

/** The options that affect an answer. Headers are left out, as they often carry a per-request id. */
export type Config = Omit<Params, "prompt" | "abortSignal" | "headers">;
export type Request = ModelRequest<Message, Config>;

/** One of the program's own calls. Forks are made the same way. */
export interface MainCall {
  model: Model;
  params: Params;
  streams: boolean;
}

export function resolveModel(model: LanguageModel): Model {
  const found =
    typeof model === "string" ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(model) : model;
  return wrapLanguageModel({ model: found, middleware: [] });
}

export function modelName({ provider, modelId }: Model): string {
  return `${provider}/${modelId}`;
}

export function requestOf(model: Model, { prompt, abortSignal, headers, ...config }: Params): Request {
  // `streamText` says false where `generateText` says nothing.
  const generationConfig = { ...config, includeRawChunks: config.includeRawChunks || undefined };
  return { model: modelName(model), generationConfig, history: prompt };
}

export function usageOf({
  usage: { inputTokens, outputTokens },
}: Pick<Generated, "usage">): Usage | undefined {
  if (inputTokens.total === undefined) return undefined;
  return {
    input: inputTokens.total,
    output: outputTokens.total ?? 0,
    cached: inputTokens.cacheRead,
    cacheWritten: inputTokens.cacheWrite || undefined,
  };
}

export function textOf({ content }: Generated): string {
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}

/** Anthropic reports the input in its first event, and Gemini the usage so far in each. */
export function earlyUsage(event: unknown): Usage | undefined {
  const { message, usageMetadata } = object(event);
  return anthropicUsage(object(object(message).usage)) ?? geminiUsage(object(usageMetadata));
}

/** An error inside a stream is a plain object, whose message `String` would lose. */
export function asError(error: unknown): unknown {
  const { message, statusCode } = Object(error);
  if (error instanceof Error || typeof message !== "string") return error;
  return Object.assign(new Error(message, { cause: error }), { statusCode });
}
