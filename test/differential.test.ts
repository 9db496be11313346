import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, inject, onTestFinished, test, vi } from "vitest";
import { openSandbox } from "../src/sandbox/sandbox.ts";
import { prove } from "./support/differential/property.ts";
import { REGRESSIONS } from "./support/differential/regressions.ts";
import { trial } from "./support/differential/trial.ts";
import { openWorkbench, type Workbench } from "./support/differential/workbench.ts";
import { processesWith, workshop } from "./support/sandbox.ts";

const validation = vi.hoisted(() => ({ on: true }));
vi.mock("../src/overlay/observation.ts", async (original) => {
  const real = await original<typeof import("../src/overlay/observation.ts")>();
  const firstBroken: typeof real.firstBroken = async (seen) =>
    validation.on ? real.firstBroken(seen) : undefined;
  return { ...real, firstBroken };
});

const fault = vi.hoisted(() => ({ entry: {} }));
vi.mock("../src/workspace/apply/plan.ts", async (original) => {
  const real = await original<typeof import("../src/workspace/apply/plan.ts")>();
  const planChanges: typeof real.planChanges = (changes) =>
    real.planChanges(changes.map(({ path, entry }) => ({ path, entry: { ...entry, ...fault.entry } })));
  return { ...real, planChanges };
});

const TIMEOUT_MS = 600_000;
const SEED = 1;

let bench: Workbench;
beforeAll(async () => {
  bench = await openWorkbench();
});
afterAll(() => bench.close());

function expectAtLeast(split: Record<string, number>, least: Record<string, number>) {
  for (const [label, count] of Object.entries(least))
    expect(split[label], label).toBeGreaterThanOrEqual(count);
}

test(
  "accepting equals a live run, aborting leaves nothing, and no valid work is repeated",
  async () => {
    const split = await prove(bench, { seed: SEED, count: 250, sandboxPercent: 0 });
    expectAtLeast(split, {
      replay: 80,
      inject: 30,
      acceptSpeculation: 30,
      abort: 30,
      git: 15,
      "served a tool step": 100,
      "served an unmodified tool": 50,
      conflict: 20,
      "edited in mid-step": 50,
      "accept in a model step": 5,
      "accept in a tool step": 10,
      "checked for repeats": 30,
    });
  },
  TIMEOUT_MS,
);

test.skipIf(!inject("sandbox"))(
  "the same holds for commands in the sandbox (skipped without one)",
  async () => {
    const split = await prove(bench, { seed: SEED, count: 70, sandboxPercent: 100 });
    expectAtLeast(split, { "served a sandboxed command": 15, conflict: 3, abort: 5, git: 10 });
  },
  TIMEOUT_MS,
);

test.for(["clone", "clone-untraced"])(
  "the same holds for commands in a %s",
  { timeout: TIMEOUT_MS },
  async (way) => {
    vi.stubEnv("FORERUN_SANDBOX", way);
    onTestFinished(() => void vi.unstubAllEnvs());
    // The first start runs the self-test, whose files no case should find.
    expect(await openSandbox()).toMatchObject({ isolator: "clone" });
    const split = await prove(bench, { seed: SEED, count: 12, sandboxPercent: 100 });
    expectAtLeast(split, { "served a sandboxed command": 1 });
  },
);

test(
  "the property fails when observations are not validated",
  async () => {
    validation.on = false;
    onTestFinished(() => {
      validation.on = true;
    });
    const proof = prove(bench, { seed: SEED, count: 250, sandboxPercent: 0, shrink: false });
    await expect(proof).rejects.toHaveProperty("cause.message", expect.stringMatching(/^Same: /));
  },
  TIMEOUT_MS,
);

test.for([
  ["files keep the times of the speculation", { keepMtime: true }, /^Same: the times differ/],
  ["every file is put in place by a rename", { origin: undefined }, /^Same: open files lead elsewhere/],
] as const)("the property fails when %s", { timeout: TIMEOUT_MS }, async ([, entry, message]) => {
  fault.entry = entry;
  onTestFinished(() => {
    fault.entry = {};
  });
  const proof = prove(bench, { seed: SEED, count: 250, sandboxPercent: 0, shrink: false });
  await expect(proof).rejects.toHaveProperty("cause.message", expect.stringMatching(message));
});

test.for(Object.entries(REGRESSIONS))("%s", async ([, given], { skip }) => {
  skip(given.sandbox && !inject("sandbox"), "there is no sandbox");
  await expect(trial(bench, given)).resolves.toContain(given.ending);
});

// The sandbox looks at a path a moment after the command did. Generated edits seldom land in that moment.
test.skipIf(!inject("sandbox")).for([
  ["a file's mode", "test -x file", "chmod -x file"],
  ["a folder's mode", "stat -c %a one", "chmod 700 one"],
  ["a file into a folder", "test -f file", "rm file && mkdir file"],
  ["one folder for another", "cat one/x", "mv one away && mv two one"],
])("a command is not served after changing %s just behind its back", async ([, look, edit]) => {
  const { run, live } = await workshop(
    "mkdir one two; echo 1 > one/x; echo 2 > two/x; touch file; chmod +x file",
  );
  const seconds = `0.5${process.pid}`;
  const started = Promise.withResolvers<unknown>();
  const editing = started.promise.then(async () => {
    await setTimeout(50);
    // Holds the event loop, and with it the observer, until the command is past its look.
    const deadline = performance.now() + 10_000;
    while (processesWith(`sleep\0${seconds}`).length === 0 && performance.now() < deadline);
    live(edit);
  });
  const outcome = await run(`sleep 0.2; ${look}; sleep ${seconds}`, { onStart: started.resolve }).then(
    async ({ apply }) => editing.then(apply).then(({ kind }) => kind),
    ({ message }) => message,
  );
  expect(outcome).toMatch(/^conflict$|changed while the command ran/);
});
