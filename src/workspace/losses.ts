import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import type { Change, Entry } from "../base/files/change.ts";
import { isInside } from "../base/files/inside.ts";
import { realNode } from "../base/files/node.ts";
import { clipped, printable } from "../base/printable.ts";
import { Survey } from "../policy/shell/folder/survey.ts";
import { openRepository } from "../policy/shell/git/repository.ts";
import { blobIds, bytesOf, shareKept } from "./losses/content.ts";
import { History } from "./losses/history.ts";
import { PRIVATE, PROGRAM, REBUILT } from "./losses/rebuilt.ts";

/** A file that keeps less of itself than this was overwritten, not edited. */
const EDITED_SHARE = 0.2;
/** A new file that holds this much of a deleted one is that file, moved and edited. */
const MOVED_SHARE = 0.5;
const MAX_MOVES_TRIED = 8;

/** Worst first. Each is given the first name, and " and 2 more" where there are others. */
const PHRASES = {
  history: (names: string) => `the git history in ${names}`,
  folder: (names: string) => `the untracked folder ${names}`,
  file: (names: string) => `the untracked file ${names}`,
  edits: (names: string) => `uncommitted edits to ${names}`,
  overwritten: (names: string) => `what was in ${names}`,
  branch: (names: string) => `the unmerged branch ${names}`,
  commits: (names: string) => `commits of ${names}`,
  stash: (names: string) => `stashed changes to ${names}`,
};

/**
 * What applying these changes would destroy that git cannot bring back, worst first. Each phrase can follow
 * the word "destroys". Only `root` is judged: outside it, a step changes just caches and temporary files.
 * Rejects only when aborted.
 */
export async function lossesOf(
  changes: readonly Change[],
  root: string,
  signal?: AbortSignal,
): Promise<string[]> {
  if (changes.length === 0) return [];
  let phrases: string[] = [];
  try {
    await Survey.of({ root, cwd: root, denied: () => undefined, signal }, async (survey) => {
      phrases = await new Audit(changes, survey).run();
    });
    return phrases;
  } catch {
    signal?.throwIfAborted();
    return ["files that could not be checked"];
  }
}

class Audit {
  readonly #changes: readonly Change[];
  readonly #survey: Survey;
  readonly #final: Map<string, Entry>;
  readonly #found = new Map<string, Set<string>>();
  readonly #tops = new Map<string, string | undefined>();
  #written: Promise<Written> | undefined;

  constructor(changes: readonly Change[], survey: Survey) {
    this.#changes = changes;
    this.#survey = survey;
    this.#final = new Map(changes.map(({ path, entry }) => [path, entry]));
  }

  async run(): Promise<string[]> {
    const { root } = this.#survey;
    const byWorkTree = new Map([[this.#topOf(root), [] as string[]]]);
    for (const path of this.#final.keys()) {
      await this.#survey.pause();
      if (!isInside(root, path) || this.#isRebuilt(path, false)) continue;
      const before = realNode(path);
      if (before.kind !== "file" || before.stats.size === 0n) continue;
      if (!this.#name(path).split("/").includes(".git")) {
        const top = this.#topOf(dirname(path));
        byWorkTree.get(top)?.push(path) ?? byWorkTree.set(top, [path]);
      } else if (
        path.endsWith(`${sep}.git${sep}HEAD`) &&
        !this.#blobAt(path) &&
        !(await this.#isMoved(path))
      ) {
        this.#note("history", `${this.#name(dirname(path))}/`);
      }
    }
    for (const [top, paths] of byWorkTree) await this.#judgeWorkTree(top, paths);
    return Object.entries(PHRASES).flatMap(([kind, phrase]) => {
      const [first, ...others] = [...(this.#found.get(kind) ?? [])].sort();
      if (first === undefined) return [];
      return phrase(clipped(printable(first), 60) + (others.length > 0 ? ` and ${others.length} more` : ""));
    });
  }

  async #judgeWorkTree(top: string | undefined, paths: string[]): Promise<void> {
    // Without a usable git, the project is judged as one that has none.
    const repository = top && (await openRepository(top, this.#survey).catch(() => undefined));
    if (!repository) return this.#judgeFiles(paths);
    const history = await History.of(repository);
    let scratch: string | undefined;
    try {
      await history.foresee(
        this.#final,
        async () => (scratch = await mkdtemp(join(tmpdir(), "forerun-git-"))),
      );
      const { saved, goneStashes, lost } = await history.refs();
      const files = paths.filter((path) => !history.folders.some((folder) => isInside(folder, path)));
      await this.#judgeFiles(files, { history, saved });
      for (const { ref, deleted } of lost)
        this.#note(
          deleted && ref.startsWith("refs/heads/") ? "branch" : "commits",
          ref.replace(/^refs\/\w+\//, ""),
        );
      for (const stash of goneStashes) await this.#judgeStash(stash, { history, saved });
    } finally {
      if (scratch) await rm(scratch, { recursive: true, force: true });
    }
  }

  async #judgeFiles(paths: string[], git?: InGit): Promise<void> {
    if (paths.length === 0) return;
    const known = await git?.history.files(paths);
    const withTracked = new Set([...(known?.tracked ?? [])].flatMap((path) => this.#foldersOf(path)));
    /** Edited files by their new content. If git has that content already, the edit was a checkout. */
    const edited: [id: string, path: string][] = [];
    for (const path of paths) {
      await this.#survey.pause();
      const [tracked, ignored] = [known?.tracked.has(path), known?.ignored.has(path)];
      const blob = this.#blobAt(path);
      if (known?.unchanged.has(path) || this.#isRebuilt(path, ignored ?? true)) continue;
      if (ignored && !PRIVATE.test(path) && (blob || (await this.#isRefilled(dirname(path))))) continue;
      const folder = this.#foldersOf(path).findLast((each) => this.#isGone(each) && !withTracked.has(each));
      if (folder && this.#found.get("folder")?.has(`${this.#name(folder)}/`)) continue;

      const old = await bytesOf(path);
      if (!tracked && PROGRAM.test(old.toString("hex", 0, 4))) continue;
      if (blobIds(old, git?.history.algorithm).some((id) => known?.blobs.has(id) || git?.saved.has(id)))
        continue;
      const now = blob === undefined ? undefined : await bytesOf(blob);
      if (now?.equals(old) || (await this.#isMoved(path))) continue;
      if (now && shareKept(old, now) >= EDITED_SHARE) {
        if (tracked) for (const id of blobIds(now, git?.history.algorithm)) edited.push([id, path]);
      } else if (tracked) this.#note("edits", this.#name(path));
      else if (folder) this.#note("folder", `${this.#name(folder)}/`);
      else this.#note(now ? "overwritten" : "file", this.#name(path));
    }
    const restored = edited.length > 0 ? await git?.history.has(edited.map(([id]) => id)) : undefined;
    for (const [id, path] of edited) if (restored?.has(id)) this.#note("edits", this.#name(path));
  }

  /** A stash that goes was popped if each of its files ends up as it has it, or merged into something new. */
  async #judgeStash(stash: string, { history, saved }: InGit): Promise<void> {
    for (const [path, id] of await history.stashed(stash)) {
      const written = this.#final.has(path);
      const source = written ? this.#blobAt(path) : realNode(path).kind === "file" && path;
      const ids = source ? blobIds(await bytesOf(source), history.algorithm) : [];
      if (saved.has(id) || ids.includes(id) || this.#final.get(path)?.kind === "symlink") continue;
      if (!written || !source || (await history.has(ids)).size > 0) this.#note("stash", this.#name(path));
    }
  }

  /** Whether the file's content lives on under another name. */
  async #isMoved(path: string): Promise<boolean> {
    const { bySize, created } = await this.#writtenFiles();
    const before = realNode(path);
    const old = await bytesOf(path);
    const name = (other: Copy): number => Number(basename(other.path) === basename(path));
    const sameSize = before.kind === "file" ? (bySize.get(before.stats.size) ?? []) : [];
    for (const copy of sameSize.toSorted((a, b) => name(b) - name(a))) {
      await this.#survey.pause();
      if (copy.path !== path && old.equals(await bytesOf(copy.blob))) return true;
    }
    const alike = created.filter((copy) => extname(copy.path) === extname(path));
    for (const copy of alike.sort((a, b) => name(b) - name(a)).slice(0, MAX_MOVES_TRIED))
      if (shareKept(old, await bytesOf(copy.blob)) >= MOVED_SHARE) return true;
    return false;
  }

  /** Builds put a hash in their files' names, so a rebuild deletes files and makes others beside them. */
  async #isRefilled(folder: string): Promise<boolean> {
    return folder !== this.#survey.root && (await this.#writtenFiles()).folders.has(folder);
  }

  #writtenFiles(): Promise<Written> {
    this.#written ??= (async () => {
      const written: Written = { bySize: new Map(), created: [], folders: new Set() };
      // Earlier versions count too: a file may be moved in one step and edited in the next.
      for (const { path, entry } of this.#changes) {
        await this.#survey.pause();
        const node = entry.kind === "file" && this.#blobAt(path) ? realNode(entry.blob) : undefined;
        if (node?.kind !== "file") continue;
        const copy = { path, blob: node.source };
        written.bySize.get(node.stats.size)?.push(copy) ?? written.bySize.set(node.stats.size, [copy]);
        if (realNode(path).kind !== "absent" || this.#isRebuilt(path, false)) continue;
        written.created.push(copy);
        written.folders.add(dirname(path));
      }
      return written;
    })();
    return this.#written;
  }

  /** The nearest folder with a `.git` that stays. Submodules and nested clones answer for their own files. */
  #topOf(folder: string): string | undefined {
    if (!this.#tops.has(folder)) {
      const dotGit = join(folder, ".git");
      const isTop = realNode(dotGit).kind !== "absent" && !this.#isGone(dotGit);
      this.#tops.set(
        folder,
        isTop ? folder : dirname(folder) === folder ? undefined : this.#topOf(dirname(folder)),
      );
    }
    return this.#tops.get(folder);
  }

  /** The folders between a path and the project's root, nearest first. */
  #foldersOf(path: string): string[] {
    const folder = dirname(path);
    return folder.length > this.#survey.root.length ? [folder, ...this.#foldersOf(folder)] : [];
  }

  #isRebuilt(path: string, ignored: boolean): boolean {
    const name = this.#name(path);
    return REBUILT.some(({ pattern, ignoredOnly }) => (ignored || !ignoredOnly) && pattern.test(name));
  }

  #isGone(path: string): boolean {
    return this.#final.get(path)?.kind === "absent";
  }

  #blobAt(path: string): string | undefined {
    const entry = this.#final.get(path);
    return entry?.kind === "file" ? entry.blob : undefined;
  }

  #name(path: string): string {
    return relative(this.#survey.root, path).replaceAll(sep, "/");
  }

  #note(kind: keyof typeof PHRASES, name: string): void {
    this.#found.set(kind, (this.#found.get(kind) ?? new Set<string>()).add(name));
  }
}

interface InGit {
  history: History;
  /** The objects that stashes and new commits will hold. */
  saved: ReadonlySet<string>;
}

interface Copy {
  path: string;
  blob: string;
}

/** The files that the changes write and leave. `created` and `folders` are of those that are new. */
interface Written {
  bySize: Map<bigint, Copy[]>;
  created: Copy[];
  folders: Set<string>;
}
