import type { ModelCallOptions } from "../../index.ts";
import { type Options, optionsOf, unmarked } from "./messages.ts";
import type { Message, Model, Params } from "./model.ts";

/**
 * DashScope caches only where a request asks for it. A program that sets its own markers keeps them.
 * `end` is the last message that a later request will share.
 */
export function withCacheMarkers(
  { provider }: Model,
  params: Params,
  end = params.prompt.length - 1,
): Params {
  if (!provider.startsWith("alibaba")) return params;
  const { prompt } = params;
  const headers = { "X-DashScope-CacheControl": "enable", ...params.headers };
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

/**
 * A fork's history has the program's cache markers where its last request left them. The newest marker moves
 * to the last message that the next request will share, as the program would move it. In a request for a
 * suggestion, that is the message before our own question.
 */
export function forkMarkers(model: Model, purpose: ModelCallOptions["purpose"], params: Params): Params {
  const prompt = [...params.prompt];
  const end = prompt.length - (purpose === "suggestion" ? 2 : 1);
  const from = prompt.findLastIndex((message) => message.role !== "system" && markerOf(message));
  const [source, target] = [prompt[from], prompt[end]];
  let { providerOptions } = params;
  if (purpose === "suggestion" && target && providerOptions?.anthropic?.cacheControl) {
    // Anthropic applies a request-level marker to the last message, which here is our own question.
    const { cacheControl, ...anthropic } = providerOptions.anthropic;
    prompt[end] = marked(target, { anthropic: { cacheControl } });
    providerOptions = { ...providerOptions, anthropic };
  } else if (source && target && from < end) {
    prompt[from] = unmarked(source);
    prompt[end] = marked(target, markerOf(source) ?? {});
  }
  return withCacheMarkers(model, { ...params, prompt, providerOptions }, end);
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
