import type { Forerun } from "../../index.ts";
import type { Head } from "./answer.ts";
import type { Chunk } from "./forks.ts";

/** Asks the trace for the answer to one request. Resolves to whether the whole answer was served. */
export type Ask = (options: Parameters<Forerun<unknown>["answer"]>[1]) => Promise<boolean>;

/**
 * The recorded response to a request, byte for byte, or undefined if the model must be asked. A client cannot
 * take back output, so a call that fails after it has shown some fails here too, as it would have done live.
 */
export function recordedResponse(ask: Ask, signal?: AbortSignal): Promise<Response | undefined> {
  const { promise: decided, resolve: decide } = Promise.withResolvers<Response | undefined>();
  const cancelled = new AbortController();
  let output!: ReadableStreamDefaultController<Uint8Array>;
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      output = controller;
    },
    cancel: () => cancelled.abort(),
  });
  /** A client hangs up and goes on at the answer's last event, so that waits until the step has retired. */
  const held: Uint8Array[] = [];
  let head: Head | undefined;
  let [shown, closed] = [false, false];

  const show = (): void => {
    if (!shown) decide(new Response(body, head));
    shown = true;

    for (const bytes of held.splice(0)) if (!cancelled.signal.aborted) output.enqueue(bytes);
  };
  const hear = (chunk: Chunk): void => {
    if (chunk.type === "head") head = chunk.head;
    else if (chunk.type === "closed") closed = true;
    else {
      held.push(chunk.bytes);
      if (chunk.stage === "begun") show();
    }
  };
  const end = (served: boolean): void => {
    if (!served && !shown) decide(undefined);
    else if (cancelled.signal.aborted) return;
    else if (served || (closed && !signal?.aborted)) {
      show();
      output.close();
    } else output.error(signal?.reason ?? new Error("the model's answer was cut short"));
  };
  ask({
    signal: AbortSignal.any([cancelled.signal, ...(signal ? [signal] : [])]),
    onChunks: (chunks) => (chunks as Chunk[]).forEach(hear),
    committed: () => shown,
  }).then(end, () => end(false));
  return decided;
}
