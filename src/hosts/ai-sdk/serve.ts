import { simulateStreamingMiddleware, wrapLanguageModel } from "ai";
import type { Forerun } from "../../index.ts";
import { assemble } from "./assemble.ts";
import type { Chunk } from "./forks.ts";
import type { Generated, MainCall, Streamed, StreamPart } from "./model.ts";

/** Asks the trace for the answer to one request. Resolves to whether the whole answer was served. */
export type Ask = (options: Parameters<Forerun<unknown>["answer"]>[1]) => Promise<boolean>;

/** Parts that show the user nothing, so that a live call can still take the place of their stream. */
const SILENT: readonly Chunk["type"][] = [
  "stream-start",
  "response-metadata",
  "text-start",
  "reasoning-start",
  "ping",
  "raw",
];

/** The recorded answer to a `doGenerate`, or undefined if the model must be asked. */
export async function recordedResult(ask: Ask, { params }: MainCall): Promise<Generated | undefined> {
  let chunks: readonly Chunk[] = [];
  const onChunks = (more: readonly unknown[]): void => {
    chunks = chunks.concat(more as Chunk[]);
  };
  if (!(await ask({ signal: params.abortSignal, onChunks }))) return undefined;
  const [first, ...parts] = chunks;
  if (first?.type !== "opened") return first?.type === "generated" ? first.result : undefined;
  const result = assemble(parts as StreamPart[]);
  const { request, response } = first.head;
  return result && { ...result, request, response: { ...result.response, ...response } };
}

/**
 * The recorded answer to a `doStream`, or undefined if the model must be asked. The SDK cannot take back
 * output, so a call that fails after it has shown some fails here too, as it would have done live.
 */
export async function recordedStream(ask: Ask, { model, params }: MainCall): Promise<Streamed | undefined> {
  const { promise: decided, resolve: decide } = Promise.withResolvers<Streamed | undefined>();
  const cancelled = new AbortController();
  const signal = AbortSignal.any([cancelled.signal, ...(params.abortSignal ? [params.abortSignal] : [])]);
  let output!: ReadableStreamDefaultController<StreamPart>;
  const stream = new ReadableStream<StreamPart>({
    start(controller) {
      output = controller;
    },
    cancel: () => cancelled.abort(),
  });
  let head: Omit<Streamed, "stream"> | undefined;
  let whole: Generated | undefined;
  let last: Extract<Chunk, { type: "finish" | "error" | "broke" }> | undefined;
  let shown = false;

  const hear = (chunk: Chunk): void => {
    if (chunk.type === "opened") head = chunk.head;
    else if (chunk.type === "generated") whole = chunk.result;
    // The last part is held back: the SDK starts the tools at `finish`, and the step must retire first.
    else if (chunk.type === "finish" || chunk.type === "error" || chunk.type === "broke") last = chunk;
    else if (!cancelled.signal.aborted) {
      output.enqueue(chunk);
      shown ||= !SILENT.includes(chunk.type);
      if (shown) decide({ ...head, stream });
    }
  };
  const end = (served: boolean): void => {
    if (served || !shown) decide(served && !whole ? { ...head, stream } : undefined);
    if (cancelled.signal.aborted) return;
    if (!served && signal.aborted) output.error(signal.reason);
    else if (last?.type === "broke") output.error(last.error);
    else {
      output.enqueue(last ?? { type: "error", error: new Error("the model's answer was cut short") });
      output.close();
    }
  };
  const onChunks = (chunks: readonly unknown[]): void => (chunks as Chunk[]).forEach(hear);
  const asked = ask({ signal, onChunks, committed: () => shown });
  void asked.then(end);

  const streamed = await decided;
  if (streamed || !whole || !(await asked)) return streamed;
  const doGenerate = async (): Promise<Generated> => whole as Generated;
  const middleware = [simulateStreamingMiddleware(), { wrapGenerate: doGenerate }];
  return wrapLanguageModel({ model, middleware }).doStream(params);
}
