import { basename, dirname, extname, join } from "node:path";
import { type Files, firstFiles } from "./files.ts";

interface Language {
  extensions: readonly string[];
  /** For each import in `source`, the files it could mean, likeliest first. */
  candidates(source: string, path: string, files: Files): string[][] | Promise<string[][]>;
  /** The file `from` imports the file `to` with this line. */
  example: { from: string; line: string; to: string };
}

const MAX_IMPORTS = 32;
const MAX_FOUND = 10;
const MAX_CLIMB = 8;
const SCRIPTS = [".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs"];

export const LANGUAGES: readonly Language[] = [
  {
    extensions: [...SCRIPTS, ".vue", ".svelte"],
    candidates: scriptImports,
    example: { from: "a/b.ts", line: 'import { c } from "../c.js";', to: "c.ts" },
  },
  {
    extensions: [".py"],
    candidates: pythonImports,
    example: { from: "pkg/a/b.py", line: "from ..c import d", to: "pkg/c.py" },
  },
  {
    extensions: [".rs"],
    candidates: rustImports,
    example: { from: "src/a.rs", line: "pub mod b;", to: "src/a/b.rs" },
  },
  {
    extensions: [".go"],
    candidates: goImports,
    example: { from: "cmd/a.go", line: 'import "example.com/m/b"', to: "b/b.go" },
  },
  {
    extensions: [".c", ".h", ".cc", ".cpp", ".hpp"],
    candidates: (source, path) =>
      captures(source, /^#include "([^"\n]+)"/gm).map((name) => [join(dirname(path), name)]),
    example: { from: "a/b.c", line: '#include "b.h"', to: "a/b.h" },
  },
];

/** The project's own files that `path` imports. It matches text and parses nothing: a wrong guess costs one read. */
export async function imports(path: string, files: Files): Promise<string[]> {
  const language = LANGUAGES.find(({ extensions }) => extensions.includes(extname(path)));
  if (!language) return [];
  const all = await language.candidates(await files.head(path), path, files);
  const found = new Set<string>();
  for (const candidates of all.slice(0, MAX_IMPORTS)) {
    const [file] = await firstFiles(files, candidates, 1);
    if (file && file !== path) found.add(file);
    if (found.size === MAX_FOUND) break;
  }
  return [...found];
}

function captures(source: string, pattern: RegExp): string[] {
  return Array.from(source.matchAll(pattern), ([, first = ""]) => first);
}

function ancestors(path: string): string[] {
  const folders = Array.from({ length: MAX_CLIMB }, (_, up) => join(dirname(path), "../".repeat(up), "."));
  return [...new Set(folders)];
}

function scriptImports(source: string, path: string): string[][] {
  return captures(source, /\b(?:from|import|require)[\s(]{0,20}["'](\.\.?(?:\/[^"'\n]{0,200})?)["']/g).map(
    (specifier) => {
      const target = join(dirname(path), specifier);
      // TypeScript names a module by the file it compiles to.
      const sources = [target.replace(/\.([mc]?)js(x?)$/, ".$1ts$2"), target.replace(/\.js$/, ".tsx")];
      const bare = [target, join(target, "index")].flatMap((stem) => SCRIPTS.map((end) => stem + end));
      return [...sources, target, ...bare];
    },
  );
}

function pythonImports(source: string, path: string): string[][] {
  const statement = /^[ \t]*(?:from (\.*)([\w.]*) import (\([^)]{0,500}|.*)|import (.*))/gm;
  const firstWords = (list: string): string[] => captures(list, /(?:^\(?|,)\s*([\w.]+)/g);
  return [...source.matchAll(statement)].flatMap(([, dots = "", from = "", names = "", plain]) => {
    const roots = dots ? ancestors(path).slice(dots.length - 1, dots.length) : ancestors(path).slice(0, 4);
    const module = (...parts: string[]): string[] =>
      roots.flatMap((root) => {
        const stem = join(root, ...parts.flatMap((part) => part.split(".")));
        return [`${stem}.py`, join(stem, "__init__.py")];
      });
    if (plain !== undefined) return firstWords(plain).map((name) => module(name));
    // What follows `import` is a module, or a name inside one.
    const submodules = firstWords(names).map((name) => [...module(from, name), ...module(from)]);
    return submodules.length > 0 ? submodules : [module(from)];
  });
}

function rustImports(source: string, path: string): string[][] {
  const stem = basename(path, ".rs");
  const own = ["lib", "main", "mod"].includes(stem) ? dirname(path) : join(dirname(path), stem);
  const crate = ancestors(path).find((folder) => basename(folder) === "src") ?? dirname(path);
  const roots: Record<string, string> = { crate, self: own, super: dirname(own) };
  const module = (stem: string): string[] => [`${stem}.rs`, join(stem, "mod.rs")];
  const declared = captures(source, /\bmod (\w+);/g).map((name) => module(join(own, name)));
  const used = captures(source, /\buse ((?:crate|self|super)(?:::\w+){1,8})/g).map((use) => {
    const [root = "", ...parts] = use.split("::");
    // The last parts may name types or functions, so the longest module path is tried first.
    return parts.flatMap((_, cut) =>
      module(join(roots[root] ?? crate, ...parts.slice(0, parts.length - cut))),
    );
  });
  return [...declared, ...used];
}

/** A Go import names a folder. The file named after it, or else its first, stands for the package. */
async function goImports(source: string, path: string, files: Files): Promise<string[][]> {
  const manifests = ancestors(path).map((folder) => join(folder, "go.mod"));
  const [manifest] = await firstFiles(files, manifests, 1);
  if (!manifest) return [];
  const [module] = captures(await files.head(manifest), /^module[ \t]+(\S+)/gm);
  const names = captures(source, /^(?:import)?[ \t]+(?:[\w.]+ )?"([^"\n]+)"/gm);
  const all: string[][] = [];
  for (const name of names.filter((name) => `${name}/`.startsWith(`${module}/`)).slice(0, MAX_FOUND)) {
    const folder = join(dirname(manifest), name.slice(module?.length));
    const sources = (await files.list(folder))
      .map(({ name }) => name)
      .filter((name) => /(?<!_test)\.go$/.test(name));
    all.push([`${basename(folder)}.go`, ...sources.sort()].map((name) => join(folder, name)));
  }
  return all;
}
