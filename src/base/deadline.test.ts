import { getEventListeners, once } from "node:events";
import { expect, test } from "vitest";
import { collectGarbage } from "../../test/support/garbage.ts";
import { manualClock } from "../../test/support/manual-clock.ts";
import { withDeadline } from "./deadline.ts";

const reasonOf = (signal) => once(signal, "abort").then(() => signal.reason);

test("the time limit aborts the work", async () => {
  const clock = manualClock();
  const reason = withDeadline(50, undefined, reasonOf, clock);
  clock.advance(50);
  expect(await reason).toMatchObject({ name: "TimeoutError", message: "it timed out" });
});

test("the caller's abort comes through with its reason, also one from before the start", async () => {
  const caller = new AbortController();
  const reason = withDeadline(50, caller.signal, reasonOf, manualClock());
  caller.abort("stop");
  expect(await reason).toBe("stop");
  expect(await withDeadline(50, caller.signal, async (signal) => signal.reason)).toBe("stop");
});

test("work that has ended leaves no timer and no listener", async () => {
  const clock = manualClock();
  const caller = new AbortController();
  const signal = await withDeadline(50, caller.signal, async (signal) => signal, clock);
  clock.advance(50);
  expect(signal.aborted).toBe(false);
  expect(getEventListeners(caller.signal, "abort")).toEqual([]);
});

test("aborted work is freed, even if a model's client left a listener behind", async () => {
  const caller = new AbortController();
  const request = await withDeadline(60_000, caller.signal, async (signal) => {
    const body = { sent: true };
    signal.addEventListener("abort", () => Object.assign(body, { sent: false }));
    caller.abort("stop");
    return new WeakRef(body);
  });
  await collectGarbage();
  expect(request.deref()).toBeUndefined();
});
