import { asSchema, type ToolSet } from "ai";
import type { MessageAccess, ToolCall, ToolResult } from "../../index.ts";
import { isJson } from "../wire/json.ts";
import type { Generated, Message, Request } from "./model.ts";

type Answer = Extract<Message, { role: "assistant" }>;
type Part = Answer["content"][number];
export type Options = NonNullable<Part["providerOptions"]>;
export type ToolOutput = Extract<Part, { type: "tool-result" }>["output"];

/** The key of a call's `Origin`. A symbol, so that request matching and the provider both ignore it. */
const ORIGIN = Symbol("origin");

export interface Origin {
  /** The arguments before any path was rewritten. */
  input: unknown;
  history: readonly Message[];
  providerOptions: Part["providerOptions"];
  /** Why the SDK would not simply run this call. */
  obstacle?: string;
}

/** A `ToolResult`'s data. */
export interface Outcome {
  /** What `execute` returned, or each thing that it yielded. */
  outputs: unknown[];
  error?: unknown;
  forModel: ToolOutput;
}

/** Matching ignores these options: programs move them from message to message, and they change no answer. */
const CACHE_MARKERS = ["cacheControl", "cache_control", "cachePoint"];

export const sdkMessages: MessageAccess<Message> = {
  user: (text) => ({ role: "user", content: [{ type: "text", text }] }),
  toolResults: (results) => [
    {
      role: "tool",
      content: results.map(({ call, result }) => ({
        type: "tool-result",
        toolCallId: call.id ?? "",
        toolName: call.name,
        output: outcomeOf(result)?.forModel ?? { type: "text", value: result.text },
        providerOptions: originOf(call)?.providerOptions,
      })),
    },
  ],
  read(message) {
    if (message.role === "system") return { role: "system", text: message.content };
    if (message.role === "tool") {
      const results = message.content.flatMap((part) =>
        "toolCallId" in part ? { id: part.toolCallId } : [],
      );
      return { role: "tool", results };
    }
    const text = message.content.map((part) => (part.type === "text" ? part.text : "")).join("");
    if (message.role === "user") return { role: "user", text };
    const calls = message.content.flatMap((part) =>
      part.type === "tool-call" && !part.providerExecuted
        ? { ...callOf(part.toolCallId, part.toolName, part.input), [ORIGIN]: originOf(part) }
        : [],
    );
    return { role: "assistant", text, calls };
  },
  essence: unmarked,
};

export function unmarked(message: Message): Message {
  const bare = (item: Pick<Part, "providerOptions">): object => ({
    ...item,
    providerOptions: optionsOf(item, false),
  });
  const content = message.role === "system" ? message.content : message.content.map(bare);
  return { ...bare(message), content } as Message;
}

export function callOf(id: string, name: string, input: unknown): ToolCall {
  return { id, name, args: isJson(input) ? input : { input } };
}

export function originOf(callOrPart: object): Origin | undefined {
  return (callOrPart as { [ORIGIN]?: Origin })[ORIGIN];
}

export function outcomeOf(result: ToolResult): Outcome | undefined {
  return result.data as Outcome | undefined;
}

/** An item's provider options: only its cache markers, or all but those. */
export function optionsOf(
  { providerOptions = {} }: Pick<Part, "providerOptions">,
  markers: boolean,
): Options {
  const entries = Object.entries(providerOptions).flatMap(([provider, options]) => {
    const kept = Object.entries(options).filter(([key]) => CACHE_MARKERS.includes(key) === markers);
    return kept.length > 0 ? [[provider, Object.fromEntries(kept)]] : [];
  });
  return Object.fromEntries(entries);
}

/** An answer as the SDK will send it back in its next request. */
export async function answerMessage(generated: Generated, request: Request, tools: ToolSet): Promise<Answer> {
  const content: Part[] = [];
  for (const { providerMetadata: providerOptions, ...part } of generated.content) {
    if (part.type === "reasoning" || (part.type === "text" && (part.text || providerOptions))) {
      content.push({ type: part.type, text: part.text, providerOptions });
    } else if (part.type === "custom") content.push({ ...part, providerOptions });
    else if (part.type === "file" || part.type === "reasoning-file") {
      const { data } = part;
      const isBytes = data.type === "data" && typeof data.data !== "string";
      const sent = isBytes ? { ...data, data: Buffer.from(data.data).toString("base64") } : data;
      content.push({ ...part, data: sent, providerOptions });
    } else if (part.type === "tool-result") {
      const { toolCallId, toolName, result: value } = part;
      const output: ToolOutput = { type: part.isError ? "error-json" : "json", value };
      content.push({ type: "tool-result", toolCallId, toolName, output, providerOptions });
    } else if (part.type === "tool-call") {
      const { toolCallId, toolName, providerExecuted } = part;
      const { input, isValid } = await parseInput(part.input, tools[toolName]);
      const obstacle = whyNotRun(toolName, isValid, generated, request);
      const origin: Origin = { input, history: request.history, providerOptions, obstacle };
      const call: Part = {
        type: "tool-call",
        toolCallId,
        toolName,
        input,
        providerExecuted,
        providerOptions,
      };
      content.push(Object.assign(call, { [ORIGIN]: origin }));
    }
  }
  return { role: "assistant", content };
}

/** The SDK keeps a call's input as its schema returned it, defaults filled in. */
async function parseInput(
  json: string,
  tool: ToolSet[string] | undefined,
): Promise<{ input: unknown; isValid: boolean }> {
  let input: unknown = {};
  try {
    if (json.trim()) input = JSON.parse(json);
    const checked = await asSchema(tool?.inputSchema).validate?.(input);
    if (checked?.success) input = checked.value;
    return { input, isValid: checked?.success !== false && isJson(input) };
  } catch {
    return { input, isValid: false };
  }
}

function whyNotRun(
  name: string,
  isValid: boolean,
  generated: Generated,
  request: Request,
): string | undefined {
  if (!["stop", "tool-calls"].includes(generated.finishReason.unified)) return "the answer was cut short";
  if (!request.generationConfig.tools?.some((tool) => tool.name === name)) return `${name} is not active`;
  return isValid ? undefined : `the arguments of ${name} are not valid`;
}
