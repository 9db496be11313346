import { type Clock, systemClock } from "./clock.ts";

/**
 * Runs `work` with a signal that aborts when `signal` does, or with a TimeoutError after `ms`.
 *
 * `AbortSignal.any` would leak here. Node never frees an aborted one that has a timeout among its sources, or
 * a listener left on it, and the stack of its reason holds the conversation.
 */
export async function withDeadline<Result>(
  ms: number,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<Result>,
  clock: Clock = systemClock,
): Promise<Result> {
  const either = new AbortController();
  const follow = (): void => either.abort(signal?.reason);
  if (signal?.aborted) follow();
  signal?.addEventListener("abort", follow);
  const cancel = clock.after(ms, () => either.abort(new DOMException("it timed out", "TimeoutError")));
  try {
    return await work(either.signal);
  } finally {
    cancel();
    signal?.removeEventListener("abort", follow);
  }
}

/** Rejects with the signal's reason as soon as it aborts, even if the work ignores the signal. */
export async function untilAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  const aborted = Promise.withResolvers<never>();
  const abort = (): void => aborted.reject(signal.reason);
  if (signal.aborted) abort();
  signal.addEventListener("abort", abort);
  try {
    return await Promise.race([aborted.promise, work]);
  } finally {
    signal.removeEventListener("abort", abort);
  }
}
