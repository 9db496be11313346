import { dirname } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import type { Touch } from "./accesses.ts";
import type { Syscall } from "./syscall.ts";

/**
 * Follows the files that were there before a command through its renames and links. A layer cannot tell:
 * there, a file that was written in place, one that was moved and a new one look alike.
 */
export class Origins {
  /** For each file that was renamed or linked: from its new path to its path before the command. */
  readonly #renamed = new Map<string, string>();
  /** Every folder above a key of `#renamed`. */
  readonly #folders = new Set<string>();
  /** Where the overlay refuses a rename, `mv` copies and then removes. These are its sources and targets. */
  readonly #copying = new Map<string, string>();
  readonly #isOwn: (path: string) => boolean;

  /** `isOwn` says whether the command has made or removed a path, or a folder above it. */
  constructor(isOwn: (path: string) => boolean) {
    this.#isOwn = isOwn;
  }

  /** The path that the thing now at `path` had before the command. Undefined if the command made it. */
  of(path: string): string | undefined {
    return this.#renamed.get(path) ?? (this.#isOwn(path) ? undefined : path);
  }

  /** Call before `isOwn` takes account of the call. */
  note(call: Syscall, [from, to]: readonly Touch[]): void {
    if (!from) return;
    if (to && call.error === "EXDEV" && call.name.startsWith("rename")) this.#copying.set(from.path, to.path);
    if (call.error || !(to || from.uses.includes("remove"))) return;
    const moved = this.#under(from.path, to?.path ?? this.#copyOf(from.path));
    if (to && call.flags.includes("RENAME_EXCHANGE")) moved.push(...this.#under(to.path, from.path));
    for (const touch of to ? [from, to] : [from]) {
      if (!touch.uses.includes("remove")) continue;
      for (const name of this.#namesAt(touch.path)) this.#renamed.delete(name);
    }
    for (const [name, origin] of moved) {
      this.#renamed.set(name, origin);
      for (let up = dirname(name); !this.#folders.has(up); up = dirname(up)) this.#folders.add(up);
    }
    this.#copying.delete(from.path);
  }

  #namesAt(path: string): string[] {
    const names = this.#folders.has(path) ? [...this.#renamed.keys()] : [];
    return [path, ...names.filter((name) => isInside(path, name))];
  }

  #copyOf(path: string): string | undefined {
    const [from, to] = [...this.#copying].find(([source]) => isInside(source, path)) ?? [];
    return from && to + path.slice(from.length);
  }

  /** The origins at and under `from`, by the names that they get at `to`. */
  #under(from: string, to: string | undefined): [name: string, origin: string][] {
    if (to === undefined) return [];
    return this.#namesAt(from).flatMap((name) => {
      const origin = this.of(name);
      return origin ? [[to + name.slice(from.length), origin]] : [];
    });
  }
}
