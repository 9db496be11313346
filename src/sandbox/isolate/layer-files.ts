import { lstatSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { boundary } from "../../base/boundary.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Limits } from "../limits.ts";
import type { Layer } from "./mounts.ts";

/** overlayfs marks a deletion with a character device numbered 0, called a whiteout. */
export function isWhiteout(path: string): boolean {
  const stats = lstatSync(path);
  return stats.isCharacterDevice() && stats.rdev === 0;
}

/** Throws once the layers hold more than the limits allow. The command may be changing them meanwhile. */
export async function checkLayerSize(layers: readonly Layer[], limits: Limits): Promise<void> {
  const folders = layers.map(({ upper }) => upper);
  const pause = timeSlicer();
  let bytes = 0;
  let files = 0;
  for (const folder of folders) {
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) folders.push(path);
      else bytes += sizeOf(path);
      if (++files > limits.layerFiles) throw boundary("too-many-files");
      if (bytes > limits.layerBytes) throw boundary("writes-too-much");
      await pause();
    }
  }
}

function sizeOf(path: string): number {
  try {
    return lstatSync(path).size;
  } catch {
    return 0;
  }
}
