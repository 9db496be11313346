import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { CallQueue } from "./call-queue.ts";

function queueOf(...ids: string[]) {
  const queue = new CallQueue();
  const admitted: string[] = [];
  for (const id of ids) void queue.enter(id).then(() => admitted.push(id));
  return { queue, admitted: () => setImmediate(admitted) };
}

test("a call goes on only when all before it have left, in whatever order they leave", async () => {
  const { queue, admitted } = queueOf("a", "b", "c", "d");
  queue.leave("b");
  expect(await admitted()).toEqual(["a"]);
  queue.leave("a");
  expect(await admitted()).toEqual(["a", "b", "c"]);
  queue.releaseAll();
  expect(await admitted()).toEqual(["a", "b", "c", "d"]);
});

test("two calls with one id do not wait for each other", async () => {
  expect(await queueOf("a", "a").admitted()).toEqual(["a", "a"]);
});
