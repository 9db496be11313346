import { realNode } from "../../base/files/node.ts";
import { nameOf } from "../../policy/users-files.ts";
import { Bag, eachOf } from "./bag.ts";
import { bytesOf, isBinary } from "./content.ts";
import { contentAt, type FutureTree } from "./future-tree.ts";
import type { History, When } from "./history.ts";
import type { Loss } from "./loss.ts";
import { losesText } from "./text.ts";

const NO_OBJECT = /^0+$/;

interface Refs {
  /** By name, with HEAD and without the stash. */
  tips: Map<string, string>;
  stashes: string[];
}

interface Commit {
  id: string;
  parents: string[];
  /** The author and the time of writing, which an amend, a rebase and a cherry-pick all keep. */
  authored: string;
  subject: string;
}

/** A file's blob before and after some commits. Undefined where there is no such file. */
interface Versions {
  from: string | undefined;
  to: string | undefined;
}

/** The commits, stashes and staged versions that the steps make and drop. */
export class CommitChanges {
  /** The new commits, oldest first. */
  readonly made: Commit[];
  readonly #history: History;
  readonly #tree: FutureTree;
  readonly #refs: Record<When, Refs>;
  /** The objects that the stashes and the new commits hold. */
  readonly #saved = new Set<string>();

  /** Also tells the history which objects the stashes and the new commits hold. */
  static async of(history: History, tree: FutureTree): Promise<CommitChanges> {
    const [now, after] = await Promise.all([refsOf(history, "now"), refsOf(history, "after")]);
    const old = [...now.tips.values()];
    const roots = range([...after.tips.values(), ...after.stashes], old);
    const [made, objects] = await Promise.all([
      commitsIn(history, "after", range([...after.tips.values()], old)),
      history.lines("after", ["rev-list", "--ignore-missing", "--objects", "--stdin"], roots),
    ]);
    const changes = new CommitChanges(history, tree, { now, after }, made.reverse());
    await eachOf(objects, (line) => {
      const [id = ""] = line.split(" ");
      history.held.add(id);
      changes.#saved.add(id);
    });
    return changes;
  }

  private constructor(history: History, tree: FutureTree, refs: Record<When, Refs>, made: Commit[]) {
    this.#history = history;
    this.#tree = tree;
    this.#refs = refs;
    this.made = made;
  }

  async losses(root: string): Promise<Loss[]> {
    const { now, after } = this.#refs;
    const losses: Loss[] = [];
    const judged = new Set<string>();
    for (const [ref, id] of now.tips) {
      if (after.tips.get(ref) === id || judged.has(id) || !/^(refs\/(heads|tags)\/|HEAD$)/.test(ref))
        continue;
      judged.add(id);
      const { dropped, rewritten } = await this.#leftBehind(id);
      for (const [path, { from, to }] of await this.#versionsIn(rewritten.map((commit) => commit.id))) {
        // An amend can take out a new file, of which the work tree had the only other copy.
        if (!from && to && this.#tree.isGone(path) && !this.#saved.has(to))
          losses.push({ kind: "committed", name: nameOf(path, root) });
      }
      if (dropped.length === 0 || !(await this.#losesWork(dropped))) continue;
      if (ref.startsWith("refs/heads/") && !after.tips.has(ref))
        losses.push({ kind: "branch", name: ref.slice("refs/heads/".length) });
      else for (const { subject } of dropped) losses.push({ kind: "commit", name: `"${subject}"` });
    }
    for (const id of now.stashes.filter((stash) => !after.stashes.includes(stash))) {
      // A stash's third parent holds its untracked files.
      const [untracked] = await this.#history.existing("now", [`${id}^3`]);
      const [parent] = await this.#history.existing("now", [`${id}^`]);
      for (const [path, versions] of await this.#versionsIn([
        `${id} ${parent}`,
        ...(untracked ? [untracked] : []),
      ]))
        if (!(await this.#livesOn(path, versions))) losses.push({ kind: "stash", name: nameOf(path, root) });
    }
    for (const [path, versions] of await this.#history.unstaged())
      if (await this.#losesStaged(path, versions)) losses.push({ kind: "staged", name: nameOf(path, root) });
    return losses;
  }

  async #losesStaged(path: string, versions: Versions & { to: string }): Promise<boolean> {
    const history = this.#history;
    // A sparse index stages whole folders, and a submodule's entry is a commit.
    if (!["file", "absent"].includes(realNode(path).kind) || path.endsWith("/")) return false;
    const old = contentAt(path);
    const ids = old ? await history.idsOf(old) : [];
    // A file that is as it was staged is judged with the other files.
    if (ids.includes(versions.to)) return false;
    // Staging a later edit replaces the earlier one, as it is meant to. Staging the last commit's version does not.
    const next = history.stagedAfter(path);
    if (next !== undefined && next !== versions.from) return false;
    if (ids.some((id) => this.#saved.has(id) && id !== versions.from)) return false;
    return !(await this.#livesOn(path, versions)) && !(await history.hasCommitted(path, [versions.to]));
  }

  /** The commits up to `tip` that no ref will reach and no remote has. Newest first. */
  async #leftBehind(tip: string): Promise<{ dropped: Commit[]; rewritten: Commit[] }> {
    const { now, after } = this.#refs;
    const pushed = [...now.tips].flatMap(([ref, id]) => (ref.startsWith("refs/remotes/") ? id : []));
    // The real repository lacks the new commits, but has their parents.
    const kept = [...after.tips.values(), ...this.made.flatMap(({ parents }) => parents), ...pushed];
    const unreached = await commitsIn(this.#history, "now", range([tip], kept));
    const rewrites = [...this.made];
    const rewritten: Commit[] = [];
    const dropped: Commit[] = [];
    for (const commit of unreached) {
      const at = rewrites.findIndex((other) => isRewriteOf(commit, other));
      if (at >= 0) {
        rewrites.splice(at, 1);
        rewritten.push(commit);
      } else if (commit.parents.length < 2) dropped.push(commit);
    }
    if (dropped.length === 0) return { dropped, rewritten };
    const marks = await this.#history.lines("after", ["rev-list", "--cherry-mark", `HEAD...${tip}`, "--"]);
    const picked = new Set(marks);
    return { dropped: dropped.filter(({ id }) => !picked.has(`=${id}`)), rewritten };
  }

  /** A squash or a soft reset drops commits, and keeps all that they changed. */
  async #losesWork(dropped: readonly Commit[]): Promise<boolean> {
    const ids = dropped.map(({ id }) => id);
    if ((await this.#history.existing("after", ids)).length < ids.length) return true;
    const files = await this.#versionsIn(ids);
    for (const [path, versions] of files) if (!(await this.#livesOn(path, versions))) return true;
    return files.size === 0 && this.made.length === 0;
  }

  /** What these commits, newest first, change. Each is a line for `git diff-tree --stdin`. */
  async #versionsIn(commits: readonly string[]): Promise<Map<string, Versions>> {
    if (commits.length === 0) return new Map();
    const args = ["diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--no-commit-id"];
    const items = await this.#history.items(args, commits.map((line) => `${line}\n`).join(""));
    const files = new Map<string, Versions>();
    for (let at = 0; at + 1 < items.length; at += 2) {
      const [, , from, to] = (items[at] ?? "").split(" ").map((id) => (NO_OBJECT.test(id) ? undefined : id));
      const path = this.#history.pathOf(items[at + 1] ?? "");
      files.set(path, { from, to: files.has(path) ? files.get(path)?.to : to });
    }
    return files;
  }

  /** Whether a file's change is still there afterwards: in a commit, in the index or in the work tree. */
  async #livesOn(path: string, { from, to }: Versions): Promise<boolean> {
    const history = this.#history;
    const content = this.#tree.contentOf(path);
    if (to === undefined) return from === undefined || content === undefined;
    if (to === from || this.#saved.has(to) || history.stagedAfter(path) === to) return true;
    if (this.#tree.entries.get(path)?.kind === "symlink") return true;
    if (!content) return false;
    const ids = await history.idsOf(content);
    if (ids.includes(to)) return true;
    if (from !== undefined && ids.includes(from)) return false;
    const now = await bytesOf(content);
    const old = isBinary(now) ? undefined : await history.textOf(to);
    if (!old) return false;
    return !(await losesText({
      old,
      now,
      by: "command",
      quoted: new Bag(),
      precious: false,
      isCopy: async () => false,
      base: async () => (from === undefined ? undefined : history.textOf(from)),
      elsewhere: async () => new Bag(),
    }));
  }
}

function isRewriteOf(commit: Commit, other: Commit): boolean {
  if (commit.authored !== other.authored) return false;
  return commit.subject === other.subject || commit.parents.join() === other.parents.join();
}

function range(from: readonly string[], not: readonly string[]): string[] {
  return [...from, ...not.map((id) => `^${id}`)];
}

async function refsOf(history: History, when: When): Promise<Refs> {
  const [refs, stashes, [head]] = await Promise.all([
    history.lines(when, ["for-each-ref", "--format=%(refname) %(objectname)"]),
    history.lines(when, ["rev-list", "--walk-reflogs", "refs/stash", "--"]),
    history.lines(when, ["rev-parse", "--quiet", "--verify", "HEAD"]),
  ]);
  const tips = new Map(refs.map((line) => line.split(" ") as [string, string]));
  tips.delete("refs/stash");
  if (head) tips.set("HEAD", head);
  return { tips, stashes };
}

async function commitsIn(history: History, when: When, revisions: readonly string[]): Promise<Commit[]> {
  const args = [
    "rev-list",
    "--ignore-missing",
    "--topo-order",
    "--format=%x09%H%x09%P%x09%at %ae%x09%s",
    "--stdin",
  ];
  const lines = await history.lines(when, args, revisions);
  return lines
    .filter((line) => line.startsWith("\t"))
    .map((line) => {
      const [, id = "", parents = "", authored = "", ...subject] = line.split("\t");
      return { id, parents: parents.split(" ").filter(Boolean), authored, subject: subject.join(" ") };
    });
}
