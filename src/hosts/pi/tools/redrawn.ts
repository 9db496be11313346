import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { createReadTool } from "@earendil-works/pi-coding-agent";
import type { Definition } from "./definition.ts";

const MAX_SOURCE_FILES = 200;
const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.{1,2}\/[^"']+)["']/g;
/** A call's argument list that holds the folder and no options: `(cwd)`, `(ctx.cwd)`, `(process.cwd())`. */
const FOLDER_ONLY = /^\s*\(\s*[\w$.]*(\(\))?\s*\)/;
/** A function, as the loader has compiled it, whose body only hands its arguments to another `execute`. */
const FORWARDER =
  /^(?:async)?(?:execute|function\w*)?\(([\w$,.]*)\)(?:=>)?(?:\{return)?(?:await)?[\w$.]+(?:\([\w$.]*\))?(?:\.\w+)?\.execute\(([\w$,.]*)\)(?:;?\})?$/;

/**
 * Whether an extension's tool is pi's own, drawn differently. The same function with other options may run
 * on another machine or in a sandbox, and only the extension's source shows which options it was given.
 */
export function onlyRedraws(tool: Definition, builtin: Definition, entryFile: string): boolean {
  if (JSON.stringify(tool.parameters) !== JSON.stringify(builtin.parameters)) return false;
  // `createReadTool` and its like put one and the same adapter around a definition's `execute`.
  const own = [builtin, createReadTool(".")].map(({ execute }) => String(execute));
  if (!own.includes(String(tool.execute)) && !forwards(String(tool.execute))) return false;
  const maker = new RegExp(`\\bcreate${tool.name}Tool(?:Definition)?\\b(?=\\s*\\()`, "i");
  const calls = sourcesOf(entryFile).flatMap((source) => source.split(maker).slice(1));
  return calls.length > 0 && calls.every((rest) => FOLDER_ONLY.test(rest));
}

function forwards(source: string): boolean {
  const [, taken, passed] = FORWARDER.exec(source.replace(/\s+/g, "")) ?? [];
  return Boolean(passed) && `${taken},`.startsWith(`${passed},`);
}

/** The text of a file and of those that it imports by a relative path. Empty if they are too many to read. */
function sourcesOf(entryFile: string): string[] {
  const files = new Set([entryFile]);
  const sources: string[] = [];
  for (const file of files) {
    if (files.size > MAX_SOURCE_FILES) return [];
    const forms = ["", ".ts", ".js", "/index.ts", "/index.js"].map((ending) => file + ending);
    for (const form of [...forms, file.replace(/\.js$/, ".ts")]) {
      const source = textOf(form);
      if (source === undefined) continue;
      sources.push(source);
      for (const [, path = ""] of source.matchAll(RELATIVE_IMPORT)) files.add(resolve(dirname(form), path));
      break;
    }
  }
  return sources;
}

function textOf(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return undefined;
  }
}
