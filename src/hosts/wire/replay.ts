import { type Ask, recordedStream } from "../kit/recorded-stream.ts";
import type { Head } from "./answer.ts";

/** The recorded response to a request, byte for byte, or undefined if the model must be asked. */
export async function recordedResponse(ask: Ask, signal?: AbortSignal): Promise<Response | undefined> {
  const recorded = await recordedStream<Head, Uint8Array>(ask, signal);
  return recorded && new Response(recorded.stream, recorded.head);
}
