import type { Assembly, Format, Part } from "../format.ts";
import { append, isJson, type Json, number, object, objects, string, without } from "../json.ts";
import { geminiUsage } from "../usage.ts";
import { callPart, otherFields } from "./parts.ts";

export const gemini: Format = {
  name: "gemini",
  path: /\/(?<model>[^/:]+):(streamG|g)enerateContent$/,
  conversation: "contents",
  // Without `alt=sse` a stream is one JSON array, which is not read here.
  accepts: (body, url) =>
    (options(body).candidateCount ?? 1) === 1 &&
    url.pathname.includes(":stream") === (url.searchParams.get("alt") === "sse"),
  read(entry) {
    const parts = objects(entry.parts).flatMap(readPart);
    if (entry.role === "model") return { role: "assistant", parts };
    return { role: parts.some(({ type }) => type === "result") ? "tool" : "user", parts };
  },
  user: (text) => ({ role: "user", parts: [{ text }] }),
  results: (results) => [
    {
      role: "user",
      parts: results.map(({ id, name, text }) => ({
        functionResponse: { id, name, response: { name, content: text } },
      })),
    },
  ],
  remoteTool: (body) =>
    objects(body.tools)
      .flatMap(Object.keys)
      .find((key) => key !== "functionDeclarations"),
  forGuess(body) {
    const isForced = object(object(body.toolConfig).functionCallingConfig).mode === "ANY";
    const local = objects(body.tools).flatMap(({ functionDeclarations }) =>
      functionDeclarations ? [{ functionDeclarations }] : [],
    );
    return {
      ...body,
      tools: local.length > 0 ? local : undefined,
      toolConfig: isForced ? undefined : body.toolConfig,
      generationConfig: without(options(body), /^response(MimeType|(Json)?Schema)$/),
    };
  },
  unthinking: (body) => ({ ...body, generationConfig: without(options(body), /^thinkingConfig$/) }),
  // These models think unless they are told not to.
  thinks: (body) => object(options(body).thinkingConfig).thinkingBudget !== 0,
  limit: (body) => number(options(body).maxOutputTokens),
  limited: (body, maxOutputTokens) => ({ ...body, generationConfig: { ...options(body), maxOutputTokens } }),
  assemble: () => new GeminiAssembly(),
};

function options(body: Json): Json {
  return object(body.generationConfig);
}

function readPart(part: Json): Part[] {
  const { text, thought, functionCall: call, functionResponse: result } = part;
  if (thought) return [{ type: "reasoning" }];
  if (typeof text === "string") return [{ type: "text", text }];
  if (isJson(call)) return [callPart(call.id, call.name, call.args ?? {})];
  if (!isJson(result)) return otherFields(part, /^thoughtSignature$/);
  const { name, content, ...rest } = object(result.response);
  const isPlain = typeof content === "string" && Object.keys(rest).length === 0;
  return [
    {
      type: "result",
      id: string(result.id) || undefined,
      text: isPlain ? content : JSON.stringify(result.response),
    },
    ...otherFields(result, /^(id|name|response)$/),
  ];
}

class GeminiAssembly implements Assembly {
  begun = false;
  end: Assembly["end"];
  usage: Assembly["usage"];
  readonly #parts: Json[] = [];

  add(event: Json): void {
    this.usage = geminiUsage(object(event.usageMetadata)) ?? this.usage;
    const [candidate = {}] = objects(event.candidates);
    for (const part of objects(object(candidate.content).parts)) this.#addPart(part);
    const reason = candidate.finishReason ?? object(event.promptFeedback).blockReason;
    if (!reason) return;
    if (reason !== "STOP" && reason !== "MAX_TOKENS") throw new Error(`the answer ended with ${reason}`);
    this.end = reason === "STOP" ? "stop" : "length";
  }

  entries(): Json[] {
    return [{ role: "model", parts: this.#parts.filter(({ text }) => text !== "") }];
  }

  /** A run of text is one part, whose signature may come last, on a piece with no text. */
  #addPart(part: Json): void {
    const { partialArgs, willContinue } = object(part.functionCall);
    if (partialArgs || willContinue)
      throw new Error("the answer streams a call's arguments in an unknown form");
    this.begun ||= part.text !== "";
    const last = this.#parts.at(-1);
    if (typeof part.text === "string" && typeof last?.text === "string" && !last.thought === !part.thought) {
      append(last, "text", part.text);
      if (part.thoughtSignature) last.thoughtSignature = part.thoughtSignature;
    } else this.#parts.push(part);
  }
}
