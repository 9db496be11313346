import * as fc from "fast-check";
import { cases, type Kind } from "./kinds.ts";
import { trial } from "./trial.ts";
import type { Workbench } from "./workbench.ts";

export interface Proof {
  seed: number;
  count: number;
  sandboxPercent: number;
  /** Defaults to all. */
  kinds?: readonly Kind[];
  shrink?: boolean;
  onCase?(done: number): void;
}

/** Rejects with the first case that breaks a promise. Otherwise returns how many cases had each label. */
export async function prove(
  bench: Workbench,
  { seed, count, sandboxPercent, kinds, shrink = true, onCase }: Proof,
) {
  const split: Record<string, number> = {};
  let done = 0;
  const property = fc.property(cases(sandboxPercent, kinds), async (given) => {
    for (const label of await trial(bench, given)) split[label] = (split[label] ?? 0) + 1;
    onCase?.(++done);
  });
  await fc.assert(property, { seed, numRuns: count, endOnFailure: !shrink });
  return split;
}
