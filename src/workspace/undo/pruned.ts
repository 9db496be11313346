import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Entry } from "../../base/files/change.ts";
import type { GitRole } from "../apply/git-files.ts";
import { missingObjects } from "../apply/git-index.ts";

/** A ref is one id, `packed-refs` starts each line with one, and a reflog's lines start with two. */
const OBJECT_ID = /(?<=^|^[\da-f]{40,64} )(?!0+\b)(?:[\da-f]{64}|[\da-f]{40})\b/gm;

/** A git folder in which the refs or the index that would be put back name objects that `git gc` has removed. */
export async function prunedRepository(
  restores: readonly { path: string; entry: Entry; git: GitRole | undefined }[],
): Promise<string | undefined> {
  for (const [folder, files] of Map.groupBy(restores, ({ git }) => git?.folder)) {
    // Objects that come back with the refs cannot be asked about yet.
    if (!folder || files.some(({ git, entry }) => git?.isObject && entry.kind === "file")) continue;
    let ids: string[] = [];
    let index: string | undefined;
    for (const { path, entry, git } of files) {
      if (entry.kind !== "file" || !git?.lock) continue;
      if (path === join(folder, "index")) index = entry.blob;
      else ids = ids.concat(readFileSync(entry.blob, "latin1").match(OBJECT_ID) ?? []);
    }
    if ((index || ids.length > 0) && (await missingObjects(folder, ids, index)).length > 0) return folder;
  }
  return undefined;
}
