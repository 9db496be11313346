import { posix } from "node:path";
import type { Change, Entry } from "../base/files/change.ts";
import { type Node, realNode } from "../base/files/node.ts";
import { timeSlicer } from "../base/files/slices.ts";
import { whySecret } from "../policy/secrets.ts";
import { isUsersFile, nameOf } from "../policy/users-files.ts";
import { lineDiff } from "./line-diff.ts";
import { cachesIn } from "./losses/caches.ts";
import { beginsWith, bytesOf, isBinary } from "./losses/content.ts";
import { contentAt } from "./losses/future-tree.ts";
import { remadeKind } from "./losses/remade.ts";

/** Past these, files are given by their sizes. */
const MAX_COUNTED_FILES = 1000;
const MAX_COUNTED_BYTES = 32 * 1024 * 1024;
/** Past this many, files have counts but no hunks. */
const MAX_SHOWN_FILES = 50;
const MAX_PLACES = 5;
const HIDDEN = "(content not shown: it may hold a secret)";

export interface FileChange {
  /** Relative to the project. */
  path: string;
  kind: "added" | "removed" | "modified";
  /** Lines, as git counts them. Undefined for a binary file, and where there are too many to compare. */
  counts: { added: number; removed: number } | undefined;
  bytes: { before: number; after: number };
  /** Unified diff hunks, or one line saying why there are none. */
  lines: string[];
}

export interface Comparison {
  root: string;
  /** Changes that come first, and have yet to reach the real tree. */
  earlier: readonly Change[];
  /** Whether a file's content must stay off the screen. */
  isSecret(path: string): boolean;
  /** Whether a file tool wrote the file, which then counts even among caches. */
  isEdited(path: string): boolean;
}

export interface NetChanges {
  /** People's files come before what builds write. */
  files: FileChange[];
  /** Where else files change, such as `.git/hooks`, `node_modules` or `~/.cache/pip`. */
  others: string[];
}

/** How the files would differ after the changes `made`, which are in the order of their steps. */
export async function netChanges(made: readonly Change[], comparison: Comparison): Promise<NetChanges> {
  const { root } = comparison;
  const base = byPath(comparison.earlier);
  const own: [path: string, after: Entry][] = [];
  const built: typeof own = [];
  const places = new Set<string>();
  const cacheOf = cachesIn(root);
  const pause = timeSlicer();
  for (const [path, after] of byPath(made)) {
    await pause();
    if (!isLeaf(after) && !isLeaf(base.get(path) ?? realNode(path))) continue;
    const name = nameOf(path, root);
    const isEdited = comparison.isEdited(path);
    const cache = isEdited ? undefined : cacheOf(path);
    if (!isUsersFile(path, root)) places.add(placeOf(name));
    else if (cache) places.add(nameOf(cache, root));
    else (!isEdited && remadeKind(name) ? built : own).push([path, after]);
  }

  const files: FileChange[] = [];
  let budget = MAX_COUNTED_BYTES;
  for (const [path, after] of [...own, ...built]) {
    await pause();
    const before = base.get(path) ?? realNode(path);
    const mode = modeChange(before, after);
    if (mode.length === 0 && (await isSame(before, after))) continue;
    const bytes = { before: sizeOf(before), after: sizeOf(after) };
    const fits = files.length < MAX_COUNTED_FILES && bytes.before + bytes.after <= budget;
    if (fits) budget -= bytes.before + bytes.after;
    const { counts, lines } = fits ? await compared(before, after) : uncounted("(too large to compare)");
    const shown = files.length < MAX_SHOWN_FILES ? lines : [];
    const isHidden = counts && shown.length > 0 && (comparison.isSecret(path) || holdsSecret(shown));
    const kind = !isLeaf(before) ? "added" : isLeaf(after) ? "modified" : "removed";
    files.push({
      path: nameOf(path, root),
      kind,
      counts,
      bytes,
      lines: [...mode, ...(isHidden ? [HIDDEN] : shown)],
    });
  }
  return { files, others: fewOf([...places].sort()) };
}

type Compared = Pick<FileChange, "counts" | "lines">;

async function compared(before: Node | Entry, after: Entry): Promise<Compared> {
  const old = await contentOf(before).catch(() => undefined);
  const now = await contentOf(after).catch(() => undefined);
  if (!old || !now) return uncounted("(cannot be read)");
  if (isBinary(old) || isBinary(now)) return uncounted("(binary)");
  const diff = await lineDiff(old, now);
  if (!diff) return uncounted("(too many changes to compare)");
  return { counts: { added: diff.added, removed: diff.removed }, lines: diff.lines };
}

function uncounted(why: string): Compared {
  return { counts: undefined, lines: [why] };
}

/** Each version is checked by itself, as a secret may span lines. */
function holdsSecret(lines: readonly string[]): boolean {
  return ["+", "-"].some((other) => {
    const version = lines.filter((line) => !line.startsWith(other)).map((line) => line.slice(1));
    return whySecret(version.join("\n"), process.env) !== undefined;
  });
}

/** Git's records as `.git`, and anything else two folders deep. */
function placeOf(name: string): string {
  const git = /^(.*\/)?\.git\/(hooks(?=\/)|config$)?/.exec(name)?.[0];
  if (git) return git.replace(/\/$/, "");
  const isOutside = /^~?\//.test(name);
  return posix
    .dirname(name)
    .split("/")
    .slice(0, isOutside ? 3 : 2)
    .join("/");
}

function fewOf(places: string[]): string[] {
  if (places.length <= MAX_PLACES) return places;
  // What git runs or obeys must not be among those that are left out.
  const isGits = (place: string): number => Number(/\.git\/(hooks|config)$/.test(place));
  const first = places.toSorted((a, b) => isGits(b) - isGits(a)).slice(0, MAX_PLACES - 1);
  return [...first, `${places.length - first.length} more places`];
}

function byPath(changes: readonly Change[]): Map<string, Entry> {
  return new Map(changes.map(({ path, entry }) => [path, entry]));
}

function isLeaf({ kind }: Node | Entry): boolean {
  return kind === "file" || kind === "symlink";
}

function modeChange(before: Node | Entry, after: Entry): string[] {
  if (before.kind !== "file" || after.kind !== "file" || before.mode === after.mode) return [];
  return [`mode ${before.mode.toString(8)} → ${after.mode.toString(8)}`];
}

async function isSame(before: Node | Entry, after: Entry): Promise<boolean> {
  if (before.kind === "symlink" && after.kind === "symlink") return before.target === after.target;
  const old = fileOf(before);
  const now = fileOf(after);
  if (!old || !now || old.size !== now.size) return false;
  // A larger file is compared by its ends only, which cannot show that it is the same.
  return old.size <= MAX_COUNTED_BYTES && beginsWith(now, old).catch(() => false);
}

function fileOf(node: Node | Entry): ReturnType<typeof contentAt> {
  if (node.kind !== "file") return undefined;
  return contentAt("blob" in node ? node.blob : node.source);
}

function sizeOf(node: Node | Entry): number {
  return fileOf(node)?.size ?? 0;
}

async function contentOf(node: Node | Entry): Promise<Buffer> {
  if (node.kind === "symlink") return Buffer.from(`link to ${node.target}\n`);
  const file = fileOf(node);
  return file ? bytesOf(file) : Buffer.alloc(0);
}
