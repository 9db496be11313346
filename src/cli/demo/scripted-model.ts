import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { SUGGESTION_PROMPT } from "../../conversation/guess/prompt.ts";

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
  /** Replaces the count made from the request. `input` includes `cached`. */
  usage?: { input: number; output: number; cached?: number };
}

/** A string is a reply of text alone. */
export type Script = (request: ScriptedRequest) => Reply | string | Promise<Reply | string>;

export interface ScriptedModel {
  /** The base URL for an OpenAI chat completions client. */
  url: string;
  requests: ScriptedRequest[];
  close(): Promise<void>;
}

const CHARS_PER_TOKEN = 4;

/** Serves streamed OpenAI chat completions on loopback. */
export async function startScriptedModel(script: Script): Promise<ScriptedModel> {
  const requests: ScriptedRequest[] = [];
  const cachedPrefixes = new Set<string>();

  const server = createServer(async (incoming, response) => {
    try {
      const raw = await readText(incoming);
      const request = parseRequest(raw, incoming.headers);
      requests.push(request);
      const prompt = countPrompt(raw, cachedPrefixes);
      let cut = false;
      response.on("close", () => {
        request.aborted = !request.answered && !cut;
      });

      const scripted = await script(request);
      const reply = typeof scripted === "string" ? { text: scripted } : scripted;
      await reply.gate;
      if (reply.delayMs) await sleep(reply.delayMs);
      if (reply.fault === "hang" || response.destroyed) return;
      if (reply.status) sendError(response, reply.status, `scripted error ${reply.status}`);
      else await sendStream(response, request, reply, prompt);
      if (response.destroyed) return;
      cut = reply.fault === "cut";
      request.answered = !cut;
      if (cut) response.socket?.end();
      else response.end();
    } catch (error) {
      // 400, since clients retry a 500 and would hide the script's mistake.
      if (!response.headersSent) sendError(response, 400, `the script failed: ${error}`);
      response.end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    async close() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

export function textOf({ content }: ChatMessage): string {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");
}

function parseRequest(raw: string, headers: IncomingHttpHeaders): ScriptedRequest {
  const { model, messages } = JSON.parse(raw) as { model: string; messages: ChatMessage[] };
  const userTexts = messages.filter(({ role }) => role === "user").map(textOf);
  const lastUserText = userTexts.at(-1) ?? "";
  const isSuggestion = lastUserText.startsWith(SUGGESTION_PROMPT);
  const conversation = isSuggestion ? messages.slice(0, -1) : messages;
  const turn = conversation.slice(conversation.findLastIndex(({ role }) => role === "user") + 1);
  return {
    raw,
    headers,
    model,
    messages,
    lastUserText,
    isSuggestion,
    prompt: userTexts.at(isSuggestion ? -2 : -1) ?? "",
    step: turn.filter(({ role }) => role === "assistant").length,
    toolResults: turn.filter(({ role }) => role === "tool").map(textOf),
    aborted: false,
    answered: false,
  };
}

/** Counts tokens as a provider does: leading messages that an earlier request also had count as cached. */
function countPrompt(raw: string, cachedPrefixes: Set<string>): { input: number; cached: number } {
  const { model, tools, messages } = JSON.parse(raw) as {
    model: string;
    tools?: unknown;
    messages: unknown[];
  };
  let key = model;
  let input = 0;
  let cached = 0;
  for (const part of [tools ?? [], ...messages]) {
    const json = JSON.stringify(part);
    key = hash("sha1", key + json);
    input += Math.ceil(json.length / CHARS_PER_TOKEN);
    if (cachedPrefixes.has(key)) cached = input;
    cachedPrefixes.add(key);
  }
  return { input, cached };
}

function sendError(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "content-type": "application/json" });
  response.write(JSON.stringify({ error: { message } }));
}

async function sendStream(
  response: ServerResponse,
  request: ScriptedRequest,
  reply: Reply,
  prompt: { input: number; cached: number },
): Promise<void> {
  const position = request.messages.length;
  const send = (fields: object): void => {
    const chunk = {
      id: `chat_${position}`,
      object: "chat.completion.chunk",
      model: request.model,
      ...fields,
    };
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  };
  const pieces = piecesOf(reply, position);

  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const [index, delta] of pieces.entries()) {
    send({ choices: [{ index: 0, delta, finish_reason: null }] });
    if (index === Math.floor((pieces.length - 1) / 2)) {
      await reply.midGate;
      if (reply.fault === "cut") return;
    }
    if (reply.pieceDelayMs) await sleep(reply.pieceDelayMs);
    if (response.destroyed) return;
  }

  const written = JSON.stringify([reply.reasoning, reply.text, reply.calls].filter(Boolean));
  const usage = reply.usage ?? { ...prompt, output: Math.ceil(written.length / CHARS_PER_TOKEN) };
  send({ choices: [{ index: 0, delta: {}, finish_reason: reply.calls?.length ? "tool_calls" : "stop" }] });
  send({
    choices: [],
    usage: {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      ...(usage.cached !== undefined && { prompt_tokens_details: { cached_tokens: usage.cached } }),
    },
  });
  response.write("data: [DONE]\n\n");
}

/** A call's id comes from its place in the conversation, so that two runs of one story can be compared. */
function piecesOf(reply: Reply, position: number): object[] {
  const words = (text = ""): string[] => text.match(/\s*\S+\s*/g) ?? [];
  return [
    { role: "assistant", content: "" },
    ...words(reply.reasoning).map((word) => ({ reasoning_content: word })),
    ...words(reply.text).map((word) => ({ content: word })),
    ...(reply.calls ?? []).flatMap(({ name, args, id }, index) => [
      {
        tool_calls: [{ index, id: id ?? `call_${position}_${index}`, type: "function", function: { name } }],
      },
      {
        tool_calls: [
          { index, function: { arguments: typeof args === "string" ? args : JSON.stringify(args) } },
        ],
      },
    ]),
  ];
}
