import { chmodSync, lstatSync, renameSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Change, FileEntry, FolderTime, Origin } from "../../base/files/change.ts";
import { isInside } from "../../base/files/inside.ts";
import { type FileNode, type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { isSameTime, mtimeOf } from "../../base/files/times.ts";
import { digestOfFile } from "../../overlay/observation.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import type { Collected, Collecting, Place } from "../isolation.ts";
import { isWhiteout } from "./layer-files.ts";
import type { Layout } from "./layout.ts";
import type { Layer } from "./mounts.ts";

const ABSENT = { kind: "absent" } as const;

/**
 * Turns the sandbox's upper layers into changes, in an order in which they can be applied, and observes what
 * each changed path held before. The changes are not committed to the overlay.
 */
export async function collectChanges(
  layers: readonly Layer[],
  layout: Layout,
  { project, recorder, signal }: Place,
  context: Collecting,
): Promise<Collected> {
  if (!context.traced) throw new Error("a layer cannot be read without a trace");
  const { observer, checker } = context.traced;
  const { overlay } = recorder;
  const changes: Change[] = [];
  const folderTimes: FolderTime[] = [];
  const mountPoints = new Set(layout.mounts.flatMap(({ kind, path }) => (kind === "symlink" ? [] : path)));
  const pause = timeSlicer();
  const timeOf = dater(recorder, observer.startNs);
  const undated = [...overlay.folderTimes.values()].filter((time) => time.isNow || time.timeOf);
  let leftovers = 0;

  /** Throws if the change trips a signal. False if the change is to be dropped. */
  async function admit(path: string, before: Node, after: Node["kind"], names = 1): Promise<boolean> {
    context.admit({ path, before, after, isLinked: checker.hasLinked && names > 1 && project.keeps(path) });
    leftovers++;
    if (!project.keeps(path)) return false;
    if (before.kind === "file") await observer.read(path, before);
    return true;
  }

  function lookUp(path: string): Node {
    return project.keeps(path) ? recorder.look(path) : overlay.lookup(path);
  }

  function originOf(path: string): Origin | undefined {
    const first = observer.origins.of(path);
    const isFile = first !== undefined && project.keeps(first) && overlay.lookup(first).kind === "file";
    const origin = isFile ? recorder.originOf(first) : undefined;
    // A file moved from outside the project counts as new if an earlier step made it: no process can have it
    // open, and it may lie on another file system.
    return first === path || origin?.real || (first && isInside(overlay.root, first)) ? origin : undefined;
  }

  async function namesIn(folder: string): Promise<Iterable<string>> {
    return (await (project.keeps(folder) ? observer.list(folder) : overlay.list(folder))).keys();
  }

  async function empty(folder: string): Promise<void> {
    for (const name of await namesIn(folder))
      await visit(join(folder, name), lookUp(join(folder, name)), ABSENT);
  }

  async function visitFolder(path: string, upper: string, existed: boolean): Promise<void> {
    const names = await readdir(upper);
    for (const name of names) {
      const child = join(path, name);
      if (mountPoints.has(child)) continue;
      // Node cannot open a name that is not UTF-8, so the signal for such names must throw first.
      if (name.includes("\uFFFD")) await admit(child, ABSENT, "file");
      const source = join(upper, name);
      await visit(
        child,
        existed ? lookUp(child) : ABSENT,
        isWhiteout(source) ? ABSENT : realNode(source),
        source,
      );
    }
    // A folder that was removed and made again has no whiteouts, only an attribute that Node cannot read.
    if (!existed || !observer.emptied.has(path)) return;
    const present = new Set(names);
    for (const name of (await overlay.list(path)).keys()) {
      const child = join(path, name);
      if (!present.has(name) && observer.removed.has(child)) await visit(child, lookUp(child), ABSENT);
    }
  }

  async function visit(path: string, before: Node, after: Node, source = ""): Promise<void> {
    signal.throwIfAborted();
    await pause();
    if (after.kind === "dir") return visitAsFolder(path, before, after.mode, source);
    if (after.kind === "file" && !(after.mode & 0o400)) chmodSync(source, after.mode | 0o400);
    let origin = after.kind === "file" ? originOf(path) : undefined;
    // A file that got a new hard link counts as changed, since applying the link changes its ctime.
    const isKeptAsIs =
      after.kind !== "file" || !project.keeps(path) || (origin?.path === path && after.stats.nlink === 1n);
    if (isKeptAsIs && (await isSame(before, after))) return;
    if (before.kind === "dir") await empty(path);
    const names = after.kind === "absent" ? 0 : lstatSync(source).nlink;
    if (!(await admit(path, before, after.kind, names)) || after.kind === "special") return;
    if (after.kind !== "file") return void changes.push({ path, entry: after });
    const blob = overlay.scratch.newPath();
    const old = origin && overlay.lookup(origin.path);
    if (origin && old?.kind === "file" && old.source === origin.real && (await haveSameBytes(old, after)))
      origin = { ...origin, sameAs: blob };
    renameSync(source, blob);
    changes.push({ path, entry: { kind: "file", blob, mode: after.mode, origin, ...timeOf(after, origin) } });
  }

  async function visitAsFolder(path: string, before: Node, mode: number, upper: string): Promise<void> {
    if ((mode & 0o700) !== 0o700) chmodSync(upper, mode | 0o700);
    const kept = project.keeps(path);
    const changed =
      before.kind !== "dir" || before.mode !== mode || (!kept && checker.folderTimes.set.has(path));
    // Before the files are moved out of it.
    if (kept) noteTime(path, before, mtimeOf(upper));
    if (changed && kept && (await admit(path, before, "dir")))
      changes.push({ path, entry: { kind: "dir", mode } });
    const leftoversBefore = leftovers;
    await visitFolder(path, upper, before.kind === "dir");
    // Outside the project, a new folder that only leads to dropped files is dropped with them.
    if (changed && !kept && (before.kind !== "absent" || leftovers === leftoversBefore))
      await admit(path, before, "dir");
  }

  function noteTime(path: string, before: Node, mtimeNs: bigint): void {
    const dating = timeOf({ stats: { mtimeNs } });
    const isNow = !dating.keepMtime && !dating.timeOf;
    const isSet = checker.folderTimes.set.has(path);
    const isNew = before.kind !== "dir" || observer.removed.has(path);
    const isUntouched = isSameTime(overlay.folderTimes.get(path)?.mtimeNs ?? 0n, mtimeNs);
    const hasNewNames = isNow && !isUntouched && recorder.followsTimeOf(path) && !layout.rebuilds(path);
    if (!isSet && !hasNewNames && (!isNew || project.inGit(path))) return;
    const copied = isNow ? undefined : undated.find((folder) => isSameTime(folder.mtimeNs, mtimeNs));
    folderTimes.push({ path, mtimeNs, isNow, timeOf: copied?.path ?? dating.timeOf });
  }

  for (const { path, upper } of layers) await visit(path, lookUp(path), realNode(upper), upper);
  return { result: context.result, changes, folderTimes };
}

/**
 * Returns a function that decides how a file is dated on apply. An mtime within the command's run came from a
 * write, and becomes the time of the apply. Any other mtime is kept, unless it equals that of a file which an
 * earlier step wrote: then it follows that file's final time.
 */
export function dater(
  recorder: Recorder,
  startNs: bigint,
): (file: { stats: { mtimeNs: bigint } }, origin?: Origin) => Pick<FileEntry, "keepMtime" | "timeOf"> {
  const endNs = BigInt(Date.now() + 1) * 1_000_000n;
  let written: Map<string, bigint> | undefined;
  return ({ stats: { mtimeNs } }, origin) => {
    if (mtimeNs > startNs && mtimeNs <= endNs) return { keepMtime: false };
    written ??= datedOnApply(recorder.overlay);
    const matches = (path: string): boolean =>
      isSameTime(written?.get(path) ?? 0n, mtimeNs) && !!written?.has(path);
    const source = origin && matches(origin.path) ? origin.path : [...written.keys()].find(matches);
    return { keepMtime: !source, timeOf: source && recorder.timeOf(source) };
  };
}

/** The files whose final times are not known yet, with the times that they have meanwhile. */
function datedOnApply({ entries }: Overlay): Map<string, bigint> {
  return new Map(
    [...entries].flatMap(([path, entry]) =>
      entry.kind === "file" && !entry.keepMtime ? [[path, mtimeOf(entry.blob)]] : [],
    ),
  );
}

/** The kernel copies a file up when it is opened for writing or linked to, changed or not. */
async function isSame(before: Node, after: Node): Promise<boolean> {
  if (before.kind === "symlink" && after.kind === "symlink") return before.target === after.target;
  if (before.kind === "file" && after.kind === "file") return isSameFile(before, after);
  return before.kind === "absent" && after.kind === "absent";
}

async function isSameFile(a: FileNode, b: FileNode): Promise<boolean> {
  return a.mode === b.mode && isSameTime(a.stats.mtimeNs, b.stats.mtimeNs) && haveSameBytes(a, b);
}

async function haveSameBytes(a: FileNode, b: FileNode): Promise<boolean> {
  if (a.stats.size !== b.stats.size) return false;
  return (await digestOfFile(a.source)) === (await digestOfFile(b.source));
}
