import { isUtf8 } from "node:buffer";
import { diffArrays } from "diff";
import { eachOf } from "./losses/bag.ts";

/** The search takes time by the square of this. A count of edits, unlike a time limit, does not vary with load. */
const MAX_EDITS = 600;
const CONTEXT = 2;
const MAX_SHOWN_LINES = 1000;
const MAX_SHOWN_BYTES = 2000;
const LINE = /[^\n]*\n|[^\n]+/g;

export interface LineDiff {
  added: number;
  removed: number;
  /** Hunks as in a unified diff, each under "@@ line N". */
  lines: string[];
}

/** One file's lines, each byte as one character, and which of them the other file lacks. */
interface Side {
  lines: string[];
  changed: Uint8Array;
}

/** Compares lines by their bytes, line ends included, as git does. Undefined if too many have changed places. */
export async function lineDiff(old: Buffer, now: Buffer): Promise<LineDiff | undefined> {
  const before = await sideOf(old);
  const after = await sideOf(now);
  const from = await sharedLines(before, after);
  const to = await sharedLines(after, before);
  const parts = diffArrays(from, to, {
    comparator: (left, right) => before.lines[left] === after.lines[right],
    maxEditLength: MAX_EDITS,
  });
  if (!parts) return undefined;
  for (const { added, removed, value } of parts) {
    if (added || removed) for (const at of value) (added ? after : before).changed[at] = 1;
  }
  const count = ({ changed }: Side): number => changed.reduce((sum, flag) => sum + flag, 0);
  return { added: count(after), removed: count(before), lines: hunks(before, after) };
}

async function sideOf(bytes: Buffer): Promise<Side> {
  const lines: string[] = [];
  await eachOf(bytes.toString("latin1").matchAll(LINE), ([line]) => lines.push(line));
  return { lines, changed: new Uint8Array(lines.length) };
}

/** Marks the lines that occur nowhere in the other file, which leaves little to search, and gives the rest. */
async function sharedLines(side: Side, other: Side): Promise<number[]> {
  const known = new Set<string>();
  await eachOf(other.lines, (line) => known.add(line));
  const shared: number[] = [];
  await eachOf(side.lines.entries(), ([at, line]) => {
    if (known.has(line)) shared.push(at);
    else side.changed[at] = 1;
  });
  return shared;
}

function hunks(before: Side, after: Side): string[] {
  const shown: string[] = [];
  const isBeforeChange = ({ changed }: Side, at: number): boolean => {
    for (let near = at; near <= at + CONTEXT; near++) if (changed[near]) return true;
    return false;
  };
  let inHunk = false;
  let sinceChange = Infinity;
  for (let from = 0, to = 0; from < before.lines.length || to < after.lines.length; ) {
    if (shown.length >= MAX_SHOWN_LINES) return [...shown, "(the rest is not shown)"];
    const sign = before.changed[from] ? "-" : after.changed[to] ? "+" : " ";
    sinceChange = sign === " " ? sinceChange + 1 : 0;
    const isShown: boolean =
      sinceChange <= CONTEXT || isBeforeChange(before, from) || isBeforeChange(after, to);
    if (isShown && !inHunk) shown.push(`@@ line ${to + 1}`);
    if (isShown) shown.push(sign + decoded((sign === "-" ? before.lines[from] : after.lines[to]) ?? ""));
    inHunk = isShown;
    if (sign !== "+") from++;
    if (sign !== "-") to++;
  }
  return shown;
}

/** A line that is not UTF-8 is shown as Latin-1, so that it differs from a garbled copy of itself. */
function decoded(line: string): string {
  const bytes = Buffer.from(line.replace(/\n$/, ""), "latin1");
  const text = bytes.toString(isUtf8(bytes) ? "utf8" : "latin1", 0, MAX_SHOWN_BYTES);
  return bytes.length > MAX_SHOWN_BYTES ? `${text}…` : text;
}
