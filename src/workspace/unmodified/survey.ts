import { realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { boundary } from "../../base/boundary.ts";
import { isInside, shortPath } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import { type Guard, nearestPresent, OutsideProjectError, type Place, refuseDenied } from "../view/access.ts";
import { observeFile, type WalkEntry, walk } from "../view/search/walk.ts";

/** How much of a folder a tool may look at. */
export interface Reach {
  deep: boolean;
  /** Whether its answer could quote this file. */
  quotes(path: string): boolean;
  skips?(entry: WalkEntry): boolean;
}

/**
 * Observes all that a tool which works on the real tree could find at a place, and throws a Boundary if the
 * overlay differs there or the tool could get somewhere it must not. Nothing tells us that it honours ignore
 * files or leaves symlinks alone, nor that it shows no sizes or times, so ignored files, what links lead to
 * and every file's stamp all count.
 */
export async function survey(guard: Guard, start: Place, reach: Reach, signal: AbortSignal): Promise<void> {
  const { recorder, denied } = guard;
  const { root } = recorder.overlay;
  const visitFile = async (path: string, alias: string): Promise<void> => {
    if (reach.quotes(path)) for (const name of new Set([path, alias])) refuseDenied(denied, name);
    await observeFile(recorder, path);
  };
  const places = [start];
  const walked: string[] = [];
  for (const place of places) {
    refuseIfOverlaid(recorder, place, reach.deep);
    if (place.node.kind === "file") await visitFile(place.path, place.written);
    if (place.node.kind !== "dir" || walked.some((folder) => isInside(folder, place.path))) continue;
    if (place !== start && !reach.deep) continue;
    walked.push(place.path);
    const admits = (entry: WalkEntry): boolean => !reach.skips?.(entry);
    for await (const { path, kind } of walk(recorder, place.path, { signal, admits, shallow: !reach.deep })) {
      if (kind === "file") await visitFile(path, join(place.written, path.slice(place.path.length)));
      if (kind !== "symlink") continue;
      const target = { written: path, ...recorder.resolve(path) };
      const leadsOn =
        target.node.kind === "dir" ? reach.deep : target.node.kind !== "absent" && reach.quotes(path);
      if (isInside(root, target.path)) places.push(target);
      else if (leadsOn) throw new OutsideProjectError(target.path);
    }
  }
}

/** Whether a tool that opens the path as written finds something other than what the overlay holds there. */
export function isOverlaid(recorder: Recorder, { written, path, node }: Place): boolean {
  if (recorder.overlay.entries.has(path)) return true;
  try {
    return realpathSync.native(written) !== path || realNode(path).kind !== node.kind;
  } catch (error) {
    if (node.kind !== "absent") return true;
    const blocked = nearestPresent(recorder, path).node.kind === "file";
    return (error as NodeJS.ErrnoException).code !== (blocked ? "ENOTDIR" : "ENOENT");
  }
}

function refuseIfOverlaid(recorder: Recorder, place: Place, deep: boolean): void {
  const { root, entries } = recorder.overlay;
  const affects = (changed: string): boolean => {
    const isIgnoreFile = /^\..*ignore$/.test(basename(changed));
    if (isIgnoreFile && place.node.kind === "dir" && isInside(dirname(changed), place.path)) return true;
    return deep ? isInside(place.path, changed) : dirname(changed) === place.path;
  };
  const changed = isOverlaid(recorder, place) ? place.path : [...entries.keys()].find(affects);
  if (changed) throw boundary("blind-tool", `this tool cannot see the change to ${shortPath(root, changed)}`);
}
