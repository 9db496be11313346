import { DASHSCOPE_CACHE_HEADER, type MarkerAccess, withMarkerAt } from "../kit/cache-markers.ts";
import { type Options, optionsOf, unmarked } from "./messages.ts";
import type { Message, Model, Params } from "./model.ts";

const MESSAGES: MarkerAccess<Message, Options> = {
  find: (message) => (message.role === "system" ? undefined : markerOf(message)),
  remove: unmarked,
  put: marked,
};

/**
 * Asks DashScope to cache. A program that sets its own markers keeps them. `end` is the last message that a
 * later request will share.
 */
export function withCacheMarkers(
  { provider }: Model,
  params: Params,
  end = params.prompt.length - 1,
): Params {
  if (!provider.startsWith("alibaba")) return params;
  const { prompt } = params;
  const headers = { ...DASHSCOPE_CACHE_HEADER, ...params.headers };
  if (prompt.some(markerOf)) return { ...params, headers };
  const lastBeforeEnd = (role: Message["role"]): number =>
    prompt.slice(0, -1).findLastIndex((message) => message.role === role);
  // Older models drop a turn's reasoning at the next prompt, so only the prefix up to a prompt stays valid.
  const places = [lastBeforeEnd("system"), lastBeforeEnd("user"), end];
  const marker = { alibaba: { cacheControl: { type: "ephemeral" } } };
  return {
    ...params,
    headers,
    prompt: prompt.map((each, at) => (places.includes(at) ? marked(each, marker) : each)),
  };
}

/** The request with the program's newest marker on the message at `end`. */
export function paramsMarkedAt(end: number, params: Params): Params {
  const { prompt, providerOptions } = params;
  const { cacheControl, ...anthropic } = providerOptions?.anthropic ?? {};
  const target = prompt[end];
  if (!cacheControl || !target || end === prompt.length - 1)
    return { ...params, prompt: [...withMarkerAt(end, prompt, MESSAGES)] };
  // Anthropic applies a request-level marker to the last message, which here is our own question.
  return {
    ...params,
    prompt: prompt.with(end, marked(target, { anthropic: { cacheControl } })),
    providerOptions: { ...providerOptions, anthropic },
  };
}

function markerOf(message: Message): Options | undefined {
  return [...(message.role === "system" ? [] : message.content), message]
    .map((item) => optionsOf(item, true))
    .findLast((options) => Object.keys(options).length > 0);
}

function marked(message: Message, marker: Options): Message {
  const providerOptions = { ...message.providerOptions };
  for (const [name, options] of Object.entries(marker))
    providerOptions[name] = { ...providerOptions[name], ...options };
  return { ...message, providerOptions };
}
