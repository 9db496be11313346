import type { Forerun } from "../../conversation/forerun.ts";

/** Asks the trace for the answer to one request. Resolves to whether the whole answer was served. */
export type Ask = (options: Parameters<Forerun<unknown>["answer"]>[1]) => Promise<boolean>;

/**
 * What a fork records of a stream. A piece `shows` from the first that the user would see, up to but not
 * including the answer's last event: a client goes on at that event, so it must wait until the step has retired.
 */
export type Chunk<Head, Piece> =
  | { type: "head"; head: Head }
  | { type: "piece"; piece: Piece; shows: boolean }
  | { type: "closed" }
  | { type: "broke"; error: unknown };

export interface RecordedStream<Head, Piece> {
  head: Head;
  stream: ReadableStream<Piece>;
}

/**
 * The recorded answer to a request, or undefined if the model must be asked. A client cannot take back output, so
 * a call that fails after it has shown some fails here too, as it would have done live. `errorPiece` is for a
 * client that expects such a failure inside the stream.
 */
export function recordedStream<Head, Piece>(
  ask: Ask,
  signal?: AbortSignal,
  errorPiece?: (error: Error) => Piece,
): Promise<RecordedStream<Head, Piece> | undefined> {
  const decided = Promise.withResolvers<RecordedStream<Head, Piece> | undefined>();
  const cancelled = new AbortController();
  let output!: ReadableStreamDefaultController<Piece>;
  const stream = new ReadableStream<Piece>({
    start(controller) {
      output = controller;
    },
    cancel: () => cancelled.abort(),
  });
  const held: Piece[] = [];
  let head!: Head;
  let ending: Extract<Chunk<Head, Piece>, { type: "closed" | "broke" }> | undefined;
  let shown = false;

  const show = (): void => {
    shown = true;
    decided.resolve({ head, stream });
    for (const piece of held.splice(0)) if (!cancelled.signal.aborted) output.enqueue(piece);
  };
  const hear = (chunk: Chunk<Head, Piece>): void => {
    if (chunk.type === "head") head = chunk.head;
    else if (chunk.type !== "piece") ending = chunk;
    else {
      held.push(chunk.piece);
      if (chunk.shows) show();
    }
  };
  const close = (): void => {
    show();
    output.close();
  };
  const end = (served: boolean): void => {
    const cut = new Error("the model's answer was cut short");
    if (!served && !shown) decided.resolve(undefined);
    else if (cancelled.signal.aborted) return;
    else if (served) close();
    else if (signal?.aborted) output.error(signal.reason);
    else if (ending?.type === "broke") output.error(ending.error);
    else if (ending) close();
    else if (!errorPiece) output.error(cut);
    else {
      held.push(errorPiece(cut));
      close();
    }
  };
  ask({
    signal: signal ? AbortSignal.any([cancelled.signal, signal]) : cancelled.signal,
    onChunks: (chunks) => (chunks as Chunk<Head, Piece>[]).forEach(hear),
    committed: () => shown,
  }).then(end, () => end(false));
  return decided.promise;
}
