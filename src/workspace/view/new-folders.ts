import { mkdirSync, statSync } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import { boundary } from "../../base/boundary.ts";
import type { Change } from "../../base/files/change.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import { checkWritable, nearestPresent, type Place } from "./access.ts";
import { FsFailure } from "./fs-failure.ts";

const SET_GROUP_ID = 0o2000;

/** The changes that `mkdir -p` would make, outermost first. They are observed but not made. */
export function newFolders(recorder: Recorder, { written, path }: Omit<Place, "node">): Change[] {
  const base = nearestPresent(recorder, path);
  if (base.node.kind !== "dir")
    throw new FsFailure(base.path === path ? "EEXIST" : "ENOTDIR", "mkdir", written);
  if (base.path === path) return [];
  if (isRoundabout(recorder, written))
    throw boundary("not-the-same", `${written} leads through a missing folder`);
  checkWritable(recorder, { written, path, node: { kind: "absent" } });
  // A sample folder shows the umask's effect. `process.umask()` would briefly change it for every thread.
  const sample = recorder.overlay.scratch.newPath();
  mkdirSync(sample);
  const mode = (statSync(sample).mode & 0o777) | (base.node.mode & SET_GROUP_ID);
  const names = relative(base.path, path).split(sep);
  return names.map((_, last) => ({
    path: join(base.path, ...names.slice(0, last + 1)),
    entry: { kind: "dir", mode },
  }));
}

/** Through a dangling link `mkdir -p` fails, and through `missing/..` it makes a folder off the resolved path. */
function isRoundabout(recorder: Recorder, written: string): boolean {
  if (recorder.resolve(written).node.kind !== "absent" || dirname(written) === written) return false;
  const isLink = recorder.resolve(written, { follow: false }).node.kind === "symlink";
  return isLink || basename(written) === ".." || isRoundabout(recorder, dirname(written));
}
