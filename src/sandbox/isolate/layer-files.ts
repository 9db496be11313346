import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { timeSlicer } from "../../base/files/slices.ts";
import { refusal } from "../causes.ts";
import type { Written } from "../isolation.ts";
import type { Limits } from "../limits.ts";
import type { Layer } from "./mounts.ts";

/** overlayfs marks a deletion with a character device numbered 0, called a whiteout. */
export function isWhiteout(path: string): boolean {
  const stats = lstatSync(path);
  return stats.isCharacterDevice() && stats.rdev === 0;
}

/** Throws once the layers hold more files than the limits allow. The command may be changing them meanwhile. */
export async function measureLayers(layers: readonly Layer[], limits: Limits): Promise<Written> {
  const folders = layers.map(({ upper }) => upper);
  const pause = timeSlicer();
  const size = { bytes: 0, isWhole: true };
  const unlessHidden = <T>(look: () => T): T | undefined => {
    try {
      return look();
    } catch (error) {
      const { code, path = "" } = error as NodeJS.ErrnoException;
      // A name that is not UTF-8 comes back from a listing as one that does not exist.
      size.isWhole &&= code === "ENOENT" && !path.includes("\uFFFD");
      return undefined;
    }
  };
  let files = 0;
  for (const folder of folders) {
    for (const entry of unlessHidden(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
      const path = join(folder, entry.name);
      const stats = entry.isDirectory() ? void folders.push(path) : unlessHidden(() => lstatSync(path));
      // Space can be reserved beyond a file's end.
      if (stats) size.bytes += Math.max(stats.size, stats.blocks * 512);
      if (++files > limits.layerFiles) throw refusal("too-many-files");
      await pause();
    }
  }
  return size;
}
