import { availableParallelism } from "node:os";
import { dirname } from "node:path";
import { outputOf } from "../../base/process.ts";
import type { Mirror } from "./mirror.ts";

/** Keeps exact times, holes and attributes. `-c` shares the bytes on APFS, as GNU's `cp` does on btrfs and XFS. */
const COPY = process.platform === "darwin" ? ["cp", "-ac"] : ["cp", "-a"];
const COPY_MS = 10 * 60_000;
/** More than this only contend for the file system's locks. */
const AT_ONCE = Math.min(4, availableParallelism());
/** Up to this many paths of one folder get a `cp` each. More are shared among several. */
const FEW = 8;
const BATCHES = 4 * AT_ONCE;

/** Copies real files and whole folders to their places in the mirror. `xargs` keeps the names as text. */
export async function copyAll(paths: readonly string[], mirror: Mirror, signal: AbortSignal): Promise<void> {
  const xargs = (each: number, args: readonly string[], names: readonly string[]): Promise<string> =>
    outputOf(["xargs", "-0", "-P", String(AT_ONCE), "-n", String(each), ...args], {
      signal,
      timeoutMs: COPY_MS,
      env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
      input: names.join("\0"),
    });
  const pairs: string[] = [];
  for (const [folder, names] of Map.groupBy(paths, dirname)) {
    const target = mirror.cloned(folder);
    const each = Math.max(FEW, Math.ceil(names.length / BATCHES));
    if (names.length <= FEW) pairs.push(...names.flatMap((name) => [name, target]));
    else await xargs(each, ["sh", "-c", `exec ${COPY.join(" ")} "$@" "$0"`, target], names);
  }
  if (pairs.length > 0) await xargs(2, COPY, pairs);
}
