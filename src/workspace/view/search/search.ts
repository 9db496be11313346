import { join, resolve, sep } from "node:path";
import type { GlobOptions, GrepLine, GrepOptions } from "../../../base/host.ts";
import { type Guard, type Place, refuseDenied, refuseOutside } from "../access.ts";
import { type GlobRule, parseGlobRule } from "./glob-rule.ts";
import { PatternError, ripgrep, type SearchedFile } from "./ripgrep.ts";
import { observeFile, type WalkEntry, type WalkOptions, walk } from "./walk.ts";

export interface SearchScope extends Guard {
  signal: AbortSignal;
  /** Go into `.git` too, as `rg --hidden` does. Any git command then makes the answer stale. */
  searchGit?: boolean;
}

/** As in ripgrep, a pattern with no slash matches a name at any depth. */
export async function globFolder(
  scope: SearchScope,
  top: Place,
  pattern: string,
  { asFd, asRipgrep }: GlobOptions,
): Promise<string[]> {
  if (asRipgrep) {
    const files: string[] = [];
    for await (const { path, kind } of searched(scope, top, pattern, { from: top.path, inGit: false }))
      if (kind === "file") files.push(asAsked(top, path));
    return files;
  }
  const prefix = `${resolve(top.written).replaceAll(sep, "/")}/`;
  const rule = parsePattern(
    pattern.startsWith(prefix) ? pattern.slice(prefix.length - 1) : pattern.replace(/^\.\//, "/"),
  );
  const admits = (entry: WalkEntry): boolean => {
    if (entry.ignored || (!asFd && isLeftOut(scope, entry))) return false;
    const path = within(top.path, entry.path);
    if (entry.kind === "dir") return rule.negated ? !rule.matches(path, true) : rule.reaches(path);
    return rule.matches(path, false) !== rule.negated;
  };
  const paths: string[] = [];
  for await (const { path, kind } of walkWithin(scope, top, { admits, asFd })) {
    if (kind !== "dir") {
      if (asFd || kind === "file") paths.push(asAsked(top, path));
    } else if (asFd && rule.matches(within(top.path, path), true) !== rule.negated)
      paths.push(asAsked(top, path) + sep);
  }
  return paths;
}

export async function grepPlace(
  scope: SearchScope,
  top: Place,
  pattern: string,
  options: GrepOptions,
): Promise<GrepLine[]> {
  const skipBinary = top.node.kind === "dir";
  const files: SearchedFile[] = [];
  const from = options.asRipgrep ? top.path : scope.recorder.overlay.root;
  const inGit = Boolean(options.asRipgrep || scope.searchGit);
  const entries = skipBinary
    ? searched(scope, top, options.glob, { from, inGit })
    : [{ path: top.path, kind: "file" }];
  for await (const { path, kind } of entries) {
    if (kind !== "file") continue;
    const shown = asAsked(top, path);
    for (const name of new Set([path, shown])) refuseDenied(scope.denied, name);
    files.push({ path: shown, source: await observeFile(scope.recorder, path) });
  }
  return ripgrep(files, { ...options, pattern, skipBinary, signal: scope.signal });
}

/** As with `rg --glob` run in the folder `from`, a glob outranks the ignore files. */
function searched(
  scope: SearchScope,
  top: Place,
  glob: string | undefined,
  { from, inGit }: { from: string; inGit: boolean },
): AsyncIterable<WalkEntry> {
  const rule = glob ? parsePattern(glob) : undefined;
  const admits = (entry: WalkEntry): boolean => {
    if (entry.name === ".git" && !inGit) return false;
    if (!rule) return !entry.ignored;
    const path = within(from, entry.path);
    const isFolder = entry.kind === "dir";
    if (rule.matches(path, isFolder)) return !rule.negated;
    return !entry.ignored && (rule.negated || (isFolder && rule.reaches(path)));
  };
  return walkWithin(scope, top, { admits });
}

/** A search that starts outside the project may come to a folder that has not been read in. */
async function* walkWithin(
  scope: SearchScope,
  top: Place,
  options: Omit<WalkOptions, "signal">,
): AsyncGenerator<WalkEntry> {
  for await (const entry of walk(scope.recorder, top.path, { ...options, signal: scope.signal })) {
    if (entry.kind === "dir") refuseOutside(scope, entry.path, { isFolder: true });
    yield entry;
  }
}

function isLeftOut(scope: SearchScope, entry: WalkEntry): boolean {
  return entry.name === ".git" && !scope.searchGit;
}

function parsePattern(glob: string): GlobRule {
  try {
    return parseGlobRule(glob);
  } catch {
    throw new PatternError(`error parsing glob '${glob}'`);
  }
}

function within(folder: string, path: string): string {
  return path.slice(join(folder, sep).length).replaceAll(sep, "/");
}

/** A search through a symlink answers with paths through it. */
function asAsked(top: Place, path: string): string {
  const asked = top.written.split(sep).includes("..") ? top.path : top.written;
  return resolve(asked, within(top.path, path));
}
