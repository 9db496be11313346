import { simulateStreamingMiddleware, wrapLanguageModel } from "ai";
import { type Ask, type Chunk, recordedStream } from "../kit/recorded-stream.ts";
import { assemble } from "./assemble.ts";
import type { Head } from "./forks.ts";
import type { Generated, MainCall, Streamed, StreamPart } from "./model.ts";

/** The recorded answer to a `doGenerate`, or undefined if the model must be asked. */
export async function servedResult(ask: Ask, { params }: MainCall): Promise<Generated | undefined> {
  let chunks: readonly Chunk<Head, StreamPart>[] = [];
  const onChunks = (more: readonly unknown[]): void => {
    chunks = chunks.concat(more as typeof chunks);
  };
  if (!(await ask({ signal: params.abortSignal, onChunks }))) return undefined;
  const head = chunks.find((chunk) => chunk.type === "head")?.head;
  if (!head || "content" in head) return head;
  const result = assemble(chunks.flatMap((chunk) => (chunk.type === "piece" ? [chunk.piece] : [])));
  return result && { ...result, request: head.request, response: { ...result.response, ...head.response } };
}

/** The recorded answer to a `doStream`, or undefined if the model must be asked. */
export async function servedStream(ask: Ask, { model, params }: MainCall): Promise<Streamed | undefined> {
  const errorPart = (error: Error): StreamPart => ({ type: "error", error });
  const recorded = await recordedStream<Head, StreamPart>(ask, params.abortSignal, errorPart);
  if (!recorded) return undefined;
  const { head, stream } = recorded;
  if (!("content" in head)) return { ...head, stream };
  const middleware = [simulateStreamingMiddleware(), { wrapGenerate: async () => head }];
  return wrapLanguageModel({ model, middleware }).doStream(params);
}
