import type { Usage } from "../../base/host.ts";
import { type Json, number, object } from "./json.ts";

/** `input_tokens` leaves out what the cache read or wrote. */
export function anthropicUsage(usage: Json): Usage | undefined {
  const uncached = number(usage.input_tokens);
  if (uncached === undefined) return undefined;
  const cached = number(usage.cache_read_input_tokens);
  const cacheWritten = number(usage.cache_creation_input_tokens) || undefined;
  const input = uncached + (cached ?? 0) + (cacheWritten ?? 0);
  return { input, output: number(usage.output_tokens) ?? 0, cached, cacheWritten };
}

export function geminiUsage(usage: Json): Usage | undefined {
  const input = number(usage.promptTokenCount);
  if (input === undefined) return undefined;
  const output = (number(usage.candidatesTokenCount) ?? 0) + (number(usage.thoughtsTokenCount) ?? 0);
  return { input, output, cached: number(usage.cachedContentTokenCount) };
}

/** For both of OpenAI's formats. DeepSeek has a name of its own for cache reads, and DashScope for writes. */
export function openAiUsage(usage: Json): Usage | undefined {
  const input = number(usage.prompt_tokens ?? usage.input_tokens);
  if (input === undefined) return undefined;
  const details = object(usage.prompt_tokens_details ?? usage.input_tokens_details);
  return {
    input,
    output: number(usage.completion_tokens ?? usage.output_tokens) ?? 0,
    cached: number(details.cached_tokens ?? usage.prompt_cache_hit_tokens),
    cacheWritten: number(details.cache_write_tokens ?? details.cache_creation_input_tokens) || undefined,
  };
}
