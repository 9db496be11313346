import type { IncomingHttpHeaders } from "node:http";
import { SUGGESTION_PROMPT } from "../../conversation/guess/prompt.ts";

/** How Claude Code begins its own request for a suggestion. */
export const CLAUDE_SUGGESTION = "[SUGGESTION MODE";

export interface ChatMessage {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  content: string | { type: string; text?: string }[] | null;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

export interface ScriptedRequest {
  raw: string;
  headers: IncomingHttpHeaders;
  model: string;
  /** In OpenAI's form, whichever format the client spoke. */
  messages: ChatMessage[];
  lastUserText: string;
  isSuggestion: boolean;
  /** What the user last asked for: `lastUserText`, or in a suggestion request the user message before it. */
  prompt: string;
  /** How many answers the model has given to `prompt` so far. */
  step: number;
  /** The text of each tool result since `prompt`. */
  toolResults: string[];
  /** Whether the client hung up before the reply ended. */
  aborted: boolean;
  /** Whether the whole reply was sent. */
  answered: boolean;
}

export interface Reply {
  text?: string;
  reasoning?: string;
  /** Arguments given as a string are sent as they are, valid JSON or not. */
  calls?: { name: string; args: Record<string, unknown> | string; id?: string }[];
  /** The wait before the first byte. */
  delayMs?: number;
  /** The wait between the pieces of the stream. Text comes a word at a time. */
  pieceDelayMs?: number;
  /** Nothing is sent until this settles. */
  gate?: Promise<unknown>;
  /** The second half of the stream waits for this. */
  midGate?: Promise<unknown>;
  /** An HTTP error in place of the answer. */
  status?: number;
  /** `hang` never answers; `cut` drops the connection half way. */
  fault?: "hang" | "cut";
  /** Replaces the count made from the request. */
  usage?: Usage;
}

/** `input` includes `cached`. */
export interface Usage {
  input: number;
  output: number;
  cached?: number;
}

/** One provider's way to ask and to answer. */
export interface Format {
  path: RegExp;
  messagesOf(body: Record<string, unknown>): ChatMessage[];
  /** The reply to a request that is no part of the conversation, which the script never sees. */
  aside?(request: ScriptedRequest): Reply | undefined;
  /** The stream's text. A pause or a fault may follow any of the pieces. */
  streamOf(request: ScriptedRequest, reply: Reply, usage: Usage): { pieces: string[]; end: string };
}

/** A string is a reply of text alone. */
export type Script = (request: ScriptedRequest) => Reply | string | Promise<Reply | string>;

export function textOf({ content }: ChatMessage): string {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");
}

export function requestOf(
  sent: Pick<ScriptedRequest, "raw" | "headers" | "model" | "messages">,
): ScriptedRequest {
  const { messages } = sent;
  const prompts = messages.filter(({ role }) => role === "user");
  const lastUserText = prompts.map(textOf).at(-1) ?? "";
  const isSuggestion = [SUGGESTION_PROMPT.trimEnd(), CLAUDE_SUGGESTION].some((start) =>
    lastUserText.startsWith(start),
  );
  const prompt = prompts.at(isSuggestion ? -2 : -1);
  const turn = messages.slice(prompt ? messages.indexOf(prompt) + 1 : 0);
  return {
    ...sent,
    lastUserText,
    isSuggestion,
    prompt: prompt ? textOf(prompt) : "",
    step: turn.filter(({ role }) => role === "assistant").length,
    toolResults: turn.filter(({ role }) => role === "tool").map(textOf),
    aborted: false,
    answered: false,
  };
}

export function wordsOf(text = ""): string[] {
  return text.match(/\s*\S+\s*/g) ?? [];
}
