import { isMarked } from "./messages.ts";
import type { Message, Model, Params } from "./model.ts";

/** DashScope caches only where a request asks for it. A program that sets its own markers keeps them. */
export function withCacheMarkers({ provider }: Model, params: Params): Params {
  if (!provider.startsWith("alibaba")) return params;
  const { prompt } = params;
  const headers = { "X-DashScope-CacheControl": "enable", ...params.headers };
  const hasOwn = prompt.some(
    (message) => isMarked(message) || (message.role !== "system" && message.content.some(isMarked)),
  );
  if (hasOwn) return { ...params, headers };
  const lastBeforeEnd = (role: Message["role"]): number =>
    prompt.slice(0, -1).findLastIndex((message) => message.role === role);
  // Older models drop a turn's reasoning once another prompt follows, so only up to a prompt is sure to last.
  const places = [lastBeforeEnd("system"), lastBeforeEnd("user"), prompt.length - 1];
  return {
    ...params,
    headers,
    prompt: prompt.map((each, at) => (places.includes(at) ? marked(each) : each)),
  };
}

function marked(message: Message): Message {
  const alibaba = { ...message.providerOptions?.alibaba, cacheControl: { type: "ephemeral" } };
  return { ...message, providerOptions: { ...message.providerOptions, alibaba } };
}
