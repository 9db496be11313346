import { relative } from "node:path";
import * as v from "valibot";
import { Boundary, type GrepLine, type ToolCall } from "../../../index.ts";
import { requirePlainGlob } from "../../plain-globs.ts";
import { type AheadTool, absoluteOf, argumentsOf, count, type Place } from "./tool.ts";

const DEFAULT_LIMIT = 100;
const LINE_LENGTH = 2000;

const pattern = v.pipe(v.string(), v.nonEmpty());
const [text, flag] = [v.optional(v.string()), v.optional(v.boolean())];
const GLOB = { pattern, path: text, hidden: flag, limit: count };
const GREP = { pattern, path: text, include: text, literal: flag, caseSensitive: flag, limit: count };

export const globTool: AheadTool = {
  kind: "search",
  action: "glob",
  resources: (call: ToolCall) => [argumentsOf(call, GLOB).pattern],
  async run(call, { view, directory }) {
    const { pattern, path = ".", hidden, limit = DEFAULT_LIMIT } = argumentsOf(call, GLOB);
    const top = absoluteOf(directory, path);
    if ((await view.stat(top))?.kind !== "dir") throw new Boundary(`${path} is not a folder`);
    const found = (await view.glob(plain(pattern), { path: top, asRipgrep: true })).filter(
      (file) => hidden || !/(^|[\\/])\./.test(relative(top, file)),
    );
    const [files, truncated] = [found.slice(0, limit), found.length > limit];
    return {
      output: files.map((file) => ({ path: relative(directory, file), type: "file" })),
      content: (files.join("\n") || "No files found") + (truncated ? cutAt(limit) : ""),
      metadata: { count: files.length, truncated },
    };
  },
};

export const grepTool: AheadTool = {
  kind: "search",
  action: "grep",
  resources: (call: ToolCall) => [argumentsOf(call, GREP).pattern],
  async run(call, place) {
    const {
      pattern,
      path = ".",
      include,
      literal,
      caseSensitive,
      limit = DEFAULT_LIMIT,
    } = argumentsOf(call, GREP);
    const top = absoluteOf(place.directory, path);
    // The view reads such a glob from the project folder, and OpenCode's ripgrep from `path`.
    if (top !== place.directory && include?.replace(/^\*\*\//, "").includes("/"))
      throw new Boundary("a glob with folders is matched live");
    const glob = include ? plain(include) : undefined;
    const found = await place.view.grep(pattern, {
      path: top,
      glob,
      literal,
      ignoreCase: caseSensitive === false,
    });
    const [kept, truncated] = [found.slice(0, limit), found.length > limit];
    const [blocks, output] = [[] as string[], [] as Match[]];
    for (const [file, lines] of Map.groupBy(kept, (line) => line.path)) {
      const matches = await matchesIn(file, lines, place);
      output.push(...matches);
      blocks.push([`${file}:`, ...matches.map(({ line, text }) => `  Line ${line}: ${text}`)].join("\n"));
    }
    const listed =
      kept.length > 0 ? `Found ${kept.length} matches\n${blocks.join("\n\n")}` : "No matches found";
    return {
      output,
      content: listed + (truncated ? cutAt(limit) : ""),
      metadata: { matches: kept.length, truncated },
    };
  },
};

interface Match {
  entry: { path: string; type: "file" };
  line: number;
  offset: number;
  text: string;
  /** Where in the line the pattern matched. The view does not say, and neither the model nor the screen is told. */
  submatches: [];
}

/** OpenCode shows each line with its line ending, which the view leaves out. */
async function matchesIn(
  file: string,
  lines: readonly GrepLine[],
  { view, directory }: Place,
): Promise<Match[]> {
  const bytes = await view.read(file);
  if (bytes.includes(0)) throw new Boundary("a binary file is searched live");
  const all = new TextDecoder("utf-8", { fatal: true }).decode(bytes).split(/(?<=\n)/);
  return lines.map(({ line }) => {
    const whole = all[line - 1] ?? "";
    return {
      entry: { path: relative(directory, file), type: "file" },
      line,
      offset: Buffer.byteLength(all.slice(0, line - 1).join("")),
      text: whole.length > LINE_LENGTH ? `${whole.slice(0, LINE_LENGTH).toWellFormed()}...` : whole,
      submatches: [],
    };
  });
}

function plain(glob: string): string {
  if (/^(\.{0,2}\/|!)/.test(glob))
    throw new Boundary("a glob that starts with a path or a ! is matched live");
  requirePlainGlob(glob);
  return glob;
}

function cutAt(limit: number): string {
  return `\n\n(Results are truncated: showing first ${limit} results. Consider using a more specific path or pattern.)`;
}
