/** What one traced call adds to a run: two stops of the process, and strace's decoding. */
const CALL_COST_MS = 0.04;
const MOST_OVERHEAD = 1 / 3;

/**
 * Whether waiting for a traced command is likely to be quicker than starting it again live.
 *
 * Joining saves the work done so far and pays for tracing the rest. With nothing known about the rest, a
 * command is as likely as not to need as long again, and the chance that joining loses comes out as
 * tracing's share of the time so far.
 */
export function worthJoining(elapsedMs: number, tracedCalls: number): boolean {
  return tracedCalls * CALL_COST_MS <= elapsedMs * MOST_OVERHEAD;
}
