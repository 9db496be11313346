import { resolve } from "node:path";
import { disk } from "./files.ts";
import { imports } from "./imports.ts";
import { docs, neighbors } from "./nearby.ts";
import { Predictor } from "./predictor.ts";
import { projectFiles } from "./project-files.ts";
import { testPairs } from "./test-pairs.ts";

/** The files likely to be read after `path`. */
export type Heuristic = (path: string) => readonly string[] | Promise<readonly string[]>;

/** A file's tests, or a test's subject, in Go, Python, TypeScript, JavaScript and Rust. */
export async function testPairHeuristic(path: string): Promise<string[]> {
  return testPairs(resolve(path), disk);
}

/** The first five other files, by name, with the same folder and extension. */
export async function packageNeighborHeuristic(path: string): Promise<string[]> {
  return neighbors(resolve(path), disk);
}

/** The nearest READMEs, changelogs and the like, up to the top of the repository. */
export async function docHeuristic(path: string): Promise<string[]> {
  return docs(resolve(path), disk);
}

/** The project's own files that this one imports. */
export async function importHeuristic(path: string): Promise<string[]> {
  return imports(resolve(path), disk);
}

/** The first twelve files under `root` that a prompt, a reply or a tool's output names. */
export async function namedPaths(text: string, root: string): Promise<string[]> {
  const folder = resolve(root);
  const files = projectFiles(folder, () => false);
  const paths: string[] = [];
  for await (const path of new Predictor(folder, files).namedIn(text)) paths.push(path);
  return paths;
}

/** Every heuristic's paths, in order, each once. One that fails gives none. */
export function combineHeuristics(...heuristics: Heuristic[]): (path: string) => Promise<string[]> {
  if (heuristics.some((heuristic) => typeof heuristic !== "function")) {
    throw new TypeError("combineHeuristics takes functions, one per argument");
  }
  return async (path) => {
    const results = await Promise.allSettled(heuristics.map(async (heuristic) => heuristic(path)));
    return [...new Set(results.flatMap((result) => (result.status === "fulfilled" ? result.value : [])))];
  };
}
