import { createHash } from "node:crypto";
import { existsSync } from "node:fs";

/** A folder on Linux and macOS in which not even root can make a file. */
const UNWRITABLE = "/dev/fd";

/**
 * Variables with which git reads a repository's `objects` folder and cannot add to it. To expand a sparse index,
 * even `ls-files` and `check-attr` store its trees. If that fails they complain and still give their answer.
 */
export function readOnlyObjects(objects: string): Record<string, string> {
  if (!existsSync(UNWRITABLE)) return {};
  // Unquoted, git would split the path at a colon.
  const quoted = `"${objects.replace(/["\\]/g, "\\$&")}"`;
  return { GIT_OBJECT_DIRECTORY: UNWRITABLE, GIT_ALTERNATE_OBJECT_DIRECTORIES: quoted };
}

/** The name that git gives to a file with this content. */
export function blobId(content: Buffer, hash: string): string {
  return createHash(hash).update(`blob ${content.length}\0`).update(content).digest("hex");
}
