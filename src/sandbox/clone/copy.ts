import { statfsSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname } from "node:path";
import { outputOf } from "../../base/process.ts";
import type { Mirror } from "./mirror.ts";

const COPY_MS = 10 * 60_000;
/** More than this only contend for the file system's locks. */
const AT_ONCE = Math.min(4, availableParallelism());
/** Up to this many paths of one folder get a `cp` each. More are shared among several. */
const FEW = 8;
const BATCHES = 4 * AT_ONCE;

/** Whether macOS's `cp -c` would share the bytes. Off APFS or across volumes it makes a full copy, and says nothing. */
export function sharesBytes({ folder, trees }: Mirror): boolean {
  if (process.platform !== "darwin") return false;
  // macOS starts only from APFS.
  const isApfs = statfsSync(folder).type === statfsSync("/").type;
  return isApfs && trees.every((tree) => statSync(tree).dev === statSync(folder).dev);
}

/** Copies real files and whole folders to their places in the mirror. `xargs` keeps the names as text. */
export async function copyAll(paths: readonly string[], mirror: Mirror, signal: AbortSignal): Promise<void> {
  const xargs = (each: number, args: readonly string[], names: readonly string[]): Promise<string> =>
    outputOf(["xargs", "-0", "-P", String(AT_ONCE), "-n", String(each), ...args], {
      signal,
      timeoutMs: COPY_MS,
      env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
      input: names.join("\0"),
    });
  // `-a` keeps exact times, holes and attributes. GNU's `cp` shares bytes by itself, on btrfs and XFS.
  const copy = ["cp", sharesBytes(mirror) ? "-ac" : "-a"];
  const pairs: string[] = [];
  for (const [folder, names] of Map.groupBy(paths, dirname)) {
    const target = mirror.cloned(folder);
    const each = Math.max(FEW, Math.ceil(names.length / BATCHES));
    if (names.length <= FEW) pairs.push(...names.flatMap((name) => [name, target]));
    else await xargs(each, ["sh", "-c", `exec ${copy.join(" ")} "$@" "$0"`, target], names);
  }
  if (pairs.length > 0) await xargs(2, copy, pairs);
}
