import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { shortPath } from "../../base/files/inside.ts";
import { isAbandoned } from "../owner.ts";
import { sweepScratch } from "../scratch.ts";
import { Journal, journalFolder } from "./journal.ts";
import { APPLY_PATIENCE_MS, withProjectLock } from "./project-lock.ts";
import { settle } from "./settle.ts";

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
  await sweepScratch().catch(() => 0);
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
  // Here and under the lock: another process that started with us may have got to it first.
  if (!existsSync(file)) return [];
  const record = parseJournal(readFileSync(file, "utf8"));
  if (phase !== "unapplied" && phase !== "moving" && phase !== "applied") throw new Error("it is damaged");
  const { root } = record;
  // A disk that is not mounted would look as if every move had been made.
  if (!existsSync(root)) throw new Error(`${root} is not there`);
  return withProjectLock(root, async () => {
    if (!existsSync(file)) return [];
    const journal = new Journal(record, owner, phase);
    const edited = await settle(journal, { keepGitObjects: true });
    const paths = [...record.moves, ...record.modes].map(({ path }) => shortPath(root, path));
    const what = paths.slice(0, 3).join(", ") + (paths.length > 3 ? ` and ${paths.length - 3} more` : "");
    return [
      `${journal.phase === "applied" ? "Finished" : "Undid"} an interrupted change to ${what} in ${root}.`,
      ...edited.map((path) => `Kept ${shortPath(root, path)} as it is: it has been edited since.`),
    ];
  });
}
