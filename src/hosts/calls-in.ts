import type { MessageAccess, ToolCall } from "../index.ts";

/** The calls that an answer makes. Any other message, and no message, makes none. */
export function callsIn<Message>(message: Message | undefined, access: MessageAccess<Message>): ToolCall[] {
  const summary = message === undefined ? undefined : access.read(message);
  return summary?.role === "assistant" ? summary.calls : [];
}
