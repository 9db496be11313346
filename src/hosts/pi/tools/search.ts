import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import {
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  DEFAULT_MAX_BYTES,
  type ExtensionToolContext,
  truncateLine,
} from "@earendil-works/pi-coding-agent";
import picomatch from "picomatch";
import { Boundary } from "../../../base/boundary.ts";
import { isInside } from "../../../base/files/inside.ts";
import { timeSlicer } from "../../../base/files/slices.ts";
import type { ProjectView, ToolContext } from "../../../base/host.ts";
import type { Definition } from "./registry.ts";

const DEFAULT_MATCHES = 100;
const LONG_LINES = "\n\n[Some lines truncated to 500 chars. Use read tool to see full lines]";
/** Which results make the cut is up to the threads of rg and fd. */
const TOO_MANY = "a search that reaches its limit runs live";

/** pi's grep takes no operations that could show it the overlay, so its words are imitated here. */
export function grep({ cwd }: { cwd: string }, { view }: ToolContext): Definition {
  const tool = createGrepToolDefinition(cwd);
  const execute: typeof tool.execute = async (_id, input, _signal, _onUpdate, ctx) => {
    const { pattern, ignoreCase, literal, limit = DEFAULT_MATCHES } = input;
    const path = await lookUp(input.path, view, cwd, ctx);
    const glob = input.glob?.replace(/(?<=^!?)(\.\/)+/, "");
    const context = Math.min(input.context ?? 0, Number.MAX_SAFE_INTEGER);
    const lines = await view.grep(pattern, { path, glob, ignoreCase, literal, context, asRipgrep: true });
    if (lines.filter(({ isMatch }) => isMatch).length > Math.max(1, limit)) throw new Boundary(TOO_MANY);

    const rows = lines.map((found) => {
      const mark = found.isMatch ? ":" : "-";
      const name = relative(path, found.path).replaceAll(sep, "/");
      const shown = name === "" || name.startsWith("..") ? basename(found.path) : name;
      return `${shown}${mark}${found.line}${mark} ${truncateLine(found.text).text}`;
    });
    const found = rows.join("\n") || "No matches found";
    if (Buffer.byteLength(found) > DEFAULT_MAX_BYTES) throw new Boundary(TOO_MANY);
    const notice = lines.some(({ text }) => truncateLine(text).wasTruncated) ? LONG_LINES : "";
    return { content: [{ type: "text", text: found + notice }], details: undefined };
  };
  return { ...tool, execute } as Definition;
}

/** pi does not export how it finds the entry that a path means, but its ls hands the outcome to `stat`. */
async function lookUp(
  given: string | undefined,
  view: ProjectView,
  cwd: string,
  ctx: ExtensionToolContext,
): Promise<string> {
  let found = cwd;
  const operations = {
    exists: async (path: string) => (await view.stat(path)) !== undefined,
    stat(path: string) {
      found = path;
      return { isDirectory: () => true };
    },
    readdir: () => [],
  };
  await createLsToolDefinition(cwd, { operations }).execute("", { path: given }, undefined, undefined, ctx);
  return found;
}

/** pi's find, given what fd would list on the overlay. */
export function find({ cwd }: { cwd: string }, { view }: ToolContext): Definition {
  async function glob(pattern: string, folder: string): Promise<string[]> {
    const requireGit = await inRepository(folder, cwd, view);
    const matches = matcher(pattern.replace(/^(\.\/)+/, ""), folder);
    const pause = timeSlicer();
    const found: string[] = [];
    for (const path of await view.glob("*", { path: folder, asFd: { requireGit } })) {
      const within = path.slice(join(folder, sep).length).replaceAll(sep, "/");
      if (matches(within.replace(/\/$/, ""))) found.push(within);
      await pause();
    }
    return found;
  }
  const exists = async (path: string): Promise<boolean> => (await view.stat(path))?.kind === "dir";
  const tool = createFindToolDefinition(cwd, { operations: { exists, glob } });
  const execute: typeof tool.execute = async (...args) => {
    const result = await tool.execute(...args).catch(() => {
      throw new Boundary("a find that fails runs live");
    });
    if (result.details) throw new Boundary(TOO_MANY);
    return result;
  };
  return { ...tool, execute } as Definition;
}

/** Above the project, where the view ends, the disk is asked. The search observes each `.git` there. */
async function inRepository(folder: string, project: string, view: ProjectView): Promise<boolean> {
  const git = join(folder, ".git");
  if (isInside(project, folder) ? await view.stat(git) : existsSync(git)) return true;
  return dirname(folder) !== folder && inRepository(dirname(folder), project, view);
}

/** Like fd: matches the name if the pattern has no slash, and ignores case if it has no capital. */
function matcher(pattern: string, folder: string): (within: string) => boolean {
  const glob = (pattern || "*").replace(/[()|+]/g, "\\$&").replace(/\/\*\*$/, "/**/*");
  const matches = picomatch(glob, { dot: true, nonegate: true, nocase: pattern === pattern.toLowerCase() });
  if (isAbsolute(pattern)) return (within) => matches(join(folder, within));
  return (within) => matches(pattern.includes("/") ? within : basename(within));
}

export function isSearch(tool: string): boolean {
  return tool === "grep" || tool === "find";
}
