import { isDeepStrictEqual } from "node:util";
import {
  type Api,
  contentText,
  type Message,
  type Model,
  type SimpleStreamOptions,
} from "@earendil-works/pi-ai";
import { type MarkerAccess, withMarkerAt } from "../../kit/cache-markers.ts";
import { type Json, object, objects } from "../../wire/json.ts";
import { bodyMarkedAt } from "../../wire/markers.ts";

type OnPayload = SimpleStreamOptions["onPayload"];

/** A few speculations' worth of steps. The copies share their strings with the conversation. */
const MAX_RECORDS = 64;

/** Bedrock's marker is a block of its own, which may not follow reasoning. */
const BEDROCK: MarkerAccess<Json, Json> = {
  find: ({ content }) => objects(content).find((block) => block.cachePoint),
  remove: (entry) => ({ ...entry, content: objects(entry.content).filter((block) => !block.cachePoint) }),
  put(entry, marker) {
    const blocks = objects(entry.content);
    const at = blocks.findLastIndex((block) => !block.reasoningContent);
    return at < 0 ? undefined : { ...entry, content: blocks.toSpliced(at + 1, 0, marker) };
  },
};

/**
 * Other extensions' `before_provider_request` hooks rewrite a request after forerun has matched it, and may
 * do so differently at Tab than they did for the fork. This keeps each fork's payload, before and after the
 * hooks, to run them again and compare.
 */
export class Rewrites {
  readonly #records = new Map<string, { model: Model<Api>; given: unknown; sent: unknown }>();

  recording(history: readonly Message[], hooks: OnPayload): OnPayload {
    return async (payload, model) => {
      const given = copy(payload);
      const sent = (await hooks?.(payload, model)) ?? payload;
      this.#records.delete(keyOf(history));
      this.#records.set(keyOf(history), {
        model,
        given,
        sent: isDeepStrictEqual(given, sent) ? given : copy(sent),
      });
      const [oldest = ""] = this.#records.keys();
      if (this.#records.size > MAX_RECORDS) this.#records.delete(oldest);
      return sent;
    };
  }

  /** Whether the hooks would now rewrite the payload of this history's fork differently. */
  async differ(history: readonly Message[], hooks: OnPayload): Promise<boolean> {
    const record = this.#records.get(keyOf(history));
    // No fork will be served for this place in the conversation, or an earlier one, again.
    for (const key of this.#records.keys())
      if (Number.parseInt(key, 10) <= history.length) this.#records.delete(key);
    if (!record) return false;
    const payload = copy(record.given);
    return !isDeepStrictEqual((await hooks?.(payload, record.model)) ?? payload, record.sent);
  }
}

/** Speculations of one conversation differ in their prompt, and their steps in length. */
function keyOf(history: readonly Message[]): string {
  return `${history.length} ${contentText(history.findLast(({ role }) => role === "user")?.content ?? "")}`;
}

/** Hooks may edit a payload in place. `structuredClone` would copy strings, and fail on Gemini's signal. */
function copy(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copy);
  if (Object(value).constructor !== Object || !value) return value;
  const result: Record<string, unknown> = { ...value };
  for (const key in result) result[key] = copy(result[key]);
  return result;
}

/** pi marks a request's last message for the cache, which in a guess is forerun's own question. */
export function markedBeforeQuestion(payload: unknown): unknown {
  const body = object(payload);
  const entries = objects(body.messages);
  const question = entries.findLastIndex(({ role }) => role === "user");
  const end = entries.slice(0, question).findLastIndex(({ role }) => role === "assistant" || role === "user");
  if (end < 0) return payload;
  return bodyMarkedAt(end, { ...body, messages: withMarkerAt(end, entries, BEDROCK) }, "messages");
}
