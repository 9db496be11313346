import { join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import type { Access } from "./accesses.ts";
import type { Observer } from "./observer.ts";
import { type Event, programOf } from "./processes.ts";

/** These resolve modules from listings: they read each folder from `/` down once, and keep what it held. */
const RESOLVERS = /^(bunx?|esbuild)(\.exe)?$/;
const SOUGHT = ["package.json", "tsconfig.json", "jsconfig.json", "node_modules"];

/**
 * Takes a module resolver's listing of a folder above the project for a look at the few names that it seeks.
 * Such folders, the home folder and /tmp among them, change all the time and are partly hidden.
 */
export class Lookups {
  readonly #workTree: string;
  readonly #observer: Observer;
  /** By process. A second listing is the script's own, and counts in full. */
  readonly #listed = new WeakMap<object, Set<string>>();

  constructor(workTree: string, observer: Observer) {
    this.#observer = observer;
    this.#workTree = workTree;
  }

  narrow(access: Access, { call, process }: Event): Access[] {
    const folder = access.given;
    const isAbove =
      access.uses.includes("list") && folder !== this.#workTree && isInside(folder, this.#workTree);
    if (!isAbove || !RESOLVERS.test(programOf(process))) return [access];
    const listed = this.#listed.get(process.folder) ?? new Set();
    if (listed.has(folder)) return [access];
    if (call.result !== 0) return [];
    this.#listed.set(process.folder, listed.add(folder));
    const sought = SOUGHT.map((name) => join(folder, name));
    // Looking is enough to observe that a name is missing.
    const found = sought.filter((path) => this.#observer.look(path)?.kind !== "absent");
    return found.map((given) => ({ given, uses: ["probe"], follow: false }));
  }
}
