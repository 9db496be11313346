import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { expect, test, vi } from "vitest";
import { runDirect } from "./direct.ts";

const run = (script, extra = {}, signal = new AbortController().signal) =>
  runDirect({ script, cwd: tmpdir(), ...extra }, signal);

test("gives both streams and the exit code, and keeps git from writing its index", async () => {
  const { stdout, stderr, exitCode } = await run("echo $GIT_OPTIONAL_LOCKS; echo oops >&2; exit 3");
  expect([String(stdout), String(stderr), exitCode]).toEqual(["0\n", "oops\n", 3]);
});

test("too much output or time is a boundary", async () => {
  await expect(run("yes")).rejects.toMatchObject({ name: "Boundary", code: "too-large" });
  await expect(run("sleep 30", { timeoutMs: 50 })).rejects.toMatchObject({ name: "Boundary" });
});

test("an abort ends the whole pipeline", async () => {
  const marker = `30.${process.pid}`;
  const running = () =>
    execFileSync("ps", ["-A", "-o", "args"], { encoding: "utf8" }).includes(`\nsleep ${marker}`);
  const controller = new AbortController();
  const result = run(`sleep ${marker} | cat`, {}, controller.signal);
  await vi.waitUntil(running, 20_000);
  controller.abort();
  await expect(result).rejects.toMatchObject({ name: "AbortError" });
  await vi.waitUntil(() => !running(), 20_000);
});
