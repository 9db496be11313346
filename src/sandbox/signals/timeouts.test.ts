import { expect, inject, test } from "vitest";
import { workshop } from "../../../test/support/sandbox.ts";
import { reportsTimeout, TIMEOUT_REPORTS } from "./timeouts.ts";

test.each(TIMEOUT_REPORTS)("knows a timeout from $from", ({ example }) => {
  expect(reportsTimeout(Buffer.from(example))).toBe(true);
});

test("a passing test about timeouts is no timeout", () => {
  expect(reportsTimeout(Buffer.from("✓ gives up when the call has timed out (12 ms)"))).toBe(false);
});

test.skipIf(!inject("sandbox"))(
  "a test that times out under tracing runs live, whatever the exit code",
  async () => {
    const { run } = await workshop(
      `echo 'require("node:test")("slow", { timeout: 1100 }, () => new Promise((r) => setTimeout(r, 1500)))' > a.test.js`,
    );
    await expect(run("node --test | cat")).rejects.toThrow("ran out of its own time while traced");
  },
);
