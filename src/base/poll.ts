import type { Clock } from "./clock.ts";

/** Often enough that a change shows within a second. */
const SHORTEST_PAUSE_MS = 300;
/** A costly check takes no more than about a tenth of a core. */
const PAUSE_PER_CHECK = 10;

/** Repeats `check` until it finds something. Resolves to undefined once `signal` aborts, or if the check fails. */
export async function poll<Found>(
  check: () => Promise<Found | undefined>,
  clock: Clock,
  signal: AbortSignal,
): Promise<Found | undefined> {
  let pauseMs = SHORTEST_PAUSE_MS;
  while (await pause(pauseMs, clock, signal)) {
    const since = clock.now();
    const [outcome] = await Promise.allSettled([check()]);
    if (signal.aborted || outcome.status === "rejected") break;
    if (outcome.value !== undefined) return outcome.value;
    pauseMs = Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_CHECK * (clock.now() - since));
  }
  return undefined;
}

/** Resolves after `ms` to true, or to false as soon as `signal` aborts. */
export function pause(ms: number, clock: Clock, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const end = (): void => {
      cancel();
      signal.removeEventListener("abort", end);
      resolve(!signal.aborted);
    };
    const cancel = clock.after(ms, end);
    if (signal.aborted) end();
    else signal.addEventListener("abort", end);
  });
}
