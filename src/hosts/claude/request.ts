import type { ModelRequest } from "../../base/host.ts";
import { anthropic } from "../wire/formats/anthropic.ts";
import { isJson, type Json, number, object, objects, parsed, string, without } from "../wire/json.ts";
import { unmarked } from "../wire/markers.ts";
import { readMessages, type WireMessage } from "../wire/messages.ts";
import { anthropicUsage } from "../wire/usage.ts";

/** A prompt, an answer or one answer's results, with the system messages that Claude Code puts after it. */
export interface Message extends WireMessage {
  entries: Json[];
  /** Of an answer: the conversation's size with it, where known. */
  tokens?: number;
  /** Of predicted results: why Claude Code would send something else, so that no fork may follow. */
  unsure?: string;
}

export type Request = ModelRequest<Message, Setup>;

/** All of a request but its conversation. */
export class Setup {
  readonly betas: string;
  readonly body: Json;

  constructor(betas: string, body: Json) {
    this.betas = betas;
    // The billing line and the metadata name the one request, and a fork gets its own from Claude Code.
    const system = objects(body.system).filter(({ text }) => !string(text).startsWith("x-anthropic-billing"));
    this.body = { ...without(body, /^(model|messages|metadata)$/), system };
  }

  /** In auto and plan mode, the server puts a safety verdict on each call into its answer. */
  get wantsVerdicts(): boolean {
    return this.body.safeguards !== undefined;
  }

  /** Undefined for the usual five minutes. */
  get cacheTtlMs(): number | undefined {
    const isLong = objects(this.body.system).some((block) => object(block.cache_control).ttl === "1h");
    return isLong ? 3600_000 : undefined;
  }

  get toolNames(): string[] {
    return objects(this.body.tools).map(({ name }) => string(name));
  }

  /** What is matched. `safeguards` bears only on verdicts, and no answer that needs one is served. */
  toJSON(): unknown {
    return { betas: this.betas, body: unmarked({ ...this.body, safeguards: this.wantsVerdicts }) };
  }
}

/** Undefined for a request that forerun cannot fork. */
export function readRequest(url: string, betas: string, text: string): Request | undefined {
  const body = parsed(text);
  if (!isJson(body) || !anthropic.accepts(body, new URL(url))) return undefined;
  const history = messagesOf(objects(body.messages));
  return { model: string(body.model), generationConfig: new Setup(betas, body), history };
}

export function messagesOf(entries: readonly Json[]): Message[] {
  const messages: Message[] = [];
  for (const { role, parts, entries: own = [] } of readMessages(anthropic, entries, {})) {
    const last = messages.at(-1);
    if (role === "system" && last) last.entries.push(...own);
    else messages.push({ role, parts, entries: own });
  }
  // The model words a command's description anew each time, and the command does the same whatever it says.
  for (const part of messages.flatMap(({ parts }) => parts))
    if (part.type === "call" && part.call.name === "Bash")
      part.call.args = without(part.call.args, /^description$/);
  return messages;
}

/** An answer as Claude Code sends it back. `cwd` is its shell's folder. */
export function answerOf(content: readonly Json[], usage: Json, cwd: string): Message {
  const kept = content
    .filter(({ type, text }) => type !== "text" || string(text).trim() !== "")
    .map((block) =>
      block.type === "tool_use" ? { ...block, input: tidied(block.name, object(block.input), cwd) } : block,
    );
  const [message] = messagesOf([{ role: "assistant", content: kept }]) as [Message];
  const counted = anthropicUsage(usage);
  return { ...message, tokens: counted && counted.input + (number(usage.output_tokens) ?? 0) };
}

/** Claude Code rewrites some arguments before it runs or keeps a call. The order of the keys is part of the prompt. */
function tidied(tool: unknown, args: Json, cwd: string): Json {
  const trimmed = (text: unknown): unknown =>
    typeof text !== "string" || /\.mdx?$/i.test(string(args.file_path))
      ? text
      : text.replace(/(?<![^\S\r\n])[^\S\r\n]+(?=[\r\n]|$)/g, "");
  if (tool === "Edit") return { replace_all: false, ...args, new_string: trimmed(args.new_string) };
  if (tool === "Write") return { ...args, content: trimmed(args.content) };
  const needless = `cd ${cwd} && `;
  const command = string(args.command);
  return tool === "Bash" && command.startsWith(needless)
    ? { ...args, command: command.slice(needless.length) }
    : args;
}

export function blocksOf({ content }: Json): Json[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : objects(content);
}

/** A message's prompt and Claude Code's reminders, also those that it has put at the end of a result. */
export function notesIn({ role, entries }: Message): string[] {
  const blocks = role === "assistant" ? [] : entries.flatMap(blocksOf);
  return blocks.flatMap(({ type, text, content }) =>
    type === "text" ? string(text) : string(content).split("\n\n<system-reminder>\n").slice(1),
  );
}

/** Whole messages are compared, reasoning and ids too: the provider binds signed reasoning to all before it. */
export function essenceOf({ entries }: Message): unknown {
  return entries.map(unmarked).map((entry) => ({
    ...entry,
    content: blocksOf(entry).map((block) => ({ ...block, is_error: block.is_error || undefined })),
  }));
}
