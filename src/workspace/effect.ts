import type { Change } from "../base/files/change.ts";
import type { Effects } from "../overlay/recorder.ts";
import type { Guard } from "./guard.ts";
import { lossesOf } from "./losses.ts";
import { type FileChange, netChanges, otherPlaces } from "./net-changes.ts";

/** A finished step that has yet to retire. */
export interface StepChanges {
  effects: Effects;
  /** Whether the step read a denied path or printed a secret, which the files that it wrote may hold. */
  secret: boolean;
}

/** What retiring the finished steps would do to the project. */
export interface Summary {
  files: FileChange[];
  /** What would be destroyed that git cannot bring back, worst first. */
  losses: string[];
}

/** What retiring one step would do. */
export interface Effect extends Summary {
  /** The folders in which it changes files that are not the user's own, such as git's or a cache's. */
  others: string[];
}

export function changesOf(steps: readonly StepChanges[]): Change[] {
  return steps.flatMap(({ effects }) => effects.changes);
}

export async function summaryOf(
  steps: readonly StepChanges[],
  { root }: Guard,
  signal: AbortSignal,
): Promise<Summary> {
  const files = await netChanges(changesOf(steps.filter(({ secret }) => !secret)), root).catch(() => []);
  return { files, losses: await lossesOf(changesOf(steps), root, signal) };
}

/** What one step adds to the `earlier` ones. */
export async function effectOf(
  step: StepChanges,
  earlier: readonly StepChanges[],
  { root }: Guard,
  signal: AbortSignal,
): Promise<Effect> {
  const unapplied = changesOf(earlier);
  const known = await lossesOf(unapplied, root, signal);
  const losses = await lossesOf(changesOf([...earlier, step]), root, signal);
  const shown = step.secret ? [] : step.effects.changes;
  return {
    files: await netChanges(shown, root, unapplied),
    others: await otherPlaces(shown, root),
    losses: losses.filter((loss) => !known.includes(loss)),
  };
}
