import { chownSync, linkSync, lstatSync, renameSync } from "node:fs";
import { timeSlicer } from "../../base/files/slices.ts";
import { Builder } from "./build.ts";
import type { Journal } from "./journal.ts";
import type { Plan } from "./plan.ts";
import { makeStagingFolders } from "./staging.ts";

/**
 * Puts what each move brings under the move's temporary name: by one rename if it was built ahead, else by
 * building it there. A file that is moved gets a new link, so that it stays the same file.
 */
export async function stage({ moves, stamps }: Plan, journal: Journal): Promise<void> {
  const pause = timeSlicer();
  const builder = new Builder();
  await makeStagingFolders(journal);
  for (const [index, move] of moves.entries()) {
    const top = journal.temporary(index, "new");
    for (const { path, entry } of move.built ? [move] : [move, ...move.content]) {
      await pause();
      const at = top + path.slice(move.path.length);
      if (entry.kind === "file" && entry.origin) {
        stamps.check(entry.origin.path);
        linkSync(entry.origin.path, at);
        stamps.adopt(at);
        continue;
      }
      if (move.built) renameSync(move.built.at, at);
      else await builder.make(at, entry);
      if (entry.kind === "file" && move.before.kind === "file" && at === top) keepOwner(path, at);
      builder.wantMode(at, entry);
    }
  }
  await builder.setModes();
}

function keepOwner(old: string, made: string): void {
  const { uid, gid } = lstatSync(old);
  const now = lstatSync(made);
  if (now.uid !== uid || now.gid !== gid) chownSync(made, uid, gid);
}
