import { resolve } from "node:path";
import {
  createGrepToolDefinition,
  createLsToolDefinition,
  type ExtensionToolContext,
  type GrepToolInput,
} from "@earendil-works/pi-coding-agent";
import { Boundary, type GrepLine, type ProjectView, type ToolContext } from "../../../../index.ts";
import { requirePlainGlob } from "../../../plain-globs.ts";
import type { Definition, ToolSetup } from "../definition.ts";
import { type GrepShape, grepResult } from "./grep-result.ts";
import { linesOf, piProgram } from "./programs.ts";

type Search = GrepShape & Pick<GrepToolInput, "pattern" | "glob" | "ignoreCase" | "literal">;
type Text = { text: string } | { bytes: string };

const DEFAULT_LIMIT = 100;

/** pi's grep takes no operations that could show it the overlay, so all but its declaration is done here. */
export function grepOnOverlay({ cwd }: ToolSetup, context: ToolContext): Definition {
  const tool = createGrepToolDefinition(cwd);
  const execute: typeof tool.execute = async (_id, input, _signal, _onUpdate, ctx) => {
    const rg = piProgram("rg");
    const path = await resolveAsPi(input.path, cwd, ctx);
    const found = await context.view.stat(path);
    if (!found) throw new Error(`Path not found: ${path}`);
    const search: Search = {
      ...input,
      path,
      isFolder: found.kind === "dir",
      glob: input.glob ? input.glob.replace(/(?<=^!?)(\.\/)+/, "") : undefined,
      context: Math.min(Math.max(0, Math.floor(input.context ?? 0)), Number.MAX_SAFE_INTEGER),
      limit: Math.max(1, Math.floor(input.limit ?? DEFAULT_LIMIT)),
    };
    return grepResult(
      context.sandboxed ? inSandbox(rg, search, context) : inView(search, context.view),
      search,
    );
  };
  return { ...tool, execute } as Definition;
}

/** pi does not export how it reads `~`, `@` and `file:` in a path, but its ls hands the outcome to `exists`. */
async function resolveAsPi(
  given: string | undefined,
  cwd: string,
  ctx: ExtensionToolContext,
): Promise<string> {
  let resolved: string | undefined;
  const operations = {
    exists(path: string): boolean {
      resolved = path;
      return true;
    },
    stat: () => ({ isDirectory: () => true }),
    readdir: () => [],
  };
  await createLsToolDefinition(cwd, { operations }).execute("", { path: given }, undefined, undefined, ctx);
  if (resolved === undefined) throw new Boundary("pi did not say which path is meant");
  return resolved;
}

async function* inSandbox(rg: string, search: Search, { run }: ToolContext): AsyncGenerator<GrepLine> {
  const { pattern, path, isFolder, glob, ignoreCase, literal, context } = search;
  const argv = [rg, "--no-config", "--json", "--line-number", "--color=never", "--hidden"];
  if (ignoreCase) argv.push("--ignore-case");
  if (literal) argv.push("--fixed-strings");
  if (glob !== undefined) argv.push("--glob", glob);
  if (context > 0) argv.push("--context", String(context));
  argv.push("--", pattern, isFolder ? "." : path);
  const { stdout, stderr, exitCode } = await run({ argv, cwd: isFolder ? path : undefined });

  for await (const json of linesOf(stdout)) {
    const { type, data } = parsed(json);
    if (!data || (type !== "match" && type !== "context")) continue;
    yield {
      path: resolve(path, decoded(data.path)),
      line: data.line_number,
      text: decoded(data.lines).replace(/\r?\n?$/, ""),
      isMatch: type === "match",
    };
  }
  // Not reached if the caller stops at the match limit. pi then kills rg, and ignores its failures too.
  if (exitCode > 1) throw new Error(stderr.toString().trim() || `ripgrep exited with code ${exitCode}`);
}

function parsed(json: string): { type?: string; data?: { path: Text; lines: Text; line_number: number } } {
  try {
    return JSON.parse(json);
  } catch {
    // readline may split a JSON message at a Unicode line separator. pi skips such pieces too.
    return {};
  }
}

function decoded(field: Text): string {
  return "text" in field ? field.text : Buffer.from(field.bytes, "base64").toString();
}

async function* inView(search: Search, view: ProjectView): AsyncGenerator<GrepLine> {
  const { pattern, path, isFolder, glob, ignoreCase, literal, context } = search;
  if (glob !== undefined) requirePlainGlob(glob);
  const lines = await view
    .grep(pattern, { path, glob, ignoreCase, literal, context, asRipgrep: true })
    .catch((error: unknown) => {
      // The view runs another copy of ripgrep, whose error may be worded differently from that of pi's copy.
      throw "code" in Object(error) ? error : new Boundary("ripgrep refuses the pattern");
    });
  // pi's rg memory-maps a single file, and so splits binary data into other lines than the view's rg does.
  if (!isFolder && isBinary(await view.read(path))) throw new Boundary("a binary file is searched live");
  for (const line of lines) {
    // How pi shows such a line depends on its line ending, which the view strips, and on Node's version.
    if (/\r$|[\u2028\u2029]/.test(line.text)) throw new Boundary("a matching line has an unusual line break");
    yield line;
  }
}

/** ripgrep transcodes UTF-16 that has a byte order mark. */
function isBinary(bytes: Buffer): boolean {
  return bytes.includes(0) && !["fffe", "feff"].includes(bytes.toString("hex", 0, 2));
}
