import { dirname, resolve } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import type { Project } from "../project.ts";
import type { Sight } from "../sight.ts";
import type { Touch } from "./accesses.ts";
import { type Event, programOf } from "./processes.ts";

/** Programs that print, compare or copy the time of each folder that they meet, if an argument matches. */
const READERS: readonly { programs: RegExp; argument?: RegExp }[] = [
  { programs: /^(ls|dir|tree|du)$/, argument: /^-[a-zA-Z1]*[ltgonucD]|^--(sort|time|full-time|format)/ },
  { programs: /^(find|bfs)$/, argument: /^-([acm]?newer\w*|[acm](time|min)|used|f?printf|f?ls)$/ },
  { programs: /^(fd|fdfind)$/, argument: /^(-l|--(change|newer|older|list-details))/ },
  { programs: /^cp$/, argument: /^-[a-zA-Z]*[ap]|^--(archive|preserve)/ },
  { programs: /^(touch|date)$/, argument: /^-[a-zA-Z]*r|^--reference/ },
  { programs: /^(stat|vdir|eza|lsd|tar|bsdtar|zip|cpio|rsync)$/ },
];

/** Programs that look at a folder only to learn that it is one, unless `READERS` says otherwise. */
const INDIFFERENT =
  /^(git(-.+)?|ls|dir|tree|du|find|bfs|fd|fdfind|rg|grep|cp|mv|rm|ln|touch|mkdir|chmod|realpath|cc1\w*|clang.*|ld|rustc|go)$/;

/** Programs that may compare a folder's time although they have been through that folder before. */
const COMPARERS = /^(g?make|ninja|(ba|da|z)?sh|test|\[)$/;

export function readsFolderTimes(program: string, args: readonly string[]): boolean {
  return READERS.some(
    ({ programs, argument }) =>
      programs.test(program) && (!argument || args.some((arg) => argument.test(arg))),
  );
}

interface Walk {
  /** The folder of the process's latest `stat`, until its next path shows what that was for. */
  pending: string | undefined;
  /** The folders that it looked at only to go into them. */
  entered: Set<string>;
  /** The folders that it looked at before it went elsewhere. */
  unexplained: Set<string>;
  /** Whether it looked at one as one of `COMPARERS`. */
  compares: boolean;
}

/**
 * Finds the folders whose times may have mattered to a command. Every `stat` returns the time, but most are
 * made on the way into a folder. Counting those would let an editor's swap file spoil any command.
 */
export class FolderTimeUses {
  /** The folders whose times the command set, as with `touch`. */
  readonly set = new Set<string>();
  readonly #read = new Set<string>();
  readonly #listed = new Set<string>();
  readonly #removed = new Set<string>();
  /** By the object that a process's threads share. */
  readonly #walks = new Map<object, Walk>();
  readonly #project: Project;
  readonly #sight: Sight;

  constructor(project: Project, sight: Sight) {
    this.#sight = sight;
    this.#project = project;
  }

  get read(): Set<string> {
    const read = new Set(this.#read);
    for (const { pending, entered, unexplained, compares } of this.#walks.values()) {
      // A clean-up goes into the folder that it has just found too old.
      for (const folder of entered) if (this.#removed.has(folder)) read.add(folder);
      const folders = new Set(pending === undefined ? unexplained : [...unexplained, pending]);
      for (const siblings of Map.groupBy(folders, (folder) => dirname(folder)).values()) {
        // A tool checks that its source folder exists, and lists it later. Sorting by time takes two folders.
        const isOnlyChecked = !compares && siblings.length === 1 && this.#listed.has(siblings[0] ?? "");
        if (!isOnlyChecked) for (const folder of siblings) read.add(folder);
      }
    }
    return read;
  }

  note(event: Event, [touch]: readonly Touch[]): void {
    const { call, process } = event;
    const dated = call.name.includes("utime") && !call.error && (touch?.path ?? call.descriptor);
    if (dated) this.set.add(dated);
    if (!touch) return;
    if (touch.uses.includes("list")) this.#listed.add(touch.path);
    if (touch.uses.includes("remove") && touch.before?.kind === "dir") this.#removed.add(touch.path);
    const program = programOf(process);
    const statsFolder = touch.before?.kind === "dir" && touch.uses.includes("stat") && !call.opened;
    if (statsFolder && readsFolderTimes(program, process.args)) {
      // `ls -la` has a row for `..`, and the folder above a project is often as busy as the home folder.
      const isParentRow = program === "ls" && touch.given.endsWith("/..");
      // The C library looks at `/` whenever it looks up a user's name.
      if (!isParentRow && touch.path !== "/") this.#read.add(touch.path);
    } else if (!INDIFFERENT.test(program)) this.#follow(event, touch.path, statsFolder);
  }

  #follow({ call, process }: Event, path: string, statsFolder: boolean): void {
    const walk = this.#walks.get(process.folder) ?? newWalk();
    this.#walks.set(process.folder, walk);
    const { pending } = walk;
    if (pending !== undefined) {
      if (path === pending && !call.opened && call.name !== "chdir") return;
      (isInside(pending, path) ? walk.entered : walk.unexplained).add(pending);
      walk.pending = undefined;
    }
    if (!statsFolder || isInside(path, this.#sight.real(resolve(process.folder.cwd)) ?? "/")) return;
    const compares = COMPARERS.test(programOf(process));
    // Python looks again at each folder of its search path for every import.
    if ((walk.entered.has(path) && !compares) || !this.#mayBeCompared(path)) return;
    // Sorting by time looks at one sibling after another, and may then go into the last of them.
    if (pending !== undefined && dirname(pending) === dirname(path) && this.#listed.has(dirname(path)))
      walk.unexplained.add(path);
    walk.pending = path;
    walk.compares ||= compares;
  }

  /** Outside the project, tools check busy folders such as /tmp by name. Only what a listing led to counts there. */
  #mayBeCompared(folder: string): boolean {
    const { root } = this.#project;
    if (isInside(folder, root) || this.#project.inGit(folder)) return false;
    return isInside(root, folder) || this.#listed.has(dirname(folder));
  }
}

function newWalk(): Walk {
  return { pending: undefined, entered: new Set(), unexplained: new Set(), compares: false };
}
