import { lstat, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { isInside } from "../../../base/files/inside.ts";
import { realPath } from "../../../base/files/real-path.ts";
import { blobId } from "../../../overlay/git-index.ts";
import { type Place, Survey } from "../folder/survey.ts";
import { openRepository } from "./repository.ts";

const FILE_IN_TREE = /^100\d+ blob (\w+)\t(.*)$/s;
const MOST_BYTES = 1 << 20;

/**
 * The project's files that only their names make denied, and whose bytes are those of the last commit: a test's
 * `.env` or key. Bytes are compared since git can be told to overlook a change, or to store a file encrypted.
 * A file that has changed since `sinceNs` does not count.
 */
export async function committedFixtures(place: Omit<Place, "cwd">, sinceNs: bigint): Promise<Set<string>> {
  const { root, denied, signal } = place;
  const fixtures = new Set<string>();
  // A repository of dotfiles holds its owner's real keys.
  if (isInside(root, realPath(homedir()))) return fixtures;
  await Survey.of({ ...place, cwd: root }, async (survey) => {
    const listing = await (await openRepository(root, survey))?.ask(["ls-tree", "-r", "-z", "HEAD"]);
    for (const item of listing?.items ?? []) {
      await survey.pause();
      const [, id, name = ""] = FILE_IN_TREE.exec(item) ?? [];
      const path = join(root, name);
      if (!id || !denied(path) || denied(path, [], { isFixture: true })) continue;
      if (await holds(path, id, sinceNs).catch(() => false)) fixtures.add(path);
    }
  }).catch(() => signal?.throwIfAborted());
  return fixtures;
}

async function holds(path: string, id: string, sinceNs: bigint): Promise<boolean> {
  const stats = await lstat(path);
  if (!stats.isFile() || stats.size > MOST_BYTES) return false;
  const isSame = blobId(await readFile(path), id.length === 40 ? "sha1" : "sha256") === id;
  return isSame && (await lstat(path, { bigint: true })).ctimeNs <= sinceNs;
}
