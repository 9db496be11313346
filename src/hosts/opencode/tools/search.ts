import { relative } from "node:path";
import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import { absoluteOf, argumentsOf, count, type PredictedTool } from "./tool.ts";

const DEFAULT_LIMIT = 100;
const LINE_LENGTH = 2000;

const text = v.optional(v.string());
const flag = v.optional(v.boolean());
const SEARCH = { pattern: v.pipe(v.string(), v.nonEmpty()), path: text, limit: count };
const GLOB = { ...SEARCH, hidden: flag };
const GREP = { ...SEARCH, include: text, literal: flag, caseSensitive: flag };

export const globTool: PredictedTool = {
  kind: "search",
  action: "glob",
  async predict(call, { view, directory }) {
    const { pattern, path = ".", hidden, limit } = argumentsOf(call, GLOB);
    const top = absoluteOf(directory, path);
    if ((await view.stat(top))?.kind !== "dir") throw new Boundary(`${path} is not a folder`);
    const found = await view.glob(pattern, { path: top, asRipgrep: true });
    const files = found.filter((file) => hidden || !/(^|[\\/])\./.test(relative(top, file)));
    requireAllShown(files, limit);
    return files.join("\n") || "No files found";
  },
};

export const grepTool: PredictedTool = {
  kind: "search",
  action: "grep",
  async predict(call, { view, directory }) {
    const { pattern, path = ".", include, literal, caseSensitive, limit } = argumentsOf(call, GREP);
    const found = await view.grep(pattern, {
      path: absoluteOf(directory, path),
      glob: include || undefined,
      literal,
      ignoreCase: caseSensitive === false,
    });
    requireAllShown(found, limit);
    const blocks: string[] = [];
    for (const [file, matches] of Map.groupBy(found, (match) => match.path)) {
      // OpenCode shows each line with its line ending, which the view leaves out.
      const lines = new TextDecoder().decode(await view.read(file)).split(/(?<=\n)/);
      const rows = matches.map(({ line }) => `  Line ${line}: ${clipped(lines[line - 1] ?? "")}`);
      blocks.push([`${file}:`, ...rows].join("\n"));
    }
    return found.length > 0 ? `Found ${found.length} matches\n${blocks.join("\n\n")}` : "No matches found";
  },
};

/** A search's result, cut before each file's absolute path. The last gets the separator that the others have. */
export function filesIn(result: string): string[] {
  const separator = result.startsWith("Found ") ? "\n\n" : "\n";
  return (result + separator).split(/^(?=\/)/m);
}

/** ripgrep searches files in parallel, so nobody can tell which matches come first. */
function requireAllShown(matches: readonly unknown[], limit = DEFAULT_LIMIT): void {
  if (matches.length > limit) throw new Boundary(`the search has over ${limit} matches`);
}

function clipped(line: string): string {
  return line.length > LINE_LENGTH ? `${line.slice(0, LINE_LENGTH).toWellFormed()}...` : line;
}
