import { lstat, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { blobId } from "../../../base/files/git-objects.ts";
import { isInside } from "../../../base/files/inside.ts";
import { realPath } from "../../../base/files/real-path.ts";
import { type Place, Survey } from "../folder/survey.ts";
import { openRepository } from "./repository.ts";

const FILE_IN_TREE = /^100\d+ blob (\w+)\t(.*)$/s;
const MOST_BYTES = 1 << 20;

/**
 * The project's files that only their names make denied, and whose bytes are those of the last commit: a test's
 * `.env` or key. Bytes are compared since git can be told to overlook a change, or to store a file encrypted.
 * A file that has changed since `sinceNs` does not count. Nor does one with a line in `output`: people do commit
 * real secrets, and a test that uses its fixture has no need to print it.
 */
export async function committedFixtures(
  place: Omit<Place, "cwd">,
  sinceNs: bigint,
  output?: Buffer,
): Promise<Set<string>> {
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
      const content = await contentIf(path, id, sinceNs).catch(() => undefined);
      const lines = content
        ?.toString()
        .split("\n")
        .map((line) => line.trim());
      if (lines && !lines.some((line) => /[=:]|\S{16}/.test(line) && output?.includes(line)))
        fixtures.add(path);
    }
  }).catch(() => signal?.throwIfAborted());
  return fixtures;
}

async function contentIf(path: string, id: string, sinceNs: bigint): Promise<Buffer | undefined> {
  const stats = await lstat(path);
  if (!stats.isFile() || stats.size > MOST_BYTES) return undefined;
  const content = await readFile(path);
  const isSame = blobId(content, id.length === 40 ? "sha1" : "sha256") === id;
  return isSame && (await lstat(path, { bigint: true })).ctimeNs <= sinceNs ? content : undefined;
}
