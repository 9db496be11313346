// A seeded sample of generated turns, and the cases that once failed. differential.slow.test.ts has each kind in depth.
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { prove } from "./support/differential/property.ts";
import { REGRESSIONS } from "./support/differential/regressions.ts";
import { trial } from "./support/differential/trial.ts";
import { openWorkbench, type Workbench } from "./support/differential/workbench.ts";
import { lacks } from "./support/programs.ts";

let bench: Workbench;
beforeAll(async () => {
  bench = await openWorkbench();
});
afterAll(() => bench.close());

describe.skipIf(lacks("make", "python3"))("generated turns", { timeout: 600_000 }, () => {
  test("accepting equals a live run, aborting leaves nothing, and no valid work is repeated", async () => {
    const sandboxPercent = inject("sandbox") ? 70 : 0;
    const split = await prove(bench, { seed: 2, count: 120, sandboxPercent, shrink: false });
    const paths = [
      "served a tool step",
      "conflict",
      "abort",
      "answered yes",
      "checked for repeats",
      "undid a turn",
    ];
    if (inject("sandbox")) paths.push("served a sandboxed command");
    expect(Object.keys(split)).toEqual(expect.arrayContaining(paths));
  });

  test.for(Object.entries(REGRESSIONS))("%s", async ([, given], { skip }) => {
    skip(given.sandbox && !inject("sandbox"), "there is no sandbox");
    await expect(trial(bench, given)).resolves.toContain(given.ending);
  });
});
