import type { Assembly, Format, Part } from "../format.ts";
import { append, isJson, type Json, number, object, objects, string, without } from "../json.ts";
import { openAiUsage } from "../usage.ts";
import {
  argumentsOf,
  callPart,
  contentParts,
  isCutOff,
  otherFields,
  respelled,
  resultParts,
  roleOf,
} from "./parts.ts";

/** Providers that share this format have each named the field for themselves. */
const REASONING_TEXTS = ["reasoning_content", "reasoning", "reasoning_text"];
const THINKING_OPTIONS = /^(reasoning(_effort)?|thinking(_budget)?|enable_thinking)$/;
const SEARCH_OPTIONS = /^(web_search_options|enable_search|search_parameters|plugins)$/;

export const openAiChat: Format = {
  name: "openai-chat",
  path: /\/chat\/completions$/,
  conversation: "messages",
  accepts: (body) => (body.n ?? 1) === 1,
  read(entry) {
    const role = roleOf(entry.role);
    if (role === "tool") return { role, parts: resultParts(entry.tool_call_id, entry.content) };
    const content = contentParts(entry.content);
    if (role !== "assistant") return { role, parts: [...content, ...otherFields(entry, /^(role|content)$/)] };
    const reasoned = [...REASONING_TEXTS, "reasoning_details"].some((key) => entry[key]);
    const reasoning: Part[] = reasoned ? [{ type: "reasoning" }] : [];
    return { role, parts: [...reasoning, ...content, ...objects(entry.tool_calls).map(readCall)] };
  },
  user: (content) => ({ role: "user", content }),
  results: (results) => results.map(({ id, text }) => ({ role: "tool", tool_call_id: id, content: text })),
  remoteTool(body) {
    const tool = objects(body.tools).find((each) => !isLocal(each));
    return tool ? string(tool.type) : Object.keys(body).find((key) => SEARCH_OPTIONS.test(key) && body[key]);
  },
  forGuess: (body) => ({
    ...without(body, SEARCH_OPTIONS),
    tools: body.tools && objects(body.tools).filter(isLocal),
    tool_choice: body.tool_choice && (body.tool_choice === "none" ? "none" : "auto"),
    response_format: undefined,
  }),
  unthinking: (body) => ({
    ...without(body, THINKING_OPTIONS),
    enable_thinking: body.enable_thinking && false,
  }),
  thinks: (body) => Object.keys(body).some((key) => THINKING_OPTIONS.test(key) && body[key]),
  limit: (body) => number(body[limitKey(body)]),
  limited: (body, tokens) => ({ ...body, [limitKey(body)]: tokens }),
  assemble: (body) => new ChatAssembly(objects(body.messages).findLast(({ role }) => role === "assistant")),
};

/** OpenAI's reasoning models refuse the older name, and many other providers the newer. */
function limitKey(body: Json): string {
  return typeof body.max_completion_tokens === "number" ? "max_completion_tokens" : "max_tokens";
}

function isLocal({ type }: Json): boolean {
  return type === "function" || type === "custom";
}

function readCall({ id, function: called, custom }: Json): Part {
  if (isJson(custom)) return callPart(id, custom.name, { input: custom.input });
  return callPart(id, object(called).name, argumentsOf(object(called).arguments));
}

class ChatAssembly implements Assembly {
  begun = false;
  end: Assembly["end"];
  usage: Assembly["usage"];
  readonly #message: Json = { role: "assistant", content: "" };
  readonly #calls: Json[] = [];
  readonly #callsByIndex = new Map<unknown, Json>();
  readonly #details: Json[] = [];

  constructor(previous: Json = {}) {
    // DeepSeek wants the field even when it is empty, and then the client has sent it so before.
    if ("reasoning_content" in previous) this.#message.reasoning_content = "";
  }

  add(event: Json): void {
    const [choice = {}] = objects(event.choices);
    const delta = object(choice.delta ?? choice.message);
    this.usage = openAiUsage(object(event.usage ?? choice.usage)) ?? this.usage;
    for (const key of ["content", ...REASONING_TEXTS]) {
      if (!delta[key]) continue;
      if (typeof delta[key] !== "string") throw new Error(`the answer's ${key} is in an unknown form`);
      append(this.#message, key, delta[key]);
      this.begun = true;
    }
    if (delta.reasoning_opaque) this.#message.reasoning_opaque = delta.reasoning_opaque;
    for (const detail of objects(delta.reasoning_details)) this.#addDetail(detail);
    for (const call of objects(delta.tool_calls)) this.#addCall(call);
    const reason = string(choice.finish_reason);
    if (/error|content_filter/.test(reason)) throw new Error(`the answer ended with ${reason}`);
    if (reason) this.end = isCutOff(reason) ? "length" : "stop";
  }

  entries(): Json[] {
    const message = { ...this.#message };
    if (this.#details.length > 0) message.reasoning_details = this.#details;
    if (this.#calls.length === 0) return [message];
    const tool_calls = this.#calls.map(({ function: called, ...call }) =>
      isJson(called) ? { ...call, function: { ...called, arguments: respelled(called.arguments) } } : call,
    );
    return [{ ...message, content: message.content || null, tool_calls }];
  }

  /** Some providers number no call, or give every call the same number, so a new id also starts a call. */
  #addCall({ index, id, extra_content, ...piece }: Json): void {
    this.begun = true;
    let call = this.#callsByIndex.get(index);
    if (!call || (id && id !== call.id)) {
      const type = piece.custom ? "custom" : "function";
      call = { id, type, [type]: { name: "" } };
      this.#calls.push(call);
      this.#callsByIndex.set(index, call);
    }
    const target = object(call[string(call.type)]);
    const given = object(piece[string(call.type)]);
    target.name ||= given.name;
    for (const key of ["arguments", "input"]) append(target, key, given[key]);
    // Gemini's thought signature.
    if (extra_content) call.extra_content = extra_content;
  }

  /** OpenRouter streams one reasoning block as many, with its signature in the last. */
  #addDetail(detail: Json): void {
    const last = this.#details.at(-1);
    const key = ["text", "summary"].find((each) => detail.type === `reasoning.${each}`);
    if (key && last && last.type === detail.type && last.index === detail.index) {
      append(last, key, detail[key]);
      if (detail.signature) last.signature = detail.signature;
    } else this.#details.push({ ...detail });
  }
}
