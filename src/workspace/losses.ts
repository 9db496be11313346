import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { isInside } from "../base/files/inside.ts";
import { isPresent } from "../base/files/node.ts";
import { Survey } from "../policy/shell/folder/survey.ts";
import { openRepository } from "../policy/shell/git/repository.ts";
import { nameOf } from "../policy/users-files.ts";
import type { Guard } from "./guard.ts";
import { CommitChanges } from "./losses/commits.ts";
import { FileLosses } from "./losses/files.ts";
import { append, type CallChanges, contentAt, FutureTree } from "./losses/future-tree.ts";
import { History } from "./losses/history.ts";
import type { Loss } from "./losses/loss.ts";
import { databaseAt } from "./losses/sqlite.ts";
import { ToolOutput } from "./losses/tool-output.ts";

/** Of the files in git's folder, people write only the hooks. */
const GITS_OWN = /(^|\/)\.git(\/(?!hooks\/[\w-]+$)|$)/;

const UNCHECKED: Loss = { kind: "unchecked", name: "files" };

export interface Findings {
  losses: Loss[];
  /** The commits that the steps make, oldest first. */
  commits: { id: string; subject: string }[];
}

/**
 * What applying these steps would destroy. Every byte that they remove or overwrite counts, unless git or another
 * file will hold it, a tool is known to make it again, or the change is formatting or an ordinary edit.
 * Rejects only when aborted.
 */
export async function audit(
  steps: readonly CallChanges[],
  { root, denied }: Pick<Guard, "root" | "denied">,
  signal?: AbortSignal,
): Promise<Findings> {
  const findings: Findings = { losses: [], commits: [] };
  if (steps.every(({ changes }) => changes.length === 0)) return findings;
  let scratch: string | undefined;
  try {
    scratch = await mkdtemp(join(tmpdir(), "forerun-git-"));
    const folder = scratch;
    const env = { ...process.env, GIT_INDEX_FILE: join(folder, "no-index") };
    await Survey.of({ root, cwd: root, denied, env, signal }, async (survey) => {
      await new Audit(await FutureTree.of(steps, survey), survey, findings).run(folder);
    });
  } catch {
    signal?.throwIfAborted();
    findings.losses.push(UNCHECKED);
  } finally {
    if (scratch) await rm(scratch, { recursive: true, force: true });
  }
  return findings;
}

class Audit {
  readonly #tree: FutureTree;
  readonly #survey: Survey;
  readonly #findings: Findings;
  readonly #output: ToolOutput;
  readonly #tops = new Map<string, string | undefined>();

  constructor(tree: FutureTree, survey: Survey, findings: Findings) {
    this.#tree = tree;
    this.#survey = survey;
    this.#findings = findings;
    this.#output = new ToolOutput(tree, survey.root);
  }

  async run(scratch: string): Promise<void> {
    const { root } = this.#survey;
    const byWorkTree = new Map<string | undefined, string[]>([[this.#topOf(root), []]]);
    for (const changed of this.#tree.entries.keys()) {
      await this.#survey.pause();
      // A database changes with its log, even where its own file does not.
      const path = (changed.endsWith("-wal") && (await databaseAt(changed, contentAt))) || changed;
      if (path !== changed && this.#tree.entries.has(path)) continue;
      if (this.#output.isSurelyRemade(path)) continue;
      const name = nameOf(path, root);
      const top = this.#topOf(dirname(path));
      if (!GITS_OWN.test(name)) {
        if (contentAt(path)?.size) append(byWorkTree, top, path);
      } else if (name.endsWith(".git/HEAD") && (await this.#isHistoryGone(path))) {
        this.#findings.losses.push({ kind: "history", name: `${dirname(name)}/` });
      } else if (!byWorkTree.has(top)) byWorkTree.set(top, []);
    }
    let count = 0;
    for (const [top, paths] of byWorkTree) await this.#judge(top, paths, join(scratch, String(count++)));
  }

  async #judge(top: string | undefined, paths: string[], scratch: string): Promise<void> {
    const tree = this.#tree;
    const survey = this.#survey;
    const repository = top && (await openRepository(top, survey).catch(() => "failed" as const));
    if (repository === "failed") {
      // Git may hold any of these files, so none is named as lost. Ordinary edits still pass.
      const doubts = await new FileLosses(tree, this.#output, survey, undefined).among(paths);
      if (doubts.length > 0) this.#add([UNCHECKED]);
      return;
    }
    const history = repository ? await History.of(repository, tree, scratch) : undefined;
    const commits = history && (await CommitChanges.of(history, tree));
    this.#findings.commits = this.#findings.commits.concat(commits?.made ?? []);
    this.#add((await commits?.losses(survey.root)) ?? []);
    const isGits = (path: string): boolean =>
      history !== undefined && isInside(history.folders.common, path) && !/\/hooks\/[\w-]+$/.test(path);
    const files = new FileLosses(tree, this.#output, survey, history);
    this.#add(await files.among(paths.filter((path) => !isGits(path))));
  }

  async #isHistoryGone(head: string): Promise<boolean> {
    const old = contentAt(head);
    return old !== undefined && !this.#tree.contentOf(head) && !(await this.#tree.hasCopy(old, head));
  }

  #add(losses: readonly Loss[]): void {
    for (const loss of losses) this.#findings.losses.push(loss);
  }

  /** The nearest folder with a `.git` that stays. Submodules and nested clones answer for their own files. */
  #topOf(folder: string): string | undefined {
    if (!this.#tops.has(folder)) {
      const dotGit = join(folder, ".git");
      const above = (): string | undefined =>
        dirname(folder) === folder ? undefined : this.#topOf(dirname(folder));
      this.#tops.set(folder, isPresent(dotGit) && !this.#tree.isGone(dotGit) ? folder : above());
    }
    return this.#tops.get(folder);
  }
}
