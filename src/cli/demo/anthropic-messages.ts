import { type Json, object, objects, parsed, string } from "../../hosts/wire/json.ts";
import { withClaudeTools } from "./claude-tools.ts";
import { type ChatMessage, CLAUDE_SUGGESTION, type Format, type Reply, wordsOf } from "./script.ts";

interface Block {
  start: Json;
  deltas: Json[];
}

/** Anthropic's streamed messages, as Claude Code asks for them. */
export const MESSAGES: Format = {
  path: /\/v1\/messages(\?|$)/,
  messagesOf: ({ messages }) => objects(messages).flatMap(asChat),
  // Claude Code offers no tools when it asks for a title.
  aside: ({ raw, isSuggestion }) =>
    isSuggestion || objects(object(parsed(raw)).tools).length > 0
      ? undefined
      : { text: '{"title":"A scripted story"}' },
  streamOf(request, scripted, { input, cached = 0, output }) {
    const reply = withClaudeTools(scripted, request);
    // A script rates its guess for forerun. Claude Code asks for the words alone.
    if (request.lastUserText.startsWith(CLAUDE_SUGGESTION))
      reply.text = reply.text?.replace(/^[01]\.\d+ /, "");
    // Ids come from the place in the conversation, so that two runs of one story can be compared.
    const position = request.messages.filter(({ role }) => role === "assistant").length;
    const usage = {
      input_tokens: input - cached,
      cache_read_input_tokens: cached,
      cache_creation_input_tokens: 0,
      output_tokens: 1,
    };
    const message = {
      id: `msg_${position}`,
      type: "message",
      role: "assistant",
      model: request.model,
      usage,
    };
    const delta = { stop_reason: reply.calls?.length ? "tool_use" : "end_turn", stop_sequence: null };
    return {
      pieces: [
        event("message_start", {
          message: { ...message, content: [], stop_reason: null, stop_sequence: null },
        }),
        ...answerOf(reply, position).flatMap(({ start, deltas }, index) => [
          event("content_block_start", { index, content_block: start }),
          ...deltas.map((delta) => event("content_block_delta", { index, delta })),
          event("content_block_stop", { index }),
        ]),
      ],
      end: event("message_delta", { delta, usage: { output_tokens: output } }) + event("message_stop", {}),
    };
  },
};

function event(type: string, fields: Json): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

function answerOf({ reasoning, text, calls = [] }: Reply, position: number): Block[] {
  const thinking = {
    start: { type: "thinking", thinking: "", signature: "" },
    deltas: [
      { type: "thinking_delta", thinking: reasoning },
      { type: "signature_delta", signature: `signed-${position}` },
    ],
  };
  const words = {
    start: { type: "text", text: "" },
    deltas: wordsOf(text).map((word) => ({ type: "text_delta", text: word })),
  };
  return [
    ...(reasoning ? [thinking] : []),
    ...(text ? [words] : []),
    ...calls.map(({ name, args, id }, at) => ({
      start: { type: "tool_use", id: id ?? `toolu_${position}_${at}`, name, input: {} },
      deltas: [
        { type: "input_json_delta", partial_json: typeof args === "string" ? args : JSON.stringify(args) },
      ],
    })),
  ];
}

function blocksOf(content: unknown): Json[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : objects(content);
}

function textIn(content: unknown): string {
  return blocksOf(content)
    .map(({ text }) => string(text))
    .join("");
}

/** Claude Code's own words in the user's messages: reminders in tags, and a line after ToolSearch. */
const NOT_TYPED = /^(<|Tool loaded\.$|$)/;

function asChat({ role, content }: Json): ChatMessage[] {
  if (role !== "user") return [{ role: role === "assistant" ? role : "system", content: textIn(content) }];
  return blocksOf(content).map((block) => {
    if (block.type === "tool_result")
      return { role: "tool", content: textIn(block.content), tool_call_id: string(block.tool_use_id) };
    const text = string(block.text).trimEnd();
    return { role: NOT_TYPED.test(text) ? "system" : "user", content: text };
  });
}
