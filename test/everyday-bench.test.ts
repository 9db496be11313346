import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import type { Turn } from "../bench/data.ts";
import { type Round, replay } from "../bench/everyday/replay.ts";
import { stepsOf } from "../bench/traces/steps.ts";

/** Each call follows a model step of 4 s, and a last one of 4 s ends the turn. */
const turnOf = (...calls) =>
  stepsOf(
    { steps: [...calls.map((call) => [call]), []].map((calls) => ({ model_ms: 4000, calls })) } as Turn,
    "sandbox",
  );
const READ = { tool: "read", path: "a.txt", tool_ms: 1000 };
const PUSH = { tool: "shell", command: "git push", tool_ms: 1000 };

// The guess after the last turn is always unused. Work that completes has a guess made ahead, which is that one.
test.for([
  ["a right guess saves its turn", { taken: true }, { savedMs: 14_000, unusedCalls: 1 }],
  ["or what was done before Tab", { taken: true, thinkMs: 8000 }, { savedMs: 6000, unusedCalls: 1 }],
  ["or before a boundary", { taken: true, steps: turnOf(READ, PUSH) }, { savedMs: 9000, unusedCalls: 1 }],
  ["a wrong one costs the calls that began", { thinkMs: 8000 }, { savedMs: 0, unusedCalls: 4 }],
  [
    "an unsure one is not run",
    { taken: true, rating: 0.1 },
    { savedMs: 0, unusedCalls: 1, notRun: "unsure" },
  ],
] as const)("everyday: %s", async ([, given, expected]) => {
  const cwd = mkdtempSync(join(tmpdir(), "forerun-everyday-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  vi.stubEnv("FORERUN_STATE_DIR", join(cwd, "state"));
  const guess = { rating: 0.6, taken: false, thinkMs: 60_000, steps: turnOf(READ, READ), ...given };
  const rounds: Round[] = [
    { steps: turnOf(), finished: true },
    { steps: guess.steps, finished: true, guess },
  ];
  const [{ unusedCalls, rounds: played }] = await replay([rounds], cwd, { maxWasteShare: 10 });
  expect({ unusedCalls, ...played[1] }).toEqual(expected);
});
