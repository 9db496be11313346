import type { Change } from "../base/files/change.ts";
import type { ToolCall } from "../base/host.ts";
import type { Effects } from "../overlay/recorder.ts";
import type { Guard } from "./guard.ts";
import { phrasesOf } from "./losses/loss.ts";
import { audit, type Findings } from "./losses.ts";
import { type FileChange, netChanges } from "./net-changes.ts";
import { tooLargeToUndo } from "./undo/limits.ts";

/** A finished step that has yet to retire. */
export interface StepChanges {
  call: ToolCall;
  effects: Effects;
  /** Whether the step read a denied path or printed a secret, which the files that it wrote may hold. */
  secret: boolean;
}

/** What retiring finished steps would do. */
export interface Summary {
  files: FileChange[];
  /** What would be destroyed that is held nowhere else, worst first. */
  losses: string[];
  /** The places in which files change that are not the user's own, such as git's or a cache's. */
  others?: string[];
  /** The subjects of the commits that would be made, oldest first. */
  commits?: string[];
  /** Set beside losses, if undo could not bring them back. */
  tooLargeToUndo?: boolean;
}

/** What retiring one step would do. */
export type Effect = Required<Summary>;

export function changesOf(steps: readonly StepChanges[]): Change[] {
  return steps.flatMap(({ effects }) => effects.changes);
}

export function summaryOf(
  steps: readonly StepChanges[],
  guard: Guard,
  signal: AbortSignal,
): Promise<Summary> {
  return describe(steps, [], guard, signal);
}

/** What one step adds to the `earlier` ones. */
export function effectOf(
  step: StepChanges,
  earlier: readonly StepChanges[],
  guard: Guard,
  signal: AbortSignal,
): Promise<Effect> {
  return describe([step], earlier, guard, signal);
}

async function describe(
  steps: readonly StepChanges[],
  earlier: readonly StepChanges[],
  guard: Guard,
  signal: AbortSignal,
): Promise<Effect> {
  const { root } = guard;
  const all = [...earlier, ...steps];
  const { losses, commits } = await findingsOf(steps, earlier, guard, signal);
  const secret = secretPaths(all, guard);
  const edited = pathsOf(steps.filter(({ call }) => typeof call.args.command !== "string"));
  const { files, others } = await netChanges(changesOf(steps), {
    root,
    earlier: changesOf(earlier),
    isSecret: (path) => secret.has(path) || guard.denied(path) !== undefined,
    isEdited: (path) => edited.has(path),
  });
  return {
    files,
    others,
    losses: phrasesOf(losses),
    commits: commits.map(({ subject }) => (steps.some((step) => step.secret) ? "(not shown)" : subject)),
    tooLargeToUndo: losses.length > 0 && (await tooLargeToUndo(changesOf(steps), root)),
  };
}

async function findingsOf(
  steps: readonly StepChanges[],
  earlier: readonly StepChanges[],
  guard: Guard,
  signal: AbortSignal,
): Promise<Findings> {
  if (changesOf(steps).length === 0) return { losses: [], commits: [] };
  const auditOf = (some: readonly StepChanges[]): Promise<Findings> =>
    audit(
      some.map(({ call, effects }) => ({ call, changes: effects.changes })),
      guard,
      signal,
    );
  const known = await auditOf(earlier);
  const { losses, commits } = await auditOf([...earlier, ...steps]);
  const told = new Set(
    known.losses.flatMap(({ kind, name }) => (kind === "unchecked" ? [] : `${kind} ${name}`)),
  );
  return {
    losses: losses.filter(({ kind, name }) => !told.has(`${kind} ${name}`)),
    commits: commits.filter(({ id }) => !known.commits.some((commit) => commit.id === id)),
  };
}

/** What a step wrote that saw a secret, or that removed a denied file: moving a file does not count as reading it. */
function secretPaths(steps: readonly StepChanges[], { denied }: Guard): Set<string> {
  const removesDenied = ({ path, entry }: Change): boolean =>
    entry.kind === "absent" && denied(path) !== undefined;
  return pathsOf(steps.filter(({ secret, effects }) => secret || effects.changes.some(removesDenied)));
}

function pathsOf(steps: readonly StepChanges[]): Set<string> {
  return new Set(changesOf(steps).map(({ path }) => path));
}
