import { gateway, type LanguageModel, wrapLanguageModel } from "ai";
import type { ModelRequest, Usage } from "../../base/host.ts";

// Derived from `ai`, since the package that declares them is not a peer.
export type Model = ReturnType<typeof wrapLanguageModel>;
export type Params = Parameters<Model["doGenerate"]>[0];
export type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Streamed = Awaited<ReturnType<Model["doStream"]>>;
export type StreamPart = Streamed["stream"] extends ReadableStream<infer Part> ? Part : never;
export type Message = Params["prompt"][number];

/** The options that affect an answer. Headers are left out, as they often carry a per-request id. */
export type Config = Omit<Params, "prompt" | "abortSignal" | "headers">;
export type Request = ModelRequest<Message, Config>;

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

export function usageOf({ usage: { inputTokens, outputTokens } }: Generated): Usage | undefined {
  if (inputTokens.total === undefined) return undefined;
  return { input: inputTokens.total, output: outputTokens.total ?? 0, cached: inputTokens.cacheRead };
}
