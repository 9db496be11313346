import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { piecesOf } from "../../base/files/slices.ts";
import { isSameTime, markTime, setMtime } from "../../base/files/times.ts";
import { runProcess } from "../../base/process.ts";
import { ancestorsOf, type Mirror } from "./mirror.ts";
import { type Seen, seenAt, walk } from "./scan.ts";

/** One path of the clone. Until its copy is whole, this describes the original. */
export interface Copy extends Seen {
  /** The original's stamp. */
  source: bigint;
  isClosed: boolean;
  isWhole: boolean;
  isRelocated: boolean;
  /** The last walk that met the path. */
  round: number;
}

/** How the clone differs from its records, by real paths. */
export interface Drift {
  removed: string[];
  /** Each folder before what it holds. */
  written: [path: string, seen: Seen][];
  /** The folders that have another time. */
  redated: [path: string, mtimeNs: bigint][];
}

/** A moment at which the clone was as its records say. */
export interface Mark {
  /** A file of that time. */
  file: string;
  /** The system's clock less the steady one, which changes only if the first is set. */
  offsetMs: number;
}

/** A clone with fewer paths is walked sooner than `find` starts. */
export const LEAST_SEARCHED_PATHS = 1000;
const CLOCK_SLACK_MS = 3;
const MICROSECOND = 1000n;

export async function markNow({ folder }: Mirror): Promise<Mark> {
  const file = join(folder, "mark");
  setMtime(file, (await markTime(file)) - 2n * MICROSECOND);
  return { file, offsetMs: Date.now() - performance.now() };
}

/** Compares the clone with its records. Leaves every folder open to its owner. */
export async function driftOf(
  mirror: Mirror,
  copies: ReadonlyMap<string, Copy>,
  { round, mark, signal }: { round: number; mark: Mark | undefined; signal: AbortSignal },
): Promise<Drift> {
  const touched =
    mark && copies.size >= LEAST_SEARCHED_PATHS ? await touchedSince(mark, mirror, signal) : undefined;
  const drift: Drift = { removed: [], written: [], redated: [] };
  const untouched = new Set<string>();
  await walk(mirror.trees, signal, (path) => {
    const cloned = mirror.cloned(path);
    const seen = seenAt(cloned);
    if (!seen) return undefined;
    const copy = copies.get(path);
    if (copy) copy.round = round;
    const isKept = isAlike(copy, seen);
    if (!isKept) drift.written.push([path, seen]);
    if (seen.kind !== "dir") return undefined;
    if (isKept && touched?.has(path) === false) return void untouched.add(path);
    if (copy?.kind === "dir" && !isSameTime(copy.mtimeNs, seen.mtimeNs))
      drift.redated.push([path, seen.mtimeNs]);
    if ((seen.mode & 0o700) !== 0o700) chmodSync(cloned, seen.mode | 0o700);
    return readdirSync(cloned);
  });
  drift.removed = notMetIn(round, copies, untouched);
  return drift;
}

/** The recorded paths that a walk did not come to, but for those in the folders that it `passedOver`. */
export function notMetIn(
  round: number,
  copies: ReadonlyMap<string, Copy>,
  passedOver: ReadonlySet<string> = new Set(),
): string[] {
  const paths: string[] = [];
  let last = "\0";
  copies.forEach((copy, path) => {
    // Most records follow that of their folder.
    if (copy.round === round || path.startsWith(last)) return;
    const folder = passedOver.size > 0 && ancestorsOf(path).find((above) => passedOver.has(above));
    if (folder) last = `${folder}/`;
    else paths.push(path);
  });
  return paths;
}

/**
 * The paths whose ctime has moved, the folders that are not open, and all folders above those. `find` keeps the
 * search off the host's thread. Undefined if it cannot tell: BusyBox's lacks the test, and macOS's may go by seconds.
 */
async function touchedSince(
  mark: Mark,
  mirror: Mirror,
  signal: AbortSignal,
): Promise<Set<string> | undefined> {
  if (process.platform !== "linux") return undefined;
  const tests = ["(", "-cnewer", mark.file, "-o", "-type", "d", "!", "-perm", "-700", ")", "-print0"];
  const argv = ["find", ...mirror.trees.map((tree) => mirror.cloned(tree)), ...tests];
  const found = await runProcess(argv, { signal, env: { PATH: "/usr/bin:/bin" } }).catch(() => undefined);
  const wasSetBack = Date.now() - performance.now() < mark.offsetMs - CLOCK_SLACK_MS;
  if (found?.exitCode !== 0 || wasSetBack) return undefined;
  const touched = new Set<string>();
  for await (const cloned of piecesOf(found.stdout, "\0")) {
    const path = cloned.slice(mirror.prefix.length) || "/";
    for (const at of [path, ...ancestorsOf(path)]) touched.add(at);
  }
  return touched;
}

function isAlike(copy: Copy | undefined, seen: Seen): boolean {
  if (copy?.kind !== seen.kind || copy.mode !== seen.mode) return false;
  // `cp` sets a file's time last, so a copy that was cut short does not have it.
  if (!copy.isWhole) return copy.size === seen.size && copy.mtimeNs === seen.mtimeNs;
  return copy.stamp === seen.stamp && copy.identity === seen.identity;
}
