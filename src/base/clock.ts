import { setImmediate } from "node:timers/promises";

export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void;
}

/** Its timers never keep the process alive. */
export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, ms).unref();
    return () => clearTimeout(timer);
  },
};

/**
 * Lets the host handle its timers and input before the next piece of work. One `setImmediate` is not enough:
 * after an I/O callback it runs in the same turn of the event loop.
 */
export async function nextTurn(): Promise<void> {
  await setImmediate();
  await setImmediate();
}
