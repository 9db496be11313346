import {
  contentText,
  type Message,
  type ToolCall as PiToolCall,
  type Usage as PiUsage,
  type ToolResultMessage,
} from "@earendil-works/pi-ai";
import type { AgentToolResult } from "@earendil-works/pi-coding-agent";
import type { MessageAccess, ToolCall, Usage } from "../../../index.ts";

/** What pi keeps with a message and never sends. */
const UNSENT = new Set([
  "timestamp",
  "durationMs",
  "usage",
  "details",
  "diagnostics",
  "nestedCalls",
  "thinkingLevel",
]);

/** `prepare` gives a call's arguments as pi will hand them to the tool, which is the form that is matched. */
export function piMessages(prepare: (call: PiToolCall) => ToolCall): MessageAccess<Message> {
  return {
    user: (text) => ({ role: "user", content: [{ type: "text", text }], timestamp: Date.now() }),
    toolResults: (results) =>
      results.map(
        ({ call, result }): ToolResultMessage => ({
          role: "toolResult",
          toolCallId: call.id ?? "",
          toolName: call.name,
          content: (result.data as AgentToolResult<unknown> | undefined)?.content ?? [
            { type: "text", text: result.text },
          ],
          isError: result.isError === true,
          timestamp: Date.now(),
        }),
      ),
    read(message) {
      if (message.role === "toolResult") return { role: "tool", results: [{ id: message.toolCallId }] };
      const text = contentText(message.content);
      if (message.role !== "assistant") return { role: message.role, text };
      return {
        role: "assistant",
        text,
        // A getter: `prepare` validates against a schema, and most walks over the history need no calls.
        get calls() {
          return message.content.flatMap((part) => (part.type === "toolCall" ? prepare(part) : []));
        },
      };
    },
    essence: (message) => Object.fromEntries(Object.entries(message).filter(([key]) => !UNSENT.has(key))),
  };
}

export function fromPiUsage({ input, output, cacheRead, cacheWrite, cost }: PiUsage): Usage | undefined {
  const prompt = input + cacheRead + cacheWrite;
  if (prompt + output === 0) return undefined;
  return {
    input: prompt,
    output,
    cached: cacheRead,
    cacheWritten: cacheWrite || undefined,
    cost: cost.total,
  };
}

export function toPiUsage({ input, output, cached = 0, cacheWritten = 0, cost = 0 }: Usage): PiUsage {
  return {
    input: input - cached - cacheWritten,
    output,
    cacheRead: cached,
    cacheWrite: cacheWritten,
    totalTokens: input + output,
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost },
  };
}
