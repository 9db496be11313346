import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Reply } from "../../src/cli/demo/scripted-model.ts";
import { SUGGESTION_PROMPT } from "../../src/conversation/guess/prompt.ts";
import { type Json, objects, string } from "../../src/hosts/wire/json.ts";

export interface ClaudeRequest {
  body: Json;
  messages: Json[];
  /** `side` is a call with no tools, such as for a title. `guess` is forerun's, `suggestion` Claude Code's. */
  kind: "turn" | "side" | "guess" | "suggestion";
  /** What the user last asked for. */
  prompt: string;
  /** How many answers the model has given to `prompt` so far. */
  step: number;
  /** The text of each tool result since `prompt`. */
  toolResults: string[];
  answered: boolean;
}

export type ClaudeScript = (request: ClaudeRequest) => Reply | string | Promise<Reply | string>;

/** Serves Anthropic's streamed messages on a Unix socket, which a network namespace does not hide. */
export async function startClaudeModel(socket: string, script: ClaudeScript) {
  const requests: ClaudeRequest[] = [];
  const server = createServer(async (incoming, response) => {
    const raw = await readText(incoming);
    if (!/\/v1\/messages(\?|$)/.test(incoming.url ?? "")) return void response.writeHead(404).end("{}");
    const request = requestOf(JSON.parse(raw));
    requests.push(request);
    const scripted = request.kind === "side" ? '{"title":"A test"}' : await script(request);
    const reply = typeof scripted === "string" ? { text: scripted } : scripted;
    await reply.gate;
    if (reply.delayMs) await sleep(reply.delayMs);
    if (reply.fault === "hang" || response.destroyed) return;
    if (reply.status) {
      const error = { type: "invalid_request_error", message: `scripted error ${reply.status}` };
      response.writeHead(reply.status).end(JSON.stringify({ type: "error", error }));
    } else send(response, request, reply);
    request.answered = true;
  });
  await once(server.listen(socket), "listening");
  return {
    requests,
    async close() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

function blocksOf(content: unknown): Json[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : objects(content);
}

/** What the user typed, without the reminders that Claude Code adds. */
function typedIn({ role, content }: Json): string | undefined {
  const blocks = role === "user" ? blocksOf(content) : [];
  const texts = blocks.map(({ text }) => string(text)).filter((text) => /^[^<]/.test(text));
  return texts.at(-1)?.trimEnd();
}

function requestOf(body: Json): ClaudeRequest {
  const messages = objects(body.messages);
  const prompts = messages.map(typedIn);
  const last = prompts.findLastIndex(Boolean);
  const asked = prompts[last] ?? "";
  let kind: ClaudeRequest["kind"] = objects(body.tools).length > 0 ? "turn" : "side";
  if (asked.startsWith(SUGGESTION_PROMPT.trimEnd())) kind = "guess";
  if (asked.startsWith("[SUGGESTION MODE")) kind = "suggestion";
  const at = kind === "guess" || kind === "suggestion" ? prompts.slice(0, last).findLastIndex(Boolean) : last;
  const turn = messages.slice(at + 1);
  const results = turn
    .flatMap(({ content }) => blocksOf(content))
    .filter(({ type }) => type === "tool_result");
  return {
    body,
    messages,
    kind,
    prompt: prompts[at] ?? "",
    step: turn.filter(({ role }) => role === "assistant").length,
    toolResults: results.map(({ content }) =>
      blocksOf(content)
        .map(({ text }) => string(text))
        .join(""),
    ),
    answered: false,
  };
}

/** Ids and counts come from the place in the conversation, so that two runs of one story can be compared. */
function send(response: ServerResponse, { body, messages }: ClaudeRequest, reply: Reply): void {
  const position = messages.filter(({ role }) => role === "assistant").length;
  const event = (type: string, fields: object = {}): void =>
    void response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  let index = 0;
  const block = (start: object, ...deltas: object[]): void => {
    event("content_block_start", { index, content_block: start });
    for (const delta of deltas) event("content_block_delta", { index, delta });
    event("content_block_stop", { index: index++ });
  };
  const counted = { input: 20_000 + 100 * position, cached: 19_900 + 100 * position, output: 50 };
  const { input, cached = 0, output } = reply.usage ?? counted;
  const usage = {
    input_tokens: input - cached,
    cache_read_input_tokens: cached,
    cache_creation_input_tokens: 0,
    output_tokens: 1,
  };
  const message = { id: `msg_${position}`, type: "message", role: "assistant", model: body.model, usage };

  response.writeHead(200, { "content-type": "text/event-stream" });
  event("message_start", { message: { ...message, content: [], stop_reason: null, stop_sequence: null } });
  if (reply.reasoning)
    block(
      { type: "thinking", thinking: "", signature: "" },
      { type: "thinking_delta", thinking: reply.reasoning },
      { type: "signature_delta", signature: `signed-${position}` },
    );
  if (reply.text) block({ type: "text", text: "" }, { type: "text_delta", text: reply.text });
  for (const [at, { name, args, id = `toolu_${position}_${at}` }] of (reply.calls ?? []).entries())
    block(
      { type: "tool_use", id, name, input: {} },
      { type: "input_json_delta", partial_json: typeof args === "string" ? args : JSON.stringify(args) },
    );
  const delta = { stop_reason: reply.calls?.length ? "tool_use" : "end_turn", stop_sequence: null };
  event("message_delta", { delta, usage: { output_tokens: output } });
  event("message_stop");
  response.end();
}
