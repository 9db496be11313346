import { readFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import { type IndexEntry, refreshEntries } from "../../overlay/git-index.ts";
import type { Repository } from "../../policy/shell/git/repository.ts";
import { eachOf } from "./bag.ts";
import { blobIds, type Content } from "./content.ts";
import { linkFutureGit } from "./future-git.ts";
import { append, contentAt, type FutureTree } from "./future-tree.ts";

/** Past this many paths, listing every file is quicker than matching each. */
const MAX_PATHSPECS = 100;
/** Each search walks a file's whole history. */
const MAX_SEARCHES = 8;
/** Each lookup starts a process. */
const MAX_LOOKUPS = 16;

export type When = "now" | "after";

/** What git knows of one file. */
export interface Standing {
  tracked: boolean;
  ignored: boolean;
  /** Whether git will hold the content that the file had when git last looked, and it has not changed since. */
  isHeld: boolean;
  /** The blob that its uncommitted edits were made to, or those of all sides if it has a conflict. */
  bases: string[];
}

/**
 * Questions to one repository, as it is now and as the steps would leave it. Paths are absolute.
 * Git is never shown the index, since it writes tree objects when it expands a sparse one.
 */
export class History {
  /** git's own folder, and the one that it shares with other work trees. */
  readonly folders: { own: string; common: string };
  /** The objects that git is known to hold afterwards. */
  readonly held = new Set<string>();
  readonly #repository: Repository;
  readonly #tree: FutureTree;
  /** The arguments that point git at the changed repository. */
  #after: string[] = [];
  /** By name. A file in conflict has an entry for each side. */
  #staged = new Map<string, IndexEntry[]>();
  #stagedAfter = new Map<string, IndexEntry[]>();
  /** The blobs of the index and of the last commit, before the steps. */
  readonly #present = new Set<string>();
  #searches = 0;
  #lookups = 0;

  /** `scratch` is a path at which nothing exists yet. */
  static async of(repository: Repository, tree: FutureTree, scratch: string): Promise<History> {
    const folder = async (flag: string): Promise<string> => {
      const { rest } = await repository.ask(["rev-parse", flag]);
      return realPath(resolve(repository.cwd, rest.replace(/\n$/, "")));
    };
    const [own, common] = await Promise.all([folder("--git-dir"), folder("--git-common-dir")]);
    const history = new History(repository, tree, { own, common });
    if (isInside(common, own) && [...tree.entries.keys()].some((path) => isInside(common, path))) {
      await linkFutureGit(history.folders, tree.entries, scratch);
      history.#after = [`--git-dir=${join(scratch, relative(common, own))}`, `--work-tree=${repository.top}`];
    }
    await history.#readIndexes();
    return history;
  }

  private constructor(repository: Repository, tree: FutureTree, folders: History["folders"]) {
    this.#repository = repository;
    this.#tree = tree;
    this.folders = folders;
  }

  idsOf(content: Content): Promise<string[]> {
    return blobIds(content, this.#repository.config.get("extensions.objectformat") ?? "sha1");
  }

  async standings(paths: readonly string[]): Promise<Map<string, Standing>> {
    const names = paths.map((path) => this.#nameOf(path));
    const [committed, ignoredNames] = await Promise.all([
      this.#committed(names),
      this.items(
        ["check-ignore", "--no-index", "-z", "--stdin"],
        names.map((name) => `./${name}\0`).join(""),
      ),
    ]);
    const ignored = new Set(ignoredNames);
    const index = realNode(join(this.folders.own, "index"));
    const indexedAtNs = index.kind === "file" ? index.stats.mtimeNs : 0n;
    const standings = new Map<string, Standing>();
    await eachOf(paths, (path) => {
      const name = this.#nameOf(path);
      const sides = this.#staged.get(name) ?? [];
      const [staged] = sides;
      const base = staged && this.stagedAfter(path) === staged.object ? staged.object : committed.get(name);
      const kept = staged && this.held.has(staged.object) ? staged : undefined;
      const tracked = staged !== undefined || committed.has(name);
      standings.set(path, {
        tracked,
        ignored: !tracked && ignored.has(`./${name}`),
        isHeld: kept !== undefined && kept.mtimeNs < indexedAtNs && isAsStaged(path, kept),
        bases: sides.length > 1 ? sides.map(({ object }) => object) : base ? [base] : [],
      });
    });
    return standings;
  }

  /** The staged blobs that the index lets go of, each with the last commit's blob for the same path. */
  async unstaged(): Promise<Map<string, { from: string | undefined; to: string }>> {
    const dropped = new Map<string, string>();
    await eachOf(this.#staged, ([name, [entry, otherSide]]) => {
      if (entry && !otherSide && !this.held.has(entry.object)) dropped.set(name, entry.object);
    });
    const committed = dropped.size > 0 ? await this.#committed([...dropped.keys()]) : undefined;
    const own = [...dropped].filter(([, id]) => !this.held.has(id));
    return new Map(own.map(([name, to]) => [this.pathOf(name), { from: committed?.get(name), to }]));
  }

  /** Whether a commit that stays has one of these blobs at this path. */
  async hasCommitted(path: string, ids: readonly string[]): Promise<boolean> {
    if (ids.some((id) => this.held.has(id))) return true;
    if (this.#searches++ >= MAX_SEARCHES) return false;
    const [id] = await this.existing("now", ids);
    if (!id) return false;
    const search = ["log", "--all", "-1", "--format=%H", `--find-object=${id}`, "--", this.#nameOf(path)];
    return (await this.lines("after", ["--literal-pathspecs", ...search])).length > 0;
  }

  /** Whether git is known to have one of these blobs before the steps. */
  async hasAlready(ids: readonly string[]): Promise<boolean> {
    if (ids.some((id) => this.#present.has(id))) return true;
    return this.#lookups++ < MAX_LOOKUPS && (await this.existing("now", ids)).length > 0;
  }

  /** Those of these objects that exist, whether or not anything refers to them. */
  async existing(when: When, ids: readonly string[]): Promise<string[]> {
    const lines = await this.lines(when, ["cat-file", "--batch-check=%(objectname)"], ids);
    return lines.filter((line) => !line.endsWith(" missing"));
  }

  /** Undefined for a binary blob. */
  async textOf(id: string): Promise<Buffer | undefined> {
    const { items, rest, succeeded } = await this.#repository.ask(["cat-file", "blob", id]);
    return succeeded && items.length === 0 ? Buffer.from(rest) : undefined;
  }

  /** The blob that the index will hold for a path. */
  stagedAfter(path: string): string | undefined {
    return this.#stagedAfter.get(this.#nameOf(path))?.[0]?.object;
  }

  pathOf(name: string): string {
    return join(this.#repository.top, name);
  }

  /** A question about something that is not there, such as HEAD before the first commit, gives nothing. */
  async items(args: readonly string[], input?: string): Promise<string[]> {
    return (await this.#repository.ask(args, input)).items;
  }

  async lines(when: When, args: readonly string[], input: readonly string[] = []): Promise<string[]> {
    const place = when === "after" ? this.#after : [];
    const { rest } = await this.#repository.ask(
      [...place, ...args],
      input.map((line) => `${line}\n`).join(""),
    );
    return rest.split("\n").filter(Boolean);
  }

  /** The last commit's blobs by name, of these files at least. */
  async #committed(names: readonly string[]): Promise<Map<string, string>> {
    const few = names.length <= MAX_PATHSPECS ? names : [];
    const committed = new Map<string, string>();
    await eachOf(
      await this.items(["--literal-pathspecs", "ls-tree", "-rz", "HEAD", "--", ...few]),
      (item) => {
        const [, id = "", name = ""] = /^\d+ \w+ (\w+)\t(.*)$/s.exec(item) ?? [];
        committed.set(name, id);
        this.held.add(id);
        this.#present.add(id);
      },
    );
    return committed;
  }

  #nameOf(path: string): string {
    return relative(this.#repository.top, path);
  }

  async #readIndexes(): Promise<void> {
    const path = join(this.folders.own, "index");
    this.#staged = await entriesOf(contentAt(path));
    this.#stagedAfter = this.#tree.entries.has(path)
      ? await entriesOf(this.#tree.contentOf(path))
      : this.#staged;
    await eachOf([...this.#staged.values()].flat(), ({ object }) => this.#present.add(object));
    await eachOf([...this.#stagedAfter.values()].flat(), ({ object }) => this.held.add(object));
  }
}

/** Empty for a split index, whose files are then judged by their content and the last commit alone. */
async function entriesOf(index: Content | undefined): Promise<Map<string, IndexEntry[]>> {
  const entries = new Map<string, IndexEntry[]>();
  if (index)
    await refreshEntries(await readFile(index.source), (entry) => void append(entries, entry.name, entry));
  return entries;
}

/** By size and mtime, as comparing content would fail for a file that a git filter rewrites. */
function isAsStaged(path: string, { size, mtimeNs }: IndexEntry): boolean {
  const node = realNode(path);
  return (
    node.kind === "file" &&
    node.stats.mtimeNs === mtimeNs &&
    BigInt.asUintN(32, node.stats.size) === BigInt(size)
  );
}
