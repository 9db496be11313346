import { isPresent } from "../../base/files/node.ts";
import type { ApplyResult } from "../apply/apply.ts";
import type { LogEntry, UndoLog } from "./log.ts";
import { readSteps } from "./read-entry.ts";
import { restore } from "./restore.ts";
import { type Review, review } from "./review.ts";
import { removeEntry } from "./store.ts";

export interface Candidate extends Review {
  entry: LogEntry;
}

export type Undone = ApplyResult | { kind: "refused"; review: Review } | { kind: "superseded" };

/** The newest entry that applied something or ran something live, compared with the real tree. */
export async function latest(log: UndoLog): Promise<Candidate | undefined> {
  for await (const entry of log.entries()) {
    const steps = isPresent(entry.folder) ? readSteps(entry.folder) : [];
    const wasSwept = steps.length === 0 && entry.record.bytes > 0 && !isPresent(entry.folder);
    if (wasSwept) return undefined;
    if (steps.length > 0 || entry.record.live.length > 0)
      return { entry, ...(await review(steps, log.root)) };
  }
  return undefined;
}

/** Checks again, and restores what `shown` said if that is still the newest entry. */
export async function carryOut(log: UndoLog, shown: Candidate): Promise<Undone> {
  const now = await latest(log);
  const paths = new Set(shown.restores.map(({ path }) => path));
  if (now?.entry.folder !== shown.entry.folder) return { kind: "superseded" };
  if (now.obstacles.length > 0) return { kind: "refused", review: now };
  if (now.restores.some(({ path }) => !paths.has(path))) return { kind: "superseded" };
  const result = await restore(now.restores, log.root);
  if (result.kind === "applied") {
    log.pass(now.entry);
    await removeEntry(now.entry.folder);
  }
  return result;
}
