import { constants } from "node:fs";
import { dirname, isAbsolute, relative, resolve, sep } from "node:path";
import { Boundary, boundary, type DeniedCheck } from "../../base/boundary.ts";
import { isInside, shortPath } from "../../base/files/inside.ts";
import { mayAccess, type Node } from "../../base/files/node.ts";
import { folded, isRespelled } from "../../base/files/spelling.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import type { ReadFolders } from "../../policy/read-folders.ts";

export class OutsideProjectError extends Boundary {
  override readonly code = "outside-project";
  readonly path: string;

  constructor(path: string) {
    super(`${path} is outside the project`);
    this.path = path;
  }
}

export interface Guard {
  recorder: Recorder;
  denied: DeniedCheck;
  /** Where it may go outside the project. Never set for a tool that writes. */
  readFolders?: ReadFolders;
}

/** Where a path argument leads. */
export interface Place {
  /** Made absolute, but otherwise as the caller wrote it. */
  written: string;
  /** With symlinks resolved. */
  path: string;
  node: Node;
}

/** Resolves a path, observing each component, and throws a Boundary unless a file tool may go there. */
export function reach(guard: Guard, argument: string): Place {
  const { recorder, denied } = guard;
  const { root } = recorder.overlay;
  // Not normalised: `link/..` is the folder above the link's target.
  const written = isAbsolute(argument) ? argument : `${root}${sep}${argument}`;
  refuseDenied(denied, resolve(written));
  const { path, node } = recorder.resolve(written);
  refuseOutside(guard, path, { isFolder: node.kind === "dir" });
  refuseDenied(denied, path);
  // The overlay and the host's rules know a file by one name.
  for (let at = path; !isInside(at, root); at = dirname(at))
    if (isRespelled(at))
      throw boundary("not-the-same", `it is not clear which file ${shortPath(root, at)} means`);
  if (node.kind === "special")
    throw boundary("not-the-same", `${shortPath(root, path)} is not a regular file`);
  return { written, path, node };
}

export function refuseOutside(
  { recorder, readFolders }: Guard,
  path: string,
  what?: { isFolder: boolean },
): void {
  if (!isInside(recorder.overlay.root, path) && !readFolders?.has(path, what))
    throw new OutsideProjectError(path);
}

export function refuseDenied(denied: DeniedCheck, path: string): void {
  const reason = denied(path);
  if (reason !== undefined) throw boundary("denied-path", reason);
}

/** Throws a Boundary unless a write to this place can be applied with the effect that it would have live. */
export function checkWritable(recorder: Recorder, place: Place): void {
  const obstacle = writeObstacle(recorder, place);
  if (obstacle) throw boundary("not-the-same", `${shortPath(recorder.overlay.root, place.path)} ${obstacle}`);
}

function writeObstacle(recorder: Recorder, { written, path, node }: Place): string | undefined {
  const { root, entries } = recorder.overlay;
  const names = [written, path].flatMap((each) => relative(root, each).split(sep));
  if (names.some((name) => folded(name) === ".git")) return "is git's own";
  const mayWrite = (target: string): boolean => {
    const entry = entries.get(target);
    if (!entry || !("mode" in entry)) return mayAccess(target, constants.W_OK);
    return process.getuid?.() === 0 || (entry.mode & 0o200) !== 0;
  };
  if (!mayWrite(nearestPresent(recorder, dirname(path)).path)) return "is in a read-only folder";
  if (node.kind !== "file") return undefined;
  if (!mayWrite(path)) return "is read-only";
  if (node.mode & 0o6000) return "is a set-id program";
  if (node.source !== path) return undefined;
  if (node.stats.nlink > 1n) return "has other hard links";
  const me = process.getuid?.() ?? 0;
  return me === 0 || node.stats.uid === BigInt(me) ? undefined : "belongs to someone else";
}

/** The nearest thing that exists at or above a resolved path. */
export function nearestPresent(recorder: Recorder, path: string): { path: string; node: Node } {
  const node = recorder.look(path);
  const isTop = dirname(path) === path;
  return node.kind === "absent" && !isTop ? nearestPresent(recorder, dirname(path)) : { path, node };
}

/** Any failure of ours stops the speculation. Only its code is quoted: its message may name an overlay path. */
export function asBoundary(error: unknown, doing: string): Boundary {
  if (error instanceof Boundary) return error;
  const { code } = error as NodeJS.ErrnoException;
  return boundary("not-the-same", `could not ${code ? `${doing} (${code})` : doing}`, { cause: error });
}
