import type { MessageAccess, ToolCall } from "../base/host.ts";

/** An answer's text and calls. Any other message, and no message, has neither. */
export function saidIn<Message>(
  message: Message | undefined,
  access: Pick<MessageAccess<Message>, "read">,
): { text: string; calls: ToolCall[] } {
  const summary = message === undefined ? undefined : access.read(message);
  return summary?.role === "assistant" ? summary : { text: "", calls: [] };
}
