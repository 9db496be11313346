import { readdirSync, renameSync } from "node:fs";
import { isAbsolute, join, resolve, sep } from "node:path";
import { Boundary, boundary } from "../../base/boundary.ts";
import { isInside, shortPath } from "../../base/files/inside.ts";
import {
  type HostTool,
  PATH_ARGS,
  type ToolCall,
  type ToolContext,
  type ToolResult,
} from "../../base/host.ts";
import type { OverlayFs } from "../overlay-fs.ts";
import { asBoundary, type Guard, type Place, reach, refuseDenied } from "../view/access.ts";
import { MAX_FILE_BYTES } from "../view/view.ts";
import { Copies } from "./copies.ts";
import { withRealPaths } from "./real-paths.ts";
import { isOverlaid, type Reach, survey } from "./survey.ts";

type Args = Record<string, unknown>;
type FileToolKind = "read" | "search" | "lsp" | "write";

/**
 * Points a write tool's path arguments at the overlay, in place, and returns `args`. Pass a copy if `args`
 * belongs to the conversation. Rejects, changing nothing, if there is no path or a path cannot be redirected.
 */
export async function rewritePathArgs(
  args: Args,
  overlayFs: Pick<OverlayFs, "redirectWrite">,
  pathArgs: readonly string[] = PATH_ARGS,
): Promise<Args> {
  const redirected = new Map<string, string>();
  for (const path of requirePaths(args, pathArgs)) redirected.set(path, await overlayFs.redirectWrite(path));
  return replacePaths(args, pathArgs, (path) => redirected.get(path) ?? path);
}

/** Points a read tool's path arguments at the overlay's copy where it has one, in place, and returns `args`. */
export function resolveReadPaths(
  args: Args,
  overlayFs: Pick<OverlayFs, "resolveReadPath">,
  pathArgs: readonly string[] = PATH_ARGS,
): Args {
  return replacePaths(args, pathArgs, (path) => overlayFs.resolveReadPath(path));
}

/** Runs a tool that opens paths itself as one step of a speculation. Rejects with a Boundary, or on abort. */
export async function runWithRewrittenPaths(
  tool: HostTool,
  kind: FileToolKind,
  call: ToolCall,
  context: ToolContext,
  guard: Guard,
): Promise<ToolResult> {
  const { signal } = context;
  const step: Step = {
    call,
    guard,
    signal,
    pathArgs: tool.pathArgs ?? PATH_ARGS,
    copies: new Copies(guard),
    aliases: new Map(),
  };
  const real = <T>(value: T): T =>
    withRealPaths(value, guard.recorder.overlay.root, step.copies, step.aliases);
  try {
    const args = await PREPARE[kind](step, structuredClone(call.args));
    signal.throwIfAborted();
    const answer = await tool.execute({ ...call, args }, context).catch((error: unknown) => {
      if (!(error instanceof Boundary))
        throw boundary("failed", `${call.name} failed: ${real(String(error))}`);
      throw real(error.message) === error.message ? error : new Boundary(real(error.message));
    });
    signal.throwIfAborted();
    if (step.copies.mirror && answer.isError && CONFINED.test(answer.text)) {
      throw boundary("blind-tool", `${call.name} will not work on a copy outside the project`);
    }
    const result = real(answer);
    if (kind === "write") await recordChanges(step);
    return result;
  } catch (error) {
    signal.throwIfAborted();
    throw asBoundary(error, `run ${call.name} on the overlay`);
  }
}

interface Step {
  call: ToolCall;
  guard: Guard;
  signal: AbortSignal;
  pathArgs: readonly string[];
  copies: Copies;
  /** From a rewritten argument to the one that the model gave. */
  aliases: Map<string, string>;
}

/** How tools that keep to the project refuse a path. A live run would not have given that error. */
const CONFINED =
  /\b(outside|(within|inside) (one of )?the|not (in|within|inside|under|allowed)|access denied|escapes)\b/i;

const PREPARE: Record<FileToolKind, (step: Step, args: Args) => Promise<Args>> = {
  async read(step, args) {
    const { recorder } = step.guard;
    const redirected = new Map<string, string>();
    for (const path of requirePaths(args, step.pathArgs)) {
      const place = placeOf(step, path);
      if (place.node.kind === "dir" || !isOverlaid(recorder, place)) {
        await survey(step.guard, place, EVERYTHING, step.signal);
      } else redirected.set(path, standIn(step, path, (await step.copies.of(place)).location));
    }
    return resolveReadPaths(args, { resolveReadPath: (path) => redirected.get(path) ?? path }, step.pathArgs);
  },
  write(step, args) {
    const redirectWrite = async (path: string): Promise<string> => {
      placeOf(step, path);
      return standIn(step, path, (await step.copies.forWriting(path)).location);
    };
    return rewritePathArgs(args, { redirectWrite }, step.pathArgs);
  },
  async search(step, args) {
    const extent = searchReach(step);
    const paths = pathsIn(args, step.pathArgs);
    for (const path of paths.length > 0 ? paths : [""]) {
      const place = placeOf(step, path);
      // A grep's pattern is a regular expression, in which dots and slashes lead nowhere.
      refuseEscapes(step, place.path, extent === EVERYTHING ? ["pattern", "query", "regex"] : []);
      await survey(step.guard, place, extent, step.signal);
    }
    return args;
  },
  async lsp(step, args) {
    const { root, entries } = step.guard.recorder.overlay;
    if (entries.size > 0) throw boundary("blind-tool", "the language server cannot see the edits");
    refuseEscapes(step, root, []);
    for (const path of pathsIn(args, step.pathArgs)) placeOf(step, path);
    for (const text of otherTexts(step, [])) refuseDenied(step.guard.denied, resolve(root, text));
    await survey(step.guard, placeOf(step, ""), SOURCES, step.signal);
    return args;
  },
};

const EVERYTHING: Reach = { deep: true, quotes: () => true };
const NAMES: Reach = { deep: true, quotes: () => false };
const ONE_FOLDER: Reach = { deep: false, quotes: () => false };
/** Any source file can change a language server's answer or be quoted in it. Keys and dotenv files are not source. */
const SOURCES: Reach = {
  deep: true,
  quotes: (path) => !/[\\/]\.(env(\.(local|development|production|test))*|npmrc)$|\.(pem|key)$/.test(path),
  skips: ({ name }) => name === ".git",
};

const LISTERS = ["ls", "list_directory", "list_dir"];
const NAME_FINDERS = [...LISTERS, "glob", "find", "find_files", "list_files"];
/** Any other argument may ask a lister to recurse. */
const LISTING_OPTIONS = ["ignore", "limit", "respect_git_ignore", "file_filtering_options"];

function searchReach({ call, pathArgs }: Step): Reach {
  const name = call.name.toLowerCase();
  const isPlain = Object.keys(call.args).every(
    (key) => pathArgs.includes(key) || LISTING_OPTIONS.includes(key),
  );
  if (LISTERS.includes(name) && isPlain) return ONE_FOLDER;
  return NAME_FINDERS.includes(name) ? NAMES : EVERYTHING;
}

/** A glob that starts at the root or at home, or climbs, also where braces, classes or escapes spell the dots. */
const ESCAPES =
  /(^|[{,\s])([/\\~]|[a-z]:[/\\])|(^|[/\\{,\s])\.(\.([/\\{},\s]|$)|\{)|[{,]\.[,}]|\[\.\]|\.\\\./i;

function refuseEscapes(step: Step, folder: string, exempt: readonly string[]): void {
  for (const text of otherTexts(step, exempt)) {
    if (ESCAPES.test(isInside(folder, text) ? text.slice(folder.length + 1) : text)) {
      throw boundary(
        "blind-tool",
        `an argument of ${step.call.name} may lead outside the folder that it searches`,
      );
    }
  }
}

function otherTexts({ call, pathArgs }: Step, exempt: readonly string[]): string[] {
  return Object.entries(call.args)
    .flatMap(([key, value]) => (pathArgs.includes(key) || exempt.includes(key) ? [] : [value].flat()))
    .filter((value) => typeof value === "string");
}

function placeOf({ guard }: Step, path: string): Place {
  const { root } = guard.recorder.overlay;
  const place = reach(guard, path);
  // Tools trim, expand, glob and normalise a path in their own ways; we must know which file they will open.
  const isUnclear =
    /^([~@\s]|file:)|\s$/.test(path) ||
    (place.node.kind === "absent" && /[*?{\\$]/.test(path.replaceAll(sep, "/"))) ||
    (path.includes("..") && reach(guard, resolve(root, path)).path !== place.path);
  if (isUnclear) throw boundary("not-the-same", `it is not clear which file ${JSON.stringify(path)} means`);
  if (place.node.kind === "file" && place.node.stats.size > MAX_FILE_BYTES) {
    throw boundary("too-large", `${shortPath(root, place.path)} is over ${MAX_FILE_BYTES >> 20} MB`);
  }
  return place;
}

/**
 * The argument to give the tool for `path`. A relative path is marked with `/./`, which survives only if the
 * tool echoes it unresolved. So the output can be mapped back to the relative or the absolute form, as live.
 */
function standIn({ copies, aliases }: Step, path: string, location: string): string {
  if (isAbsolute(path)) return location;
  const marked = `${copies.mirror}${sep}.${location.slice(copies.mirror?.length)}`;
  aliases.set(marked, path);
  return marked;
}

async function recordChanges({ call, copies, guard: { recorder } }: Step): Promise<void> {
  const expected = [...copies.made.values()].map(({ location }) => location);
  const { mirror } = copies;
  if (mirror === undefined) return;
  for (const name of readdirSync(mirror, { recursive: true, encoding: "utf8" })) {
    if (!expected.some((location) => isInside(join(mirror, name), location))) {
      throw boundary("blind-tool", `${call.name} also wrote ${name}`);
    }
  }
  for (const { path, entry } of await copies.changes()) {
    if (entry.kind !== "file") {
      recorder.change(path, entry);
      continue;
    }
    // Moved out of the tool's reach, in case it kept the path.
    const blob = recorder.overlay.scratch.newPath();
    renameSync(entry.blob, blob);
    recorder.change(path, { ...entry, blob });
  }
}

function pathsIn(args: Args, pathArgs: readonly string[]): string[] {
  const values = pathArgs.flatMap((name) => args[name] ?? []).filter((value) => value !== "");
  if (values.every((value) => typeof value === "string")) return values;
  throw boundary("blind-tool", "a path argument is not text");
}

function requirePaths(args: Args, pathArgs: readonly string[]): string[] {
  const paths = pathsIn(args, pathArgs);
  if (paths.length === 0)
    throw boundary("blind-tool", "the call has no path argument to point at the overlay");
  return paths;
}

function replacePaths(args: Args, pathArgs: readonly string[], replace: (path: string) => string): Args {
  const replaced = (value: unknown): unknown => (typeof value === "string" && value ? replace(value) : value);
  for (const name of pathArgs) {
    const value = args[name];
    if (value !== undefined) args[name] = Array.isArray(value) ? value.map(replaced) : replaced(value);
  }
  return args;
}
