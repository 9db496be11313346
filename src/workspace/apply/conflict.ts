import { lstatSync } from "node:fs";
import { stampOf } from "../../overlay/observation.ts";

export type ConflictCause =
  "changed" | "git-lock" | "busy" | "hard-links" | "not-in-place" | "spelling" | "owner";

/** The real tree is not as the step needs it. The message follows the path's name. */
export class Conflict extends Error {
  readonly path: string;
  override readonly cause: ConflictCause;

  constructor(path: string, cause: ConflictCause = "changed", message = "has changed") {
    super(message);
    this.path = path;
    this.cause = cause;
  }
}

/** Notices an edit that is made while a step is being applied. */
export class Stamps {
  readonly #noted = new Map<string, string>();
  readonly #ours = new Set<string>();

  note(path: string): void {
    if (!this.#noted.has(path)) this.#noted.set(path, stampAt(path));
  }

  /** Call after writing, linking or renaming a file, which changes its stamp under each of its names. */
  adopt(path: string): void {
    this.#ours.add(stampAt(path));
  }

  check(path: string): void {
    const now = stampAt(path);
    if (now !== this.#noted.get(path) && (now === "absent" || !this.#ours.has(now))) throw new Conflict(path);
  }
}

function stampAt(path: string): string {
  const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return stats ? stampOf(stats) : "absent";
}
