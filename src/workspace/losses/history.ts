import { copyFile, mkdir, readdir, symlink } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Entry } from "../../base/files/change.ts";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import type { Repository } from "../../policy/shell/git/repository.ts";

/** Past this many paths, listing every file is quicker than matching each. */
const MAX_PATHSPECS = 100;

/** Questions to one repository, as it is now and as the changes would leave it. Paths are absolute. */
export class History {
  readonly algorithm: string;
  /** git's own folder, and the one that it shares with other work trees. */
  readonly folders: readonly [own: string, common: string];
  readonly #repository: Repository;
  /** The arguments that point git at the changed repository. Empty if it does not change. */
  #after: string[] = [];

  static async of(repository: Repository): Promise<History> {
    const ask = async (flag: string): Promise<string> =>
      realPath(resolve(repository.cwd, (await repository.ask(["rev-parse", flag])).rest.replace(/\n$/, "")));
    return new History(repository, await Promise.all([ask("--git-dir"), ask("--git-common-dir")]));
  }

  private constructor(repository: Repository, folders: [string, string]) {
    this.#repository = repository;
    this.folders = folders;
    this.algorithm = repository.config.get("extensions.objectformat") ?? "sha1";
  }

  /** Builds the git folder as the changes would leave it, in a folder from `copy`, out of symlinks. */
  async foresee(final: ReadonlyMap<string, Entry>, copy: () => Promise<string>): Promise<void> {
    const [own, common] = this.folders;
    const changed = [...final.keys()].filter((path) => isInside(common, path));
    if (changed.length === 0 || !isInside(common, own)) return;
    const names = new Map<string, Set<string>>();
    // HEAD is copied: git does not accept a repository whose HEAD is a symlink to another folder.
    for (let path of [...changed, join(own, "HEAD"), join(common, "HEAD")]) {
      for (; path !== common; path = dirname(path))
        names.set(dirname(path), (names.get(dirname(path)) ?? new Set<string>()).add(basename(path)));
    }
    const build = async (path: string, to: string): Promise<void> => {
      const now = realNode(path);
      const node = final.get(path) ?? now;
      if (node.kind === "dir" && names.has(path)) {
        await mkdir(to);
        const children = new Set([
          ...(now.kind === "dir" ? await readdir(path) : []),
          ...(names.get(path) ?? []),
        ]);
        for (const name of children) await build(join(path, name), join(to, name));
      } else if (node.kind === "file" && basename(path) === "HEAD") {
        await copyFile("blob" in node ? node.blob : path, to);
      } else if (node.kind !== "absent") await symlink("blob" in node ? node.blob : path, to);
    };
    const top = join(await copy(), "git");
    await build(common, top);
    this.#after = [`--git-dir=${join(top, relative(common, own))}`, `--work-tree=${this.#repository.top}`];
  }

  /** What git knows of these files. */
  async files(paths: readonly string[]) {
    const few = paths.length <= MAX_PATHSPECS ? paths.map((path) => this.#name(path)) : [];
    const list = (args: string[]): Promise<string[]> =>
      this.#items(["--literal-pathspecs", ...args, "--", ...few]);
    const [head, index, touched, indexAfter, ignored] = await Promise.all([
      list(["ls-tree", "-rz", "HEAD"]),
      list(["ls-files", "-sz"]),
      list(["diff-index", "--name-only", "-z", "--ignore-submodules", "HEAD"]),
      list([...this.#after, "ls-files", "-sz"]),
      this.#items(
        // With the index, git would scan all of it for each path.
        ["check-ignore", "--no-index", "-z", "--stdin"],
        paths.map((path) => `./${this.#name(path)}\0`).join(""),
      ),
    ]);
    const committed = this.#blobs(head);
    const tracked = new Set([...committed.keys(), ...this.#blobs(index).keys()]);
    const unchanged = new Set(committed.keys());
    for (const name of touched) unchanged.delete(this.#path(name));
    return {
      tracked,
      /** Judged by size and mtime, as comparing content would fail for a file that a git filter rewrites. */
      unchanged,
      ignored: new Set(ignored.map((name) => this.#path(name)).filter((path) => !tracked.has(path))),
      blobs: new Set([...committed.values(), ...this.#blobs(indexAfter).values()]),
    };
  }

  /** Those of these objects that git holds now. */
  async has(ids: readonly string[]): Promise<Set<string>> {
    const lines = await this.#lines(["cat-file", "--batch-check"], ids);
    return new Set(
      lines.filter((line) => !line.endsWith(" missing")).map((line) => line.split(" ")[0] ?? ""),
    );
  }

  /** The objects that stashes and new commits will hold, the stashes that go, and the refs whose commits go. */
  async refs() {
    const state = async (which: string[]) => {
      const [refs, stashes, head] = await Promise.all([
        this.#lines([...which, "for-each-ref", "--format=%(refname) %(objectname)"]),
        this.#lines([...which, "rev-list", "--walk-reflogs", "refs/stash", "--"]),
        this.#lines([...which, "rev-parse", "--quiet", "--verify", "HEAD"]),
      ]);
      const tips = new Map(refs.map((line) => line.split(" ") as [string, string]));
      tips.delete("refs/stash");
      return { tips, stashes, ids: [...tips.values(), ...head] };
    };
    const current = state([]);
    const [now, then] = await Promise.all([current, this.#after.length > 0 ? state(this.#after) : current]);
    const walk = (flags: string[], from: string[], not: string[]): Promise<string[]> =>
      this.#lines([...this.#after, "rev-list", "--stdin", ...flags], [...from, ...not.map((id) => `^${id}`)]);
    const objects = await walk(["--objects"], [...then.ids, ...then.stashes], now.ids);
    const lost: { ref: string; deleted: boolean }[] = [];
    for (const [ref, id] of now.tips) {
      if (then.tips.get(ref) === id || !/^refs\/(heads|tags)\//.test(ref)) continue;
      const deleted = !then.tips.has(ref);
      // A branch that moves, as in an amend or a rebase, keeps its old commits in its reflog.
      if ((await walk(["-1", ...(deleted ? [] : ["--not", "--reflog"])], [id], then.ids)).length === 0)
        continue;
      const unpicked = ["rev-list", "-1", "--cherry-pick", "--right-only", `HEAD...${id}`, "--"];
      const { rest, succeeded } = await this.#repository.ask([...this.#after, ...unpicked]);
      if (rest || !succeeded) lost.push({ ref, deleted });
    }
    return {
      saved: new Set(objects.map((line) => line.split(" ")[0] ?? "")),
      goneStashes: now.stashes.filter((id) => !then.stashes.includes(id)),
      lost,
    };
  }

  /** The files that a stash adds or changes, with their blobs. Its third parent holds the untracked ones. */
  async stashed(id: string): Promise<Map<string, string>> {
    const [diff, untracked] = await Promise.all([
      this.#items(["diff-tree", "-r", "-z", "--no-renames", "--diff-filter=d", `${id}^`, id]),
      this.#items(["ls-tree", "-rz", `${id}^3`]),
    ]);
    const changed = diff.flatMap((item, at) => (at % 2 ? [] : `${item.split(" ")[3]}\t${diff[at + 1]}`));
    return this.#blobs([...changed, ...untracked]);
  }

  #blobs(items: readonly string[]): Map<string, string> {
    return new Map(
      items.map((item) => [
        this.#path(item.slice(item.indexOf("\t") + 1)),
        /[\da-f]{40,}/.exec(item)?.[0] ?? "",
      ]),
    );
  }

  #name(path: string): string {
    return relative(this.#repository.top, path);
  }

  #path(name: string): string {
    return join(this.#repository.top, name);
  }

  /** A question about something that is not there, such as HEAD before the first commit, gives nothing. */
  async #items(args: string[], input?: string): Promise<string[]> {
    return (await this.#repository.ask(args, input)).items;
  }

  async #lines(args: string[], input: readonly string[] = []): Promise<string[]> {
    const { rest } = await this.#repository.ask(args, input.map((line) => `${line}\n`).join(""));
    return rest.split("\n").filter(Boolean);
  }
}
