import { join, resolve } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import type { Project } from "../project.ts";
import type { Sight } from "../sight.ts";
import type { Access } from "./accesses.ts";
import type { Observer } from "./observer.ts";
import { type Event, programOf } from "./processes.ts";

interface Lookup {
  /** Tested on the names that the process has run as, oldest first. */
  programs: RegExp;
  lists(folder: string, workTree: string, sight: Sight): boolean;
  seeks: readonly string[];
}

const LOOKUPS: readonly Lookup[] = [
  {
    // These resolve modules from listings: they read each folder from `/` down once, and keep what it held.
    programs: /(^| )(bunx?|esbuild)(\.exe)?$/,
    lists: (folder, workTree, { copy }) =>
      folder !== workTree && (isInside(folder, workTree) || !!copy?.liesUnder(folder)),
    seeks: ["package.json", "tsconfig.json", "jsconfig.json", "node_modules"],
  },
  {
    // Maven's terminal library looks for copies of itself that a crashed run left, only to remove them.
    programs: /(^| )mvn java$/,
    lists: (folder, workTree) => folder === "/tmp" && folder !== workTree,
    seeks: [],
  },
];

/**
 * Some tools list folders outside the project only to find a few names. Such a listing is recorded as a look
 * at those names, because the home folder, /tmp and the like change all the time and are partly hidden.
 */
export class Lookups {
  readonly #workTree: string;
  readonly #cargoHome: string;
  readonly #observer: Observer;
  readonly #sight: Sight;
  /** The folders that each process has listed. A second listing is the script's own, and counts in full. */
  readonly #listed = new WeakMap<object, Set<string>>();

  constructor({ workTree, places }: Project, observer: Observer, sight: Sight) {
    this.#sight = sight;
    this.#workTree = workTree;
    this.#cargoHome = places.pathOf("$CARGO_HOME");
    this.#observer = observer;
  }

  narrow(access: Access, { call, process }: Event): Access[] {
    const folder = access.given;
    // cargo seeks its settings in each folder above the clone, and then reads those in its own wherever that lies.
    const seeksAbove =
      access.isMoved && programOf(process) === "cargo" && !this.#sight.copy?.holds(resolve(folder));
    if (seeksAbove && isInside(this.#cargoHome, resolve(folder))) return [];
    const lookup =
      access.uses.includes("list") &&
      LOOKUPS.find(
        ({ programs, lists }) =>
          lists(folder, this.#workTree, this.#sight) && programs.test(process.programs.join(" ")),
      );
    if (!lookup) return [access];
    const listed = this.#listed.get(process.folder) ?? new Set();
    // A clone lies below `/`, and has a `/` of its own.
    const key = `${access.isMoved} ${folder}`;
    if (listed.has(key)) return [access];
    if (call.result !== 0) return [];
    this.#listed.set(process.folder, listed.add(key));
    if (this.#sight.copy && !access.isMoved) return [];
    const sought = lookup.seeks.map((name) => join(folder, name));
    // Looking is enough to observe that a name is missing.
    const found = sought.filter((path) => this.#observer.look(path)?.kind !== "absent");
    return found.map((given) => ({ ...access, given, uses: ["probe"] }));
  }
}
