import { isDeepStrictEqual } from "node:util";
import {
  type Api,
  contentText,
  type Message,
  type Model,
  type SimpleStreamOptions,
} from "@earendil-works/pi-ai";

type OnPayload = SimpleStreamOptions["onPayload"];
type Block = { type?: string; text?: string; cache_control?: unknown; cachePoint?: unknown };

/** A few speculations' worth of steps. The copies share their strings with the conversation. */
const MAX_RECORDS = 64;

/**
 * Other extensions' `before_provider_request` hooks rewrite a request after forerun has matched it, and may
 * do so differently at Tab than they did for the fork. This keeps each fork's payload, before and after the
 * hooks, to run them again and compare.
 */
export class Rewrites {
  /** Whether the hooks have changed any background call's payload. Undefined before the first such call. */
  altered: boolean | undefined;
  readonly #records = new Map<string, { model: Model<Api>; given: unknown; sent: unknown }>();

  recording(history: readonly Message[], hooks: OnPayload): OnPayload {
    return async (payload, model) => {
      const { given, sent, same } = await this.through(hooks, payload, model);
      this.#records.delete(keyOf(history));
      this.#records.set(keyOf(history), {
        model,
        given,
        sent: same ? given : copy(sent),
      });
      const [oldest = ""] = this.#records.keys();
      if (this.#records.size > MAX_RECORDS) this.#records.delete(oldest);
      return sent;
    };
  }

  async through(
    hooks: OnPayload,
    payload: unknown,
    model: Model<Api>,
  ): Promise<{ given: unknown; sent: unknown; same: boolean }> {
    const given = copy(payload);
    const sent = (await hooks?.(payload, model)) ?? payload;
    const same = isDeepStrictEqual(given, sent);
    this.altered ||= !same;
    return { given, sent, same };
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

/**
 * pi marks a request's last message for the cache. In a guess that is our own question, which no later
 * request shares, so the marker goes to the answer before it. Bedrock's marker is a block of its own, while
 * other providers' is a field of a block.
 */
export function markBeforeQuestion(payload: unknown): void {
  const { messages } = Object(payload) as {
    messages?: { role: string; content?: string | Block[] | null }[];
  };
  if (!Array.isArray(messages)) return;
  const at = messages.findLastIndex(({ role }) => role === "user");
  const question = messages[at]?.content;
  const shared = messages.slice(0, at).findLast(({ content }) => content?.length);
  const marked = Array.isArray(question) ? question.at(-1) : undefined;
  if (!Array.isArray(question) || !shared?.content || !(marked?.cache_control || marked?.cachePoint)) return;
  const blocks: Block[] =
    typeof shared.content === "string" ? [{ type: "text", text: shared.content }] : shared.content;
  const last = blocks.findLast(
    (block) => !/thinking|reasoning/.test(block.type ?? Object.keys(block).join()),
  );
  if (!last) return;
  if (marked.cachePoint) blocks.splice(blocks.indexOf(last) + 1, 0, ...question.splice(-1));
  else last.cache_control = marked.cache_control;
  delete marked.cache_control;
  shared.content = blocks;
}
