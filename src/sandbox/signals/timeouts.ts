/** No test runner's default limit is shorter, so a quicker command that prints such words is quoting them. */
export const SHORTEST_TIMEOUT_MS = 1000;
const TAIL_BYTES = 256 * 1024;

/** How test runners say that a test took too long. The strace log cannot show it, and tracing may be the cause. */
export const TIMEOUT_REPORTS: readonly { pattern: RegExp; from: string; example: string }[] = [
  {
    pattern: /\btimed out (in|after) \d/i,
    from: "vitest, node:test, go",
    example: "Test timed out in 5000ms.",
  },
  { pattern: /\bExceeded timeout of \d/, from: "jest", example: "Exceeded timeout of 5000 ms for a test." },
  {
    pattern: /\btimeout (of )?\d+ ?ms exceeded/i,
    from: "mocha, playwright",
    example: "Timeout of 2000ms exceeded.",
  },
  { pattern: /\bFailed: Timeout\b/, from: "pytest", example: "Failed: Timeout >3.0s" },
];

/** As a runtime prints it: at the start of a line, or after pytest's `E`. */
const TIMEOUT_ERROR =
  /^(E +)?[\w.]*Timeout(Error|Exception)\b|\bcontext deadline exceeded$|\[TimeoutError\]/m;

export function reportsTimeout(output: Buffer): boolean {
  const tail = output.subarray(-TAIL_BYTES).toString();
  return TIMEOUT_REPORTS.some(({ pattern }) => pattern.test(tail));
}

/** Whether a failed command names the error of a timer inside one process, which makes no call that is traced. */
export function namesTimeoutError(output: Buffer): boolean {
  return TIMEOUT_ERROR.test(output.subarray(-TAIL_BYTES).toString());
}
