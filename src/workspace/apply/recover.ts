import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { shortPath } from "../../base/files/inside.ts";
import { isAbandoned } from "../../overlay/owner.ts";
import { sweepScratch } from "../../overlay/scratch.ts";
import { sweepUndo } from "../undo/store.ts";
import { isBuiltOn, saveReplaced } from "./built-on.ts";
import { Journal, journalFolder } from "./journal.ts";
import { stateOf } from "./patch.ts";
import { APPLY_PATIENCE_MS, withProjectLock } from "./project-lock.ts";
import { isComplete, settle } from "./settle.ts";

/**
 * Finishes or undoes what killed processes were applying, and removes their overlays. Returns lines for
 * the user about what it did to their projects. Never throws.
 */
export async function recover(): Promise<string[]> {
  const lines: string[] = [];
  const folder = journalFolder();
  try {
    for (const name of existsSync(folder) ? readdirSync(folder).sort() : []) {
      const file = join(folder, name);
      const failure = (error: Error): string[] => [`Left the journal ${file} alone: ${error.message}.`];
      lines.push(...(await recoverOne(file, name).catch(failure)));
    }
  } catch (error) {
    lines.push(`Could not look for interrupted changes: ${(error as Error).message}.`);
  }
  await sweepScratch().catch(() => {});
  await sweepUndo();
  return lines;
}

async function recoverOne(file: string, name: string): Promise<string[]> {
  const [owner = "", , phase] = name.split(".");
  if (!isAbandoned(owner, file, APPLY_PATIENCE_MS)) return [];
  if (phase === "draft") {
    rmSync(file, { force: true });
    return [];
  }
  // Loaded only after a crash, to keep the schema library out of start-up.
  const { parseJournal } = await import("./journal-schema.ts");
  // Checked again under the lock: another starting process may have recovered this journal first.
  if (!existsSync(file)) return [];
  const record = parseJournal(readFileSync(file, "utf8"));
  if (phase !== "unapplied" && phase !== "moving" && phase !== "applied") throw new Error("it is damaged");
  const { root } = record;
  // A disk that is not mounted would look as if every move had been made.
  if (!existsSync(root)) throw new Error(`${root} is not there`);
  return withProjectLock(root, async () => {
    if (!existsSync(file)) return [];
    const journal = new Journal(record, owner, phase);
    const what = listed(root, [...record.patches, ...record.moves, ...record.modes]);
    if (phase === "moving" && !isComplete(journal) && (await isBuiltOn(journal))) return leave(journal, what);
    await settle(journal, "all but git objects");
    return [
      `${journal.phase === "applied" ? "Finished" : "Undid"} an interrupted change to ${what} in ${root}.`,
    ];
  });
}

/** Undoing a step under the user's later work would break that work. */
async function leave(journal: Journal, what: string): Promise<string[]> {
  const { root, patches, moves } = journal.record;
  const missing: { path: string }[] = moves.filter((_, index) => !journal.wasMade(index));
  for (const patch of patches) if (["old", "torn"].includes(await stateOf(patch))) missing.push(patch);
  const saved = await saveReplaced(journal);
  await settle(journal, "torn parts");
  return [
    `Left an interrupted change to ${what} in ${root} as it is: you have edited or committed since.`,
    ...(missing.length > 0 ? [`It did not reach ${listed(root, missing)}.`] : []),
    ...(saved ? [`What it replaced is in ${saved}.`] : []),
  ];
}

function listed(root: string, things: readonly { path: string }[]): string {
  const paths = [...new Set(things.map(({ path }) => shortPath(root, path)))];
  return paths.slice(0, 3).join(", ") + (paths.length > 3 ? ` and ${paths.length - 3} more` : "");
}
