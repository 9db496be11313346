import { chmodSync, lstatSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { FileEntry } from "../../base/files/change.ts";
import { blobId } from "../../base/files/git-objects.ts";
import { isSameTime, mtimeOf, setMtime } from "../../base/files/times.ts";
import { type IndexEntry, refreshEntries } from "../../overlay/git-index.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refusal } from "../causes.ts";

export type Staged = [path: string, entry: FileEntry];

/**
 * Git's index holds each file's inode number and ctime, and both change whenever the overlay is staged.
 * `merge --abort`, `apply --index` and others would take those files for modified. So in each index that an
 * earlier step wrote, the entries of unchanged files get the values of their staged copies.
 */
export async function refreshStagedIndexes(overlay: Overlay, stage: string, files: Staged[]): Promise<void> {
  const byName = Map.groupBy(files, ([path]) => basename(path));
  for (const [path, { blob, mode }] of byName.get("index") ?? []) {
    if (overlay.lookup(join(dirname(path), "HEAD")).kind !== "file") continue;
    const bytes = await readFile(blob);
    if (bytes.toString("latin1", 0, 4) !== "DIRC") continue;
    const isKnown = await refreshEntries(bytes, (entry, hash) => {
      // The index does not say where its work tree is. A wrong match only leaves the entry stale.
      const [match] = (byName.get(basename(entry.name)) ?? [])
        .filter(([file, { blob }]) => file.endsWith(`/${entry.name}`) && looksSame(entry, blob))
        .sort(([a], [b]) => a.length - b.length);
      if (!match) return undefined;
      const [file, { blob, keepMtime, timeOf }] = match;
      // A time that was set on purpose may hide a write.
      if ((keepMtime || timeOf) && blobId(readFileSync(blob), hash) !== entry.object) return undefined;
      return void entry.refresh(lstatSync(join(stage, file), { bigint: true }));
    });
    if (!isKnown) throw refusal("stale-index");
    const staged = join(stage, path);
    // The staged index may be a hard link to the blob, which must not be written.
    unlinkSync(staged);
    writeFileSync(staged, bytes);
    chmodSync(staged, mode);
    setMtime(staged, mtimeOf(blob));
  }
}

function looksSame(entry: IndexEntry, blob: string): boolean {
  const { size, mtimeNs } = lstatSync(blob, { bigint: true });
  return Number(size) === entry.size && isSameTime(mtimeNs, entry.mtimeNs);
}
