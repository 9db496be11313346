import fs from "node:fs";
import { text } from "node:stream/consumers";
import { statFile } from "../store/stamp.ts";

/** All that a heuristic may ask of a file system. Paths are absolute, and what cannot be reached is absent. */
export interface Files {
  isFile(path: string): Promise<boolean>;
  list(folder: string): Promise<FolderEntry[]>;
  /** The start of a file; empty if there is none. */
  head(path: string): Promise<string>;
}

export interface FolderEntry {
  name: string;
  /** False for a symlink to a folder. */
  isFolder: boolean;
}

/** Imports stand at the top of a file. */
const HEAD_BYTES = 16 * 1024;

export const disk: Files = {
  isFile: async (path) => (await statFile(path)) !== undefined,

  async list(folder) {
    const entries = await fs.promises.readdir(folder, { withFileTypes: true }).catch(() => []);
    return entries.map((entry) => ({ name: entry.name, isFolder: entry.isDirectory() }));
  },

  async head(path) {
    if (!(await statFile(path))) return "";
    return text(fs.createReadStream(path, { end: HEAD_BYTES - 1 })).catch(() => "");
  },
};

/** The first `most` of `paths` that are files, in order. The rest are not looked up. */
export async function firstFiles(files: Files, paths: Iterable<string>, most = Infinity): Promise<string[]> {
  const found: string[] = [];
  for (const path of new Set(paths)) {
    if (found.length >= most) break;
    if (await files.isFile(path)) found.push(path);
  }
  return found;
}
