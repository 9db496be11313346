// biome-ignore-all lint/suspicious/noExplicitAny: the bodies are whatever the real clients send.

export interface Answer {
  /** Unique on one server. */
  id: string;
  model: string;
  text?: string;
  reasoning?: string;
  /** Given whenever `reasoning` is. */
  signature?: string;
  calls: { id: string; name: string; args: object }[];
  /** `input` includes `cached`. */
  usage: { input: number; cached: number; output: number };
}

/** One thing in a conversation. Several `assistant` entries in a row are one answer. */
export type Said = { role: "user" | "tool"; text: string } | { role: "assistant" };

export interface Dialect {
  /** What a client's base URL ends in. */
  base: string;
  /** The body's key that holds the conversation. */
  conversation: string;
  said(item: any): Said[];
  whole(answer: Answer): object;
  events(answer: Answer): (object | string)[];
}

const words = (text = "") => text.match(/\s*\S+\s*/g) ?? [];
const textOf = (content: any): string =>
  Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");

const chatUsage = ({ usage }: Answer) => ({
  prompt_tokens: usage.input,
  completion_tokens: usage.output,
  total_tokens: usage.input + usage.output,
  prompt_tokens_details: { cached_tokens: usage.cached },
});
const chatCalls = ({ calls }: Answer) =>
  calls.map(({ id, name, args }, index) => ({
    index,
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
const chatFinish = ({ calls }: Answer) => (calls.length > 0 ? "tool_calls" : "stop");

const chat: Dialect = {
  base: "/v1",
  conversation: "messages",
  said: ({ role, content }) =>
    ["user", "tool", "assistant"].includes(role) ? [{ role, text: textOf(content) }] : [],
  whole: (answer) => ({
    id: answer.id,
    object: "chat.completion",
    created: 1,
    model: answer.model,
    choices: [
      {
        index: 0,
        finish_reason: chatFinish(answer),
        message: {
          role: "assistant",
          content: answer.text ?? null,
          reasoning_content: answer.reasoning,
          tool_calls: answer.calls.length > 0 ? chatCalls(answer) : undefined,
        },
      },
    ],
    usage: chatUsage(answer),
  }),
  events(answer) {
    const head = { id: answer.id, object: "chat.completion.chunk", created: 1, model: answer.model };
    const chunk = (delta: object, finish_reason: string | null = null) => ({
      ...head,
      choices: [{ index: 0, delta, finish_reason }],
    });
    return [
      chunk({ role: "assistant" }),
      ...words(answer.reasoning).map((word) => chunk({ reasoning_content: word })),
      ...words(answer.text).map((word) => chunk({ content: word })),
      ...chatCalls(answer).map((call) => chunk({ tool_calls: [call] })),
      chunk({}, chatFinish(answer)),
      { ...head, choices: [], usage: chatUsage(answer) },
      "[DONE]",
    ];
  },
};

const responseItems = ({ id, reasoning, signature, text, calls }: Answer): any[] =>
  [
    reasoning && {
      type: "reasoning",
      id: `rs_${id}`,
      encrypted_content: signature,
      summary: [{ type: "summary_text", text: reasoning }],
    },
    text && {
      type: "message",
      id: `msg_${id}`,
      role: "assistant",
      status: "completed",
      content: [{ type: "output_text", text, annotations: [] }],
    },
    ...calls.map(({ id, name, args }) => ({
      type: "function_call",
      id: `fc_${id}`,
      call_id: id,
      name,
      arguments: JSON.stringify(args),
      status: "completed",
    })),
  ].filter(Boolean);

function responseItemEvents(item: any, output_index: number): object[] {
  const event = (type: string, fields: object) => ({
    type: `response.${type}`,
    item_id: item.id,
    output_index,
    ...fields,
  });
  const between = (empty: object, events: object[]) => [
    event("output_item.added", { item: { ...item, ...empty } }),
    ...events,
    event("output_item.done", { item }),
  ];
  if (item.type === "function_call") {
    return between({ arguments: "", status: "in_progress" }, [
      event("function_call_arguments.delta", { delta: item.arguments }),
      event("function_call_arguments.done", { arguments: item.arguments }),
    ]);
  }
  if (item.type === "message") {
    const [part] = item.content;
    return between({ content: [], status: "in_progress" }, [
      event("content_part.added", { content_index: 0, part: { ...part, text: "" } }),
      ...words(part.text).map((delta) => event("output_text.delta", { content_index: 0, delta })),
      event("content_part.done", { content_index: 0, part }),
    ]);
  }
  const [part] = item.summary;
  return between({ summary: [], encrypted_content: null }, [
    event("reasoning_summary_part.added", { summary_index: 0, part: { ...part, text: "" } }),
    ...words(part.text).map((delta) => event("reasoning_summary_text.delta", { summary_index: 0, delta })),
    event("reasoning_summary_part.done", { summary_index: 0, part }),
  ]);
}

const responses: Dialect = {
  base: "/v1",
  conversation: "input",
  said(item) {
    if (item.type === "function_call_output") return [{ role: "tool", text: textOf(item.output) }];
    return item.role ? chat.said(item) : [{ role: "assistant" }];
  },
  whole: (answer) => ({
    id: `resp_${answer.id}`,
    object: "response",
    created_at: 1,
    model: answer.model,
    status: "completed",
    output: responseItems(answer),
    usage: {
      input_tokens: answer.usage.input,
      input_tokens_details: { cached_tokens: answer.usage.cached },
      output_tokens: answer.usage.output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: answer.usage.input + answer.usage.output,
    },
  }),
  events(answer) {
    const response = responses.whole(answer);
    return [
      { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
      ...responseItems(answer).flatMap(responseItemEvents),
      { type: "response.completed", response },
    ].map((event, sequence_number) => ({ ...event, sequence_number }));
  },
};

function anthropicBlockEvents(block: any, index: number): object[] {
  const between = (empty: object, deltas: object[]) => [
    { type: "content_block_start", index, content_block: { ...block, ...empty } },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
  if (block.type === "tool_use")
    return between({ input: {} }, [{ type: "input_json_delta", partial_json: JSON.stringify(block.input) }]);
  if (block.type === "text") {
    const deltas = words(block.text).map((text) => ({ type: "text_delta", text }));
    return between({ text: "" }, deltas);
  }
  return between({ thinking: "", signature: "" }, [
    ...words(block.thinking).map((thinking) => ({ type: "thinking_delta", thinking })),
    { type: "signature_delta", signature: block.signature },
  ]);
}

const anthropic: Dialect = {
  base: "/v1",
  conversation: "messages",
  said({ role, content }) {
    if (role !== "user" || typeof content === "string") return chat.said({ role, content });
    return content.map((block: any) =>
      block.type === "tool_result"
        ? { role: "tool", text: textOf(block.content) }
        : { role, text: block.text },
    );
  },
  whole: ({ id, model, reasoning, signature, text, calls, usage }) => ({
    type: "message",
    id: `msg_${id}`,
    role: "assistant",
    model,
    content: [
      reasoning && { type: "thinking", thinking: reasoning, signature },
      text && { type: "text", text },
      ...calls.map(({ id, name, args }) => ({ type: "tool_use", id, name, input: args })),
    ].filter(Boolean),
    stop_reason: calls.length > 0 ? "tool_use" : "end_turn",
    stop_sequence: null,
    // Unlike the others, Anthropic leaves cached tokens out of its input count.
    usage: {
      input_tokens: usage.input - usage.cached,
      cache_read_input_tokens: usage.cached,
      cache_creation_input_tokens: 0,
      output_tokens: usage.output,
    },
  }),
  events(answer) {
    const { content, stop_reason, ...message } = anthropic.whole(answer) as any;
    return [
      { type: "message_start", message: { ...message, content: [], stop_reason: null } },
      ...content.flatMap(anthropicBlockEvents),
      { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: message.usage },
      { type: "message_stop" },
    ];
  },
};

/** Gemini signs the first call of an answer, or else its last text. It gives calls no id. */
function geminiParts(
  { reasoning, signature, text, calls }: Answer,
  split: (text: string) => string[],
): object[] {
  const thoughts = reasoning ? split(reasoning).map((text) => ({ text, thought: true })) : [];
  const texts = text ? split(text).map((text) => ({ text })) : [];
  const functionCalls = calls.map(({ name, args }) => ({ functionCall: { name, args } }));
  Object.assign(functionCalls[0] ?? texts.at(-1) ?? {}, { thoughtSignature: signature });
  return [...thoughts, ...texts, ...functionCalls];
}

const geminiResponse = ({ id, model, usage }: Answer, parts: object[], isLast: boolean) => ({
  responseId: id,
  modelVersion: model,
  candidates: [{ index: 0, content: { role: "model", parts }, finishReason: isLast ? "STOP" : undefined }],
  usageMetadata: {
    promptTokenCount: usage.input,
    cachedContentTokenCount: usage.cached,
    candidatesTokenCount: usage.output,
    totalTokenCount: usage.input + usage.output,
  },
});

const gemini: Dialect = {
  base: "/v1beta",
  conversation: "contents",
  said: ({ role, parts }) =>
    role === "model"
      ? [{ role: "assistant" }]
      : parts.map(({ functionResponse, text }: any) =>
          functionResponse
            ? { role: "tool", text: JSON.stringify(functionResponse.response) }
            : { role: "user", text },
        ),
  whole(answer) {
    const parts = geminiParts(answer, (text) => [text]);
    return geminiResponse(answer, parts, true);
  },
  events(answer) {
    const parts = geminiParts(answer, words);
    if (parts.length === 0) parts.push({ text: "" });
    return parts.map((part, at) => geminiResponse(answer, [part], at === parts.length - 1));
  },
};

export const DIALECTS = {
  "openai-chat": chat,
  "openai-responses": responses,
  anthropic,
  gemini,
  dashscope: { ...chat, base: "/compatible-mode/v1" },
} satisfies Record<string, Dialect>;
