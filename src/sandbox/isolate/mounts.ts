import { chmodSync, existsSync, lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { timeSlicer } from "../../base/files/slices.ts";
import { setMtime } from "../../base/files/times.ts";
import type { Mount } from "./layout.ts";

/** `upper` receives what the command writes under `path`. */
export interface Layer {
  path: string;
  upper: string;
}

export interface OverlayMount {
  path: string;
  /** The folders that show through, the lowest first. */
  lowers: string[];
  /** Without these the mount is read-only. */
  writes?: { upper: string; work: string };
}

export interface Mounts {
  /** bubblewrap's arguments for all but the overlays, for which they make empty folders. */
  args: string[];
  overlays: OverlayMount[];
  layers: Layer[];
}

/** The mounts that build a layout under `top`, with the writable layers made in `folder`. */
export async function prepareMounts(
  mounts: readonly Mount[],
  { stage, folder, top }: { stage: string; folder: string; top: string },
): Promise<Mounts> {
  const args = [
    "--dev",
    join(top, "dev"),
    "--dir",
    join(top, "proc"),
    "--ro-bind-try",
    "/sys",
    join(top, "sys"),
  ];
  const overlays: OverlayMount[] = [];
  const layers: Layer[] = [];
  // An overlay with no upper folder needs two lower ones.
  const empty = join(folder, "empty");
  mkdirSync(empty);
  const newLayer = (path: string, mode: number): string => {
    const upper = join(folder, `upper-${layers.length}`);
    mkdirSync(upper);
    chmodSync(upper, mode & 0o7777);
    layers.push({ path, upper });
    return upper;
  };

  const pause = timeSlicer();
  for (const mount of mounts) {
    const { path } = mount;
    const staged = join(stage, path);
    const at = join(top, path);
    if (mount.kind === "symlink") args.push("--symlink", mount.target, at);
    else if (mount.kind === "closed") args.push("--perms", "0000", "--dir", at);
    else if (mount.kind === "file") args.push("--ro-bind-try", existsSync(staged) ? staged : path, at);
    else if (mount.kind === "frame") {
      if (mount.writable) args.push("--bind", newLayer(path, mount.mode), at);
      else args.push("--perms", (mount.mode | 0o700).toString(8).padStart(4, "0"), "--dir", at);
    } else {
      const lowers = [path, staged].filter(isFolder);
      args.push("--dir", at);
      if (mount.writable) {
        // The top of an overlay shows the upper folder's own mode and time.
        const { mode, mtimeNs } = lstatSync(lowers.at(-1) ?? path, { bigint: true });
        const upper = newLayer(path, Number(mode));
        setMtime(upper, mtimeNs);
        mkdirSync(`${upper}-work`);
        overlays.push({ path, lowers, writes: { upper, work: `${upper}-work` } });
      } else overlays.push({ path, lowers: [empty, ...lowers] });
    }
    await pause();
  }
  return { args: [...args, "--remount-ro", join(top, "dev"), "--remount-ro", top], overlays, layers };
}

function isFolder(path: string): boolean {
  return existsSync(path) && lstatSync(path).isDirectory();
}
