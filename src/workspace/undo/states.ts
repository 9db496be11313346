import type { Entry } from "../../base/files/change.ts";
import type { Node } from "../../base/files/node.ts";
import type { Digests } from "../apply/digests.ts";
import type { Hashed } from "./store.ts";

export const ABSENT = { kind: "absent" } as const;

/** What `path` holds or will hold. A socket or a pipe has no content, and counts as absent. */
export async function hashed(path: string, thing: Entry | Node, digests: Digests): Promise<Hashed> {
  if (thing.kind === "special") return ABSENT;
  if (thing.kind === "dir") return { kind: "dir", mode: thing.mode };
  if (thing.kind !== "file") return thing;
  const file = "blob" in thing ? thing.blob : thing.source;
  const digest = await digests.of(file);
  return { kind: "file", mode: thing.mode, digest, staged: await digests.staged(path, file) };
}

export function isSame(a: Hashed, b: Hashed): boolean {
  if (a.kind === "file" && b.kind === "file") {
    return a.staged ? a.staged === b.staged : a.mode === b.mode && a.digest === b.digest;
  }
  if (a.kind === "dir" && b.kind === "dir") return a.mode === b.mode;
  if (a.kind === "symlink" && b.kind === "symlink") return a.target === b.target;
  return a.kind === b.kind;
}
