import { mkdirSync, statSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { checkWritable, nearestPresent, type Place } from "./access.ts";
import { FsFailure } from "./fs-failure.ts";
import type { Recorder } from "./recorder.ts";

const SET_GROUP_ID = 0o2000;

/** `mkdir -p` on the overlay. */
export function makeFolders(recorder: Recorder, { written, path }: Omit<Place, "node">): void {
  const base = nearestPresent(recorder, path);
  if (base.node.kind !== "dir")
    throw new FsFailure(base.path === path ? "EEXIST" : "ENOTDIR", "mkdir", written);
  if (base.path === path) return;
  // Making one shows the umask's effect; `process.umask()` briefly changes it for every thread.
  const sample = recorder.overlay.scratch.newPath();
  mkdirSync(sample);
  const mode = (statSync(sample).mode & 0o777) | (base.node.mode & SET_GROUP_ID);
  let folder = base.path;
  for (const name of relative(base.path, path).split(sep)) {
    folder = join(folder, name);
    checkWritable(recorder, { written, path: folder, node: recorder.look(folder) });
    recorder.change(folder, { kind: "dir", mode });
  }
}
