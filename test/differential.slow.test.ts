import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, inject, onTestFinished, test, vi } from "vitest";
import { RequestShape } from "../src/engine/match.ts";
import { openSandbox } from "../src/sandbox/sandbox.ts";
import { prove } from "./support/differential/property.ts";
import { STALE } from "./support/differential/regressions.ts";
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

const waiting = vi.hoisted(() => ({ runsLive: true }));
vi.mock("../src/policy/shell/waits.ts", async (original) => {
  const real = await original<typeof import("../src/policy/shell/waits.ts")>();
  // A polling loop would never end.
  const waits: typeof real.waits = (script) =>
    (waiting.runsLive || /until/.test(script)) && real.waits(script);
  return { ...real, waits };
});

const TIMEOUT_MS = 600_000;
const SEED = 1;
const IN_CLONE = ["commits", "neighbours", "folder times"] as const;
const PLAIN = { seed: SEED, kinds: ["plain"] } as const;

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
    const split = await prove(bench, { ...PLAIN, count: 250, sandboxPercent: 0 });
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
    const split = await prove(bench, { ...PLAIN, count: 70, sandboxPercent: 100 });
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
    const split = await prove(bench, { seed: SEED, count: 40, sandboxPercent: 100, kinds: IN_CLONE });
    expectAtLeast(split, { "served a sandboxed command": 4 });
  },
);

test.for([
  [
    "questions",
    0,
    60,
    {
      "started at a question": 20,
      "answered yes": 25,
      "answered no": 3,
      "answered edited": 2,
      "answered interrupt": 2,
      "edited at a question": 5,
      "served a file tool after a yes": 15,
      "served an answer after a yes": 8,
      "checked for repeats at questions": 8,
    },
  ],
  ["same words", 0, 30, { "sent in the guess's words": 5 }],
  ["listed tools", 0, 40, { "went on after a fixed answer": 3, "went on after a safe tool": 1 }],
  ["questions", 100, 80, { "served a command after a yes": 15 }],
  ["other words", 100, 8, { "served a command after other words": 3 }],
  ["expiry", 100, 8, { "went on after an expired command": 2 }],
  [
    "predicted tools",
    70,
    60,
    { "served an answer after a predicted tool": 8, "served a call after a predicted tool": 2 },
  ],
  ["commits", 100, 40, { "served a sandboxed command": 10, "undid a commit": 2 }],
  ["waits", 100, 20, { "waited live": 8, "served a sandboxed command": 3 }],
  ["folder times", 100, 60, { "served a look at folders' times": 5, "served a folder's new time": 2 }],
  ["neighbours", 100, 40, { "ran a command on a neighbour live": 8 }],
  ["undo", 70, 80, { "undid a turn": 8, "refused to undo over a later edit": 1 }],
] as const)(
  "the same holds with %s, in %i of 100 cases with a sandbox (skipped if that is missing)",
  { timeout: TIMEOUT_MS },
  async ([kind, sandboxPercent, count, least], { skip }) => {
    skip(sandboxPercent > 0 && !inject("sandbox"), "there is no sandbox");
    expectAtLeast(await prove(bench, { seed: SEED, count, sandboxPercent, kinds: [kind] }), least);
  },
);

const skipObservations = () => {
  validation.on = false;
  onTestFinished(() => {
    validation.on = true;
  });
};
const skipRequests = () => {
  const spy = vi.spyOn(RequestShape.prototype, "difference").mockReturnValue(undefined);
  onTestFinished(() => spy.mockRestore());
};

test.for([
  ["observations", "plain", skipObservations],
  ["requests", "listed tools", skipRequests],
] as const)(
  "the property fails when %s are not validated",
  { timeout: TIMEOUT_MS },
  async ([, kind, breakValidation]) => {
    breakValidation();
    const proof = prove(bench, { seed: SEED, count: 250, sandboxPercent: 0, kinds: [kind], shrink: false });
    await expect(proof).rejects.toHaveProperty("cause.message", expect.stringMatching(/^Same: /));
  },
);

test.skipIf(!inject("sandbox"))(
  "the property fails when a wait runs ahead",
  { timeout: TIMEOUT_MS },
  async () => {
    waiting.runsLive = false;
    onTestFinished(() => {
      waiting.runsLive = true;
    });
    const proof = prove(bench, {
      seed: SEED,
      count: 50,
      sandboxPercent: 100,
      kinds: ["waits"],
      shrink: false,
    });
    await expect(proof).rejects.toHaveProperty("cause.message", expect.stringMatching(/^Same: /));
  },
);

test.for(Object.entries(STALE))("only validation saves the case in which %s", async ([, given], { skip }) => {
  skip(given.sandbox && !inject("sandbox"), "there is no sandbox");
  await expect(trial(bench, given)).resolves.toContain("conflict");
  skipObservations();
  await expect(trial(bench, given)).rejects.toThrow(/^Same: /);
});

test.for([
  ["files keep the times of the speculation", { keepMtime: true }, /^Same: the times differ/],
  ["every file is put in place by a rename", { origin: undefined }, /^Same: open files lead elsewhere/],
] as const)("the property fails when %s", { timeout: TIMEOUT_MS }, async ([, entry, message]) => {
  fault.entry = entry;
  onTestFinished(() => {
    fault.entry = {};
  });
  const proof = prove(bench, { ...PLAIN, count: 250, sandboxPercent: 0, shrink: false });
  await expect(proof).rejects.toHaveProperty("cause.message", expect.stringMatching(message));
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
