import { ForerunError } from "../base/error.ts";
import type { MessageAccess } from "../base/host.ts";

/**
 * Strips calls that have no result, and results that have no call, for a host that cannot resume pending
 * calls. They are paired by id, or by position where there are no ids. Other messages are left as they are.
 */
export function ensureToolResultPairing<Message>(
  messages: readonly Message[],
  access: MessageAccess<Message>,
): Message[] {
  const summaries = messages.map((message) => access.read(message));
  /** For each message, the positions of its calls or results that have a partner. */
  const paired = messages.map((): number[] => []);
  let open: { at: number; position: number; id?: string }[] = [];
  summaries.forEach((summary, at) => {
    if (summary.role !== "tool") {
      open =
        summary.role === "assistant" ? summary.calls.map(({ id }, position) => ({ at, position, id })) : [];
      return;
    }
    summary.results.forEach(({ id }, position) => {
      const index = open.findIndex((call) => call.id === undefined || id === undefined || call.id === id);
      const [call] = index < 0 ? [] : open.splice(index, 1);
      if (!call) return;
      paired[call.at]?.push(call.position);
      paired[at]?.push(position);
    });
  });
  return messages.flatMap((message, at) => {
    const summary = summaries[at];
    const positions = paired[at]?.sort((a, b) => a - b) ?? [];
    const count =
      summary?.role === "tool"
        ? summary.results.length
        : summary?.role === "assistant"
          ? summary.calls.length
          : 0;
    if (positions.length === count) return [message];
    if (!access.keep)
      throw new ForerunError("unsupported", "stripping a tool call needs the host's messages.keep");
    const kept = access.keep(message, positions);
    return kept === undefined ? [] : [kept];
  });
}
