import { setImmediate } from "node:timers/promises";

const SLICE_MS = 4;

/**
 * Long loops use synchronous calls, which are several times quicker than pooled ones. Awaiting the returned
 * function between items lets the event loop turn, so that the host's screen stays responsive.
 */
export function timeSlicer(): () => Promise<void> | undefined {
  let since = performance.now();
  return () => {
    if (performance.now() - since < SLICE_MS) return undefined;
    return setImmediate().then(() => {
      since = performance.now();
    });
  };
}

/** A file up to this size is read, hashed, written or removed well within one slice. */
export const SMALL_FILE_BYTES = 1 << 19;

/** Splits a program's long output a slice at a time. The last piece is what follows the last separator. */
export async function* piecesOf(bytes: Buffer, separator: "\0" | "\n"): AsyncGenerator<string> {
  const pause = timeSlicer();
  for (let start = 0; start <= bytes.length; await pause()) {
    const found = bytes.indexOf(separator, start);
    const end = found < 0 ? bytes.length : found;
    yield bytes.toString("utf8", start, end);
    start = end + 1;
  }
}
