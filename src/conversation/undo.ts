import { dirname, relative } from "node:path";
import { messageOf } from "../base/error.ts";
import { shortPath } from "../base/files/inside.ts";
import { cachesIn } from "../workspace/losses/caches.ts";
import { MAX_STEP_BYTES } from "../workspace/undo/limits.ts";
import type { LogEntry, UndoLog } from "../workspace/undo/log.ts";
import type { Obstacle, Restore } from "../workspace/undo/review.ts";
import type { Candidate, Undone } from "../workspace/undo/undo.ts";
import { counted } from "./accounts/tally.ts";
import { line, type PreviewLine } from "./screen/preview.ts";

export interface Undo {
  /** What would be restored and which calls ran live, or why nothing can be. */
  lines: PreviewLine[];
  /** Checks again and restores, all or none. Resolves to what happened. Left out if there is nothing to confirm. */
  confirm?(): Promise<PreviewLine[]>;
}

const INDENT = "    ";
const MAX_LISTED = 12;
const NOT_REWOUND = "The conversation is not rewound: tell the model what you undid.";
const GO_ON = "Undo again to go to the one before.";

const OBSTACLES: Record<Obstacle["cause"], string> = {
  changed: "has changed since",
  new: "is new, in a folder that would be removed",
  committed: "has changed since: there is a later commit or checkout",
  pruned: "no longer has all the objects of its earlier state",
  unsaved: `was not saved: the step replaced more than ${MAX_STEP_BYTES >> 20} MB, too large to undo`,
  lost: "has no saved copy any more",
};

/** Says what undoing the last Tab or yes would do. Changes no file before `confirm`. Never rejects. */
export async function undo(log: UndoLog): Promise<Undo> {
  try {
    // Loaded on demand, to keep the schema library out of start-up.
    const { carryOut, latest } = await import("../workspace/undo/undo.ts");
    const found = await latest(log);
    if (!found)
      return { lines: [line("plain", "Nothing to undo. What a Tab or a yes applies is kept for a day.")] };
    const { entry, restores, obstacles } = found;
    if (obstacles.length > 0) {
      const isFinal = obstacles.some(({ cause }) => cause === "unsaved");
      if (isFinal) log.pass(entry);
      const lines = [...refusal(entry, obstacles), ...beyondUndo(found)];
      return { lines: isFinal ? [...lines, line("faint", GO_ON)] : lines };
    }
    if (restores.length === 0) {
      log.pass(entry);
      const heading = line("heading", `Nothing to put back for ${nameOf(entry)}.`);
      return { lines: [heading, ...beyondUndo(found), line("faint", GO_ON)] };
    }
    let confirmed: Promise<PreviewLine[]> | undefined;
    return {
      lines: [
        line("heading", `Undoing ${nameOf(entry)} will:`),
        ...restoreLines(restores, log.root),
        ...beyondUndo(found),
        line("faint", NOT_REWOUND),
      ],
      confirm() {
        confirmed ??= carryOut(log, found).then((undone) => outcome(found, undone), failure);
        return confirmed;
      },
    };
  } catch (error) {
    return { lines: failure(error) };
  }
}

function outcome(shown: Candidate, undone: Undone): PreviewLine[] {
  switch (undone.kind) {
    case "applied":
      return [
        line("heading", `Undid ${nameOf(shown.entry)}.`),
        ...beyondUndo(shown),
        line("faint", NOT_REWOUND),
      ];
    case "refused":
      return refusal(shown.entry, undone.review.obstacles);
    case "superseded":
      return failure("more has happened since this was shown. Undo again to see what it would do now");
    default:
      return failure(undone.reason);
  }
}

function failure(why: unknown): PreviewLine[] {
  return [line("removed", `Nothing was undone: ${messageOf(why)}.`)];
}

function refusal(entry: LogEntry, obstacles: readonly Obstacle[]): PreviewLine[] {
  // A moved file's bytes are "lost" when the file changes at its new place, and that change is the news.
  const changed = obstacles.filter(({ cause }) => cause !== "lost");
  const texts = (changed.length > 0 ? changed : obstacles).map(
    ({ path, cause }) => `${shortPath(entry.record.root, path)} ${OBSTACLES[cause]}`,
  );
  return [line("heading", `Cannot undo ${nameOf(entry)}. Nothing was changed.`), ...listed("removed", texts)];
}

function restoreLines(restores: readonly Restore[], root: string): PreviewLine[] {
  const gone = new Set(
    restores.flatMap(({ path, entry, now }) => (isWhole(entry.kind, now.kind) ? path : [])),
  );
  const cacheOf = cachesIn(root);
  const files: string[] = [];
  const repositories: string[] = [];
  const caches: string[] = [];
  const inside = new Map<string, number>();
  const topOf = (path: string): string => (gone.has(dirname(path)) ? topOf(dirname(path)) : path);
  for (const { path, entry, now } of restores) {
    const top = topOf(path);
    if (top !== path && entry.kind !== "dir" && now.kind !== "dir")
      inside.set(top, (inside.get(top) ?? 0) + 1);
  }
  for (const { path, entry, now, git } of restores.toSorted((a, b) => (a.path < b.path ? -1 : 1))) {
    if (topOf(path) !== path) continue;
    const cache = cacheOf(path);
    if (git)
      repositories.push(
        gitWords(relative(git.folder, path), shortPath(root, git.folder), entry.kind === "absent"),
      );
    else if (cache && cache !== path) caches.push(`put back the cache ${shortPath(root, cache)}`);
    else {
      const verb = entry.kind === "absent" ? "remove" : now.kind === "absent" ? "bring back" : "restore";
      const content = gone.has(path) ? ` (a folder with ${counted(inside.get(path) ?? 0, "file")})` : "";
      (cache ? caches : files).push(`${verb} ${shortPath(root, path)}${content}`);
    }
  }
  // In this order a branch comes before the index, and git's other records last.
  return [files, repositories.sort().reverse(), caches].flatMap((texts) => listed("plain", texts));
}

/** Whether a folder is made or removed, with all that is in it. */
function isWhole(old: string, now: string): boolean {
  return (old === "dir") !== (now === "dir");
}

function gitWords(name: string, folder: string, isRemoved: boolean): string {
  const where = folder === ".git" ? "" : ` in ${folder}`;
  const [, kind, ref] = /^refs.(heads|tags).(.+)/.exec(name) ?? [];
  if (ref) {
    const what = `${kind === "tags" ? "tag" : "branch"} ${ref}${where}`;
    // Without its own file, a ref may still be in `packed-refs`.
    return `put the ${what} back ${isRemoved ? "as it was before" : "on its earlier commit"}`;
  }
  if (name === "index") return `put back what was staged${where}`;
  if (name === "HEAD") return `put HEAD${where} back`;
  return `put back git's own records${where}`;
}

function beyondUndo({ entry: { record }, leftCaches }: Candidate): PreviewLine[] {
  const caches = leftCaches.map((path) => shortPath(record.root, path));
  return [
    ...(record.live.length > 0 ? [line("heading", "These calls ran live, and are beyond undo:")] : []),
    ...listed("plain", record.live),
    ...(caches.length > 0
      ? [
          line(
            "faint",
            "Caches and build output that have changed since, or were not saved, stay as they are:",
          ),
        ]
      : []),
    ...listed("faint", caches),
  ];
}

function nameOf({ record, isInherited }: LogEntry): string {
  const name = record.label ? `"${record.label}"` : "the last change";
  return isInherited ? `${name} (from an earlier conversation)` : name;
}

function listed(tone: PreviewLine["tone"], all: readonly string[]): PreviewLine[] {
  const texts = [...new Set(all)];
  const lines = texts.slice(0, MAX_LISTED).map((text) => line(tone, INDENT + text));
  if (texts.length > MAX_LISTED)
    lines.push(line("faint", `${INDENT}… and ${texts.length - MAX_LISTED} more`));
  return lines;
}
