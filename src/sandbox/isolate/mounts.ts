import { chmodSync, existsSync, lstatSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { realPathOf } from "../../base/files/real-path.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Mount } from "./layout.ts";

/** `upper` receives what the command writes under `path`. */
export interface Layer {
  path: string;
  upper: string;
}

/** bubblewrap's arguments for a layout, with the writable layers made in `folder`. */
export async function prepareMounts(
  mounts: readonly Mount[],
  stage: string,
  folder: string,
): Promise<{ args: string[]; layers: Layer[] }> {
  const args = ["--dev", "/dev", "--proc", "/proc", "--ro-bind-try", "/sys", "/sys"];
  const layers: Layer[] = [];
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
    if (mount.kind === "symlink") args.push("--symlink", mount.target, path);
    else if (mount.kind === "closed") args.push("--perms", "0000", "--dir", path);
    else if (mount.kind === "bind") args.push(...bindArgs(path, staged));
    else if (mount.kind === "frame") {
      if (mount.writable) args.push("--bind", newLayer(path, mount.mode), path);
      else args.push("--perms", (mount.mode | 0o700).toString(8).padStart(4, "0"), "--dir", path);
    } else {
      const sources = [path, staged].filter(isFolder);
      const lower = sources.flatMap((source) => ["--overlay-src", source]);
      if (mount.writable) {
        const upper = newLayer(path, lstatSync(sources.at(-1) ?? path).mode);
        mkdirSync(`${upper}-work`);
        args.push(...lower, "--overlay", upper, `${upper}-work`, path);
      } else args.push("--overlay-src", empty, ...lower, "--ro-overlay", path);
    }
    await pause();
  }
  return { args: [...args, "--remount-ro", "/dev", "--remount-ro", "/"], layers };
}

function bindArgs(path: string, staged: string): string[] {
  if (!isFolder(path)) return ["--ro-bind-try", existsSync(staged) ? staged : path, path];
  const masks = hostSockets().filter((socket) => isInside(path, socket));
  return ["--ro-bind", path, path, ...masks.flatMap((socket) => ["--ro-bind", "/dev/null", socket])];
}

function hostSockets(): string[] {
  const names = readFileSync("/proc/net/unix", "utf8").match(/(?<=\d )\/.*/g) ?? [];
  return [...new Set(names)].flatMap((name) => realPathOf(name) ?? []);
}

function isFolder(path: string): boolean {
  return existsSync(path) && lstatSync(path).isDirectory();
}
