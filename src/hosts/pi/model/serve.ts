import type {
  AssistantMessage,
  AssistantMessageEvent,
  AssistantMessageEventStream,
  Message,
  SimpleStreamOptions,
} from "@earendil-works/pi-ai";
import type { Forerun } from "../../../index.ts";
import { Failure, type MainCall, type PiConfig } from "./forks.ts";
import { fromPiUsage } from "./messages.ts";
import type { Rewrites } from "./payload.ts";

type LastEvent = Extract<AssistantMessageEvent, { type: "done" | "error" }>;

/**
 * Answers one of pi's own requests from the trace, or live where the trace has nothing or fails midway.
 * Forwards every event but the last, which it returns.
 */
export async function serve(
  forerun: Forerun<Message, PiConfig>,
  { request, options }: MainCall,
  rewrites: Rewrites,
  live: (options: SimpleStreamOptions) => AssistantMessageEventStream,
  forward: (event: AssistantMessageEvent) => void,
): Promise<LastEvent | undefined> {
  let last: LastEvent | undefined;
  let started = false;
  const pass = (event: AssistantMessageEvent): void => {
    if (event.type === "done" || event.type === "error") last = event;
    // Each event carries the whole message so far, so a live answer replaces a recorded one that broke off.
    // Only a second `start` must be dropped, since it would add a second message.
    else if (event.type !== "start" || !started) forward(event);
    started ||= event.type === "start";
  };
  const onChunks = (chunks: readonly unknown[]): void =>
    merged(chunks as AssistantMessageEvent[]).forEach(pass);
  const rewritten = await rewrites.differ(request.history, options.onPayload).catch(() => true);
  const asked = rewritten
    ? { ...request, generationConfig: { ...request.generationConfig, rewritten } }
    : request;
  const recorded = await forerun.answer(asked, { signal: options.signal, onChunks }).catch(() => undefined);
  if (recorded && last?.type === "done") return { ...last, message: datedNow(last.message) };

  last = undefined;
  const startedAt = performance.now();
  const failure = new Failure();
  for await (const event of live(failure.watching(options))) pass(event);
  const end = last as LastEvent | undefined;
  try {
    if (end?.type === "done") {
      forerun.recordCall({
        request,
        answer: end.message,
        usage: fromPiUsage(end.message.usage),
        ms: performance.now() - startedAt,
      });
    } else forerun.recordCall({ error: failure.errorOf(end?.error) });
  } catch {
    // An extension's provider may report usage in a form of its own. The turn matters more than the count.
  }
  return end;
}

/** pi redraws the message on each delta, so a backlog goes as one delta for each block. */
function merged(events: readonly AssistantMessageEvent[]): AssistantMessageEvent[] {
  const result: AssistantMessageEvent[] = [];
  for (const event of events) {
    const before = result.at(-1);
    if ("delta" in event && before?.type === event.type && before.contentIndex === event.contentIndex) {
      result[result.length - 1] = { ...event, delta: before.delta + event.delta };
    } else result.push(event);
  }
  return result;
}

/** An answer must not be saved as older than its prompt. */
function datedNow(message: AssistantMessage): AssistantMessage {
  return { ...message, timestamp: Date.now() };
}
