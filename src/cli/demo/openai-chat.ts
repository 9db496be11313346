import { type ChatMessage, type Format, type Reply, wordsOf } from "./script.ts";

/** OpenAI's streamed chat completions. */
export const CHAT: Format = {
  path: /\/chat\/completions/,
  messagesOf: ({ messages }) => messages as ChatMessage[],
  streamOf({ messages, model }, reply, usage) {
    const position = messages.length;
    const chunk = (fields: object): string =>
      `data: ${JSON.stringify({ id: `chat_${position}`, object: "chat.completion.chunk", model, ...fields })}\n\n`;
    const choice = (delta: object, reason: string | null): string =>
      chunk({ choices: [{ index: 0, delta, finish_reason: reason }] });
    const counts = {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      ...(usage.cached !== undefined && { prompt_tokens_details: { cached_tokens: usage.cached } }),
    };
    return {
      pieces: deltasOf(reply, position).map((delta) => choice(delta, null)),
      end: [
        choice({}, reply.calls?.length ? "tool_calls" : "stop"),
        chunk({ choices: [], usage: counts }),
        "data: [DONE]\n\n",
      ].join(""),
    };
  },
};

/** A call's id comes from its place in the conversation, so that two runs of one story can be compared. */
function deltasOf(reply: Reply, position: number): object[] {
  return [
    { role: "assistant", content: "" },
    ...wordsOf(reply.reasoning).map((word) => ({ reasoning_content: word })),
    ...wordsOf(reply.text).map((word) => ({ content: word })),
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
