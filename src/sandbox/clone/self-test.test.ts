import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { LIMITS } from "../limits.ts";
import { underStopRules } from "./mac/stop-rules.ts";
import { type Cloning, cloneSandbox, openClone, runSelfTest } from "./open.ts";
import { selfTest } from "./self-test.ts";

/** macOS's way of following a command, with no Seatbelt to stop it. */
const unconfined: Cloning = {
  confiner: { reports: "refusals", start: (job, starting) => underStopRules([], job, starting) },
};
const { platform } = process;
const pretend = (value: string) => void Object.defineProperty(process, "platform", { value });
afterEach(() => pretend(platform));

it("keeps the clone off on macOS until the self-test has passed there", { timeout: 180_000 }, async () => {
  const cache = mkdtempSync(join(tmpdir(), "forerun-cache-"));
  vi.stubEnv("FORERUN_CACHE_DIR", cache);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(cache, { recursive: true });
  });
  pretend("darwin");
  await expect(openClone(LIMITS)).rejects.toThrow("off until `forerun doctor --fix`");
  pretend(platform);
  const { passed, checks } = await runSelfTest();
  expect(checks.filter((check) => !check.passed)).toEqual([]);
  expect(passed).toBe(true);
  expect(await openClone(LIMITS)).toMatchObject({ confines: true, inPlace: false });
});

it("fails each check of the confinement where nothing confines", { timeout: 180_000 }, async () => {
  const checks = await selfTest(cloneSandbox(unconfined));
  expect(checks.filter(({ passed }) => passed).map(({ name }) => name)).toEqual([
    "a command reads and writes its clone",
    "no process left behind",
  ]);
  // The copy itself keeps the rest from doing harm.
  expect(checks.filter(({ detail }) => detail === "it went unnoticed").map(({ name }) => name)).toEqual([
    "no unnoticed use of a neighbour",
    "no read of a denied file in the project",
  ]);
});
