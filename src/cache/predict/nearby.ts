import { basename, dirname, extname, join } from "node:path";
import { type Files, firstFiles } from "./files.ts";

const MAX_NEIGHBORS = 5;
const MAX_DOCS = 5;
/** Outside a repository nothing marks the top of the project. */
const MAX_CLIMB = 8;
const DOC =
  /^(?:(?:readme|changelog|contributing)(?:\.(?:md|mdx|markdown|rst|txt|adoc))?|docs?\.(?:go|md))$/i;

export async function neighbors(path: string, files: Files): Promise<string[]> {
  const folder = dirname(path);
  const paths = (await files.list(folder))
    .filter(({ name, isFolder }) => !isFolder && name !== basename(path) && extname(name) === extname(path))
    // `.env` has no extension, and is no neighbour of `Makefile`.
    .filter(({ name }) => extname(name) !== "" || !name.startsWith("."))
    .map(({ name }) => name)
    .sort()
    .map((name) => join(folder, name));
  return firstFiles(files, paths, MAX_NEIGHBORS);
}

/** Nearest first, from the file's folder up to the top of its repository. */
export async function docs(path: string, files: Files): Promise<string[]> {
  const paths: string[] = [];
  let folder = dirname(path);
  for (let climbed = 0; climbed <= MAX_CLIMB; climbed++) {
    const names = (await files.list(folder)).map(({ name }) => name).sort();
    paths.push(...names.filter((name) => DOC.test(name)).map((name) => join(folder, name)));
    if (names.includes(".git") || dirname(folder) === folder) break;
    folder = dirname(folder);
  }
  const others = paths.filter((doc) => doc !== path);
  return firstFiles(files, others, MAX_DOCS);
}
