import { chmodSync, constants, linkSync, lstatSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { isPresent, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Dated, mtimeOf, setExactMtimes, setMtime } from "../../base/files/times.ts";
import { outputOf } from "../../base/process.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { refreshStagedIndexes, type Staged } from "./stage-index.ts";

/** Files are copied while that is cheap, since a hard link shows: gzip refuses a file that has two names. */
const COPY_BUDGET_BYTES = 16 << 20;
const LEAST_COPY_COST_BYTES = 128 << 10;

interface Extras {
  /** These get their folders: the kernel cannot copy up one of another owner, such as /home, on the way to a write. */
  anchors: readonly string[];
  hidden: readonly string[];
  /** Files that get another text. */
  masks: ReadonlyMap<string, string>;
}

/** Builds, under `stage`, a mirror of `/` that holds only what differs from it, to be the top lower layer of each mount. */
export async function stageOverlay(
  overlay: Overlay,
  stage: string,
  { anchors, hidden, masks }: Extras,
  signal: AbortSignal,
): Promise<void> {
  const folders = new Map<string, { mode: number; real: boolean } | undefined>();
  const stageFolder = (path: string): { real: boolean } | undefined => {
    if (folders.has(path)) return folders.get(path);
    const parent = path === "/" ? { real: true } : stageFolder(dirname(path));
    const node = parent && overlay.lookup(path);
    if (node?.kind === "dir") {
      mkdirSync(join(stage, path));
      folders.set(path, { mode: node.mode, real: parent?.real === true && realNode(path).kind === "dir" });
    } else folders.set(path, undefined);
    return folders.get(path);
  };

  for (const folder of [...anchors, ...overlay.folderTimes.keys()]) stageFolder(folder);
  const pause = timeSlicer();
  const files: Staged[] = [];
  let whiteout: string | undefined;
  for (const [path, text] of masks)
    if (!overlay.entries.has(path) && stageFolder(dirname(path)))
      writeFileSync(join(stage, path), text, { mode: 0o600 });
  const absences = hidden.map((path) => [path, { kind: "absent" }] as const);
  for (const [path, entry] of [...overlay.entries, ...absences]) {
    signal.throwIfAborted();
    const parent = stageFolder(dirname(path));
    if (!parent) continue;
    if (entry.kind === "dir") stageFolder(path);
    else if (entry.kind === "symlink") symlinkSync(entry.target, join(stage, path));
    else if (entry.kind === "file") files.push([path, entry]);
    // A whiteout with no real folder below it would show up in listings.
    else if (parent.real) {
      // Node has no mknod.
      if (!whiteout) await runTool("mknod", `${stage}-whiteout`, "c", "0", "0");
      whiteout = `${stage}-whiteout`;
      linkSync(whiteout, join(stage, path));
    }
    await pause();
  }
  await stageFiles(files, stage, signal);
  await refreshStagedIndexes(overlay, stage, files);
  const staged = [...folders].flatMap(([path, folder]) =>
    folder && path !== "/" ? { path, ...folder } : [],
  );
  await dateFolders(overlay, stage, staged);
  for (const { path, mode } of staged.toReversed()) {
    chmodSync(join(stage, path), mode);
    await pause();
  }
}

/** An overlay shows the time of its topmost folder, so a staged one needs that of the folder it stands for. */
async function dateFolders(
  overlay: Overlay,
  stage: string,
  folders: readonly { path: string; real: boolean }[],
): Promise<void> {
  const pause = timeSlicer();
  const exact: Dated[] = [];
  for (const { path, real } of folders) {
    const left = overlay.folderTimes.get(path);
    const mtimeNs = left?.mtimeNs ?? (real ? mtimeOf(path) : undefined);
    if (mtimeNs === undefined) continue;
    // Folders made in one tick of the clock have equal times, and `ls -t` then goes by their names.
    const hasSiblings = isInside(overlay.root, dirname(path)) && !path.includes("/.git");
    if (hasSiblings && !left?.isNow) exact.push({ path: join(stage, path), mtimeNs });
    else setMtime(join(stage, path), mtimeNs);
    await pause();
  }
  await setExactMtimes(exact);
}

async function stageFiles(files: readonly Staged[], stage: string, signal: AbortSignal): Promise<void> {
  const pause = timeSlicer();
  const copies = new Map<bigint, Staged>();
  let budget = COPY_BUDGET_BYTES;
  for (const [path, entry] of files) {
    signal.throwIfAborted();
    const { ino, size, mode } = lstatSync(entry.blob, { bigint: true });
    const [twin] = copies.get(ino) ?? [];
    const cost = Math.max(Number(size), LEAST_COPY_COST_BYTES);
    if (twin) linkSync(join(stage, twin), join(stage, path));
    else if (cost > budget && (Number(mode) & 0o7777) === entry.mode) linkSync(entry.blob, join(stage, path));
    else {
      await copyFile(entry.blob, join(stage, path), constants.COPYFILE_FICLONE);
      copies.set(ino, [path, entry]);
      budget -= cost;
    }
    await pause();
  }
  await copyAttributes([...copies.values()], stage);
  const exact = [];
  for (const [path, { blob, mode, keepMtime }] of copies.values()) {
    chmodSync(join(stage, path), mode);
    if (keepMtime) exact.push({ path: join(stage, path), mtimeNs: mtimeOf(blob) });
    else setMtime(join(stage, path), mtimeOf(blob));
    await pause();
  }
  await setExactMtimes(exact);
}

/**
 * Gives the copies the extended attributes of the real files that they stand for. Node cannot read those, so
 * one `cp` does it, from a tree of symlinks.
 */
async function copyAttributes(copies: readonly Staged[], stage: string): Promise<void> {
  const tree = `${stage}-origins`;
  for (const [path, { origin }] of copies) {
    if (!origin?.real || realNode(origin.real).kind !== "file") continue;
    mkdirSync(dirname(join(tree, path)), { recursive: true });
    symlinkSync(origin.real, join(tree, path));
    chmodSync(join(stage, path), 0o600);
  }
  if (!isPresent(tree)) return;
  // Only GNU's cp can, and not on every file system.
  await runTool("cp", "-RLT", "--attributes-only", "--preserve=mode,xattr", tree, stage).catch(() => {});
}

function runTool(program: string, ...args: string[]): Promise<unknown> {
  return outputOf([program, ...args], { env: { PATH: `/usr/bin:/bin:${process.env.PATH}` } });
}
