import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { refreshEntries } from "../../overlay/git-index.ts";
import { Missed } from "../causes.ts";
import type { Place } from "../isolation.ts";
import type { Use } from "../strace/accesses.ts";
import { ancestorsOf } from "./mirror.ts";
import { isShut, seenAt, walk } from "./scan.ts";

/** A folder with less than this is copied in about the time that it takes to start a command again. */
export const BULKY = { paths: 1000, bytes: 64 << 20 };
/** What a command that names such a program is likely to need. A wrong guess costs only time. */
const EXPECTED: readonly { programs: RegExp; needs: string }[] = [
  { programs: /\b(npm|npx|pnpm|yarn|bun|node_modules)\b/, needs: "node_modules" },
  { programs: /\bgit\b/, needs: "objects" },
];
/** These ask only what kind of thing a folder is. `ls -l` would show the stand-in's size and count of links. */
const ASKS_ONLY_KIND = /^(git|(ba|da|z)?sh)$/;
/** A way into a folder that does not name it. */
const THROUGH_PROC = /^\/(proc\/.+\/(cwd|root|fd\/\d+)|dev\/fd\/\d+)\/./;

/**
 * The bulky folders that git does not track, such as `node_modules`, `target` and git's own objects. The clone has
 * an empty stand-in for each, until a trace shows that a command needs it. That run is dropped, and the command starts
 * again with the folder copied. So no result rests on a stand-in, and nothing is shared with the real project.
 */
export class LeftOut {
  readonly #folders = new Set<string>();
  readonly #needed: Set<string>;
  readonly #kept: ReadonlySet<string>;
  readonly #place: Place;

  private constructor(needed: Set<string>, kept: ReadonlySet<string>, place: Place) {
    this.#needed = needed;
    this.#kept = kept;
    this.#place = place;
  }

  /** `needed` has the names of the folders that commands have missed. In a workspace, many share a name. */
  static async for(text: string, cwd: string, needed: Set<string>, place: Place): Promise<LeftOut> {
    for (const { programs, needs } of EXPECTED) if (programs.test(text)) needed.add(needs);
    return new LeftOut(needed, await keptFolders(place, cwd), place);
  }

  /** Whether to weigh the folder at all. */
  mayTake(folder: string): boolean {
    return !this.#kept.has(folder) && this.#kept.has(dirname(folder)) && !this.#needed.has(basename(folder));
  }

  /** Leaves the folder out if it is bulky, and says whether it did. */
  async take(folder: string): Promise<boolean> {
    if (await isBulky(folder, this.#place)) this.#folders.add(folder);
    return this.#folders.has(folder);
  }

  /** Call for each step of a path that the command used and the project has. Throws if the clone lacks it. */
  found(path: string): void {
    if (this.#folders.has(dirname(path))) this.#miss([dirname(path)]);
  }

  /** Call for each use of a path. Throws if a stand-in could have made a difference. */
  used(path: string, uses: readonly Use[], program: string): void {
    if (THROUGH_PROC.test(path)) this.#miss([...this.#folders]);
    // Under its new name a moved folder is the command's own, and uses of it are not followed.
    if (uses.includes("remove")) this.#miss([...this.#folders].filter((folder) => isInside(path, folder)));
    const isBlind = (use: Use): boolean =>
      use === "probe" || use === "create" || (use === "stat" && ASKS_ONLY_KIND.test(program));
    if (this.#folders.has(path) && !uses.every(isBlind)) this.#miss([path]);
  }

  #miss(folders: readonly string[]): void {
    for (const folder of folders) this.#needed.add(basename(folder));
    if (folders.length > 0) throw new Missed("needs a folder that the clone left out");
  }
}

/** The folders that hold a tracked file, git's directory or the command's own folder. */
async function keptFolders({ project, recorder: { overlay } }: Place, cwd: string): Promise<Set<string>> {
  const { root, workTree, gitFolders } = project;
  const kept = new Set([cwd, root, ...gitFolders].flatMap((folder) => [folder, ...ancestorsOf(folder)]));
  const index = gitFolders[0] === undefined ? undefined : overlay.lookup(join(gitFolders[0], "index"));
  if (index?.kind !== "file") return kept;
  await refreshEntries(readFileSync(index.source), ({ name }) => {
    for (let at = dirname(join(workTree, name)); !kept.has(at); at = dirname(at)) kept.add(at);
    return undefined;
  });
  return kept;
}

/** Goes by the real folder, and reads no more of it than it takes to tell. */
async function isBulky(folder: string, { recorder: { overlay }, signal }: Place): Promise<boolean> {
  const total = { paths: 0, bytes: 0 };
  const isOver = (): boolean => total.paths > BULKY.paths || total.bytes > BULKY.bytes;
  if (overlay.hasMade(folder)) return false;
  await walk([folder], signal, (path) => {
    const seen = isOver() ? undefined : seenAt(path);
    total.bytes += seen?.size ?? 0;
    const names = seen?.kind === "dir" && !isShut(overlay, path, seen) ? readdirSync(path) : [];
    total.paths += names.length;
    return names;
  });
  return isOver();
}
