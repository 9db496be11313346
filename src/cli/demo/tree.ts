import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";

export type Files = Readonly<
  Record<string, string | Uint8Array | { content: string | Uint8Array; mode: number } | { symlink: string }>
>;

export function writeFiles(root: string, files: Files): void {
  for (const [name, file] of Object.entries(files)) {
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof file === "string" || file instanceof Uint8Array) writeFileSync(path, file);
    else if ("symlink" in file) symlinkSync(file.symlink, path);
    else writeFileSync(path, file.content, { mode: file.mode });
  }
}

/** Every path under `root` with its kind, mode and bytes (one character a byte), for comparing. */
export function snapshotTree(root: string, skip: readonly string[] = []): Record<string, string> {
  const entries = (folder: string): [string, string][] =>
    readdirSync(join(root, folder))
      .sort()
      .map((name) => join(folder, name))
      .filter((name) => !skip.includes(name))
      .flatMap((name): [string, string][] => {
        const path = join(root, name);
        const stats = lstatSync(path);
        const mode = (stats.mode & 0o7777).toString(8);
        if (stats.isSymbolicLink()) return [[name, `symlink ${readlinkSync(path)}`]];
        if (stats.isDirectory()) return [[name, `dir ${mode}`], ...entries(name)];
        return [[name, stats.isFile() ? `file ${mode} ${readFileSync(path, "latin1")}` : `special ${mode}`]];
      });
  return Object.fromEntries(entries(""));
}
