import { dirname } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import type { ToolCall } from "../../base/host.ts";
import type { Survey } from "../../policy/shell/folder/survey.ts";
import { nameOf } from "../../policy/users-files.ts";
import { Bag } from "./bag.ts";
import { beginsWith, bytesOf, bytesReplaced, type Content, isBinary, MAX_BYTES } from "./content.ts";
import { contentAt, type FutureTree } from "./future-tree.ts";
import type { History, Standing } from "./history.ts";
import type { Loss } from "./loss.ts";
import { PRIVATE, RECORDS, remadeKind } from "./remade.ts";
import { databaseAt, losesRows } from "./sqlite.ts";
import { losesText } from "./text.ts";
import type { ToolOutput } from "./tool-output.ts";

const CONFLICT_MARKER = /^(<{7}|\|{7}|={7}|>{7}).*/gm;
const UNTRACKED: Standing = { tracked: false, ignored: false, isHeld: false, bases: [] };

/** Finds, among the changed files of one work tree, those whose bytes will be held nowhere. */
export class FileLosses {
  readonly #tree: FutureTree;
  readonly #output: ToolOutput;
  readonly #survey: Survey;
  /** Undefined for files that are in no repository. */
  readonly #history: History | undefined;
  readonly #quoted = new Map<ToolCall, Bag>();

  constructor(tree: FutureTree, output: ToolOutput, survey: Survey, history: History | undefined) {
    this.#tree = tree;
    this.#output = output;
    this.#survey = survey;
    this.#history = history;
  }

  async among(paths: readonly string[]): Promise<Loss[]> {
    if (paths.length === 0) return [];
    const standings = await this.#history?.standings(paths);
    const withTracked = new Set(
      paths.flatMap((path) => (standings?.get(path)?.tracked ? this.#goneFoldersOf(path) : [])),
    );
    const losses: Loss[] = [];
    const lostFolders = new Set<string>();
    for (const path of paths) {
      await this.#survey.pause();
      const standing = standings?.get(path) ?? UNTRACKED;
      const folder = this.#goneFoldersOf(path).findLast((each) => !withTracked.has(each));
      const isHeld = standing.isHeld && !this.#hasLog(path);
      if (isHeld || (folder && lostFolders.has(folder))) continue;
      const old = contentAt(path);
      if (!old || !(await this.#isLost(path, old, standing))) continue;
      if (folder) lostFolders.add(folder);
      const name = folder ? `${nameOf(folder, this.#survey.root)}/` : nameOf(path, this.#survey.root);
      losses.push({ kind: await this.#kindOf(path, standing, folder), name });
    }
    return losses;
  }

  async #isLost(path: string, old: Content, standing: Standing): Promise<boolean> {
    const tree = this.#tree;
    const now = tree.contentOf(path);
    // A project without git has no list of what it ignores, so the usual names stand in for one.
    const ignored = this.#history
      ? standing.ignored
      : isInside(this.#survey.root, path) && remadeKind(nameOf(path, this.#survey.root)) === "ignored";
    if (await this.#output.isRemade(path, old, { ...standing, ignored })) return false;
    if (now && this.#hasLog(path)) return this.#losesContent(path, old, now, standing);
    if (now && (await beginsWith(now, old))) return false;
    const ids = (await this.#history?.idsOf(old)) ?? [];
    if (ids.some((id) => this.#history?.held.has(id))) return false;
    if ((await tree.hasCopy(old, path)) || (await tree.hasPacked(old))) return false;
    if (!(await this.#losesContent(path, old, now, standing))) return false;
    return !(await this.#history?.hasCommitted(path, ids));
  }

  /** With a write-ahead log beside it, a database's own bytes say little. */
  #hasLog(path: string): boolean {
    return Boolean(contentAt(`${path}-wal`)?.size || this.#tree.contentOf(`${path}-wal`)?.size);
  }

  async #losesContent(
    path: string,
    before: Content,
    after: Content | undefined,
    standing: Standing,
  ): Promise<boolean> {
    if (await databaseAt(path, contentAt))
      return losesRows(path, contentAt, (each) => this.#tree.contentOf(each));
    if (Math.max(before.size, after?.size ?? 0) > MAX_BYTES) return true;
    const old = await bytesOf(before);
    const now = after ? await bytesOf(after) : Buffer.alloc(0);
    if (isBinary(old) || isBinary(now)) return bytesReplaced(old, now) > 0;

    const calls = this.#tree.callsChanging(path);
    const { bases, ignored } = standing;
    return losesText({
      old,
      now,
      by: calls.some(({ args }) => typeof args.command === "string") ? "command" : "tool",
      quoted: await this.#wordsOf(calls),
      precious: ignored || PRIVATE.test(path) || RECORDS.test(path) || this.#survey.isDenied(path),
      isCopy: async () => after !== undefined && this.#isCopy(path, after),
      base: () => this.#baseOf(bases, old),
      elsewhere: () => this.#tree.linesGained(),
    });
  }

  /** In a conflict, git holds each side, and it wrote the markers between them. */
  async #baseOf(ids: readonly string[], old: Buffer): Promise<Buffer | undefined> {
    const texts = await Promise.all(ids.map((id) => this.#history?.textOf(id)));
    if (ids.length < 2) return texts[0];
    const markers = old.toString("latin1").match(CONFLICT_MARKER) ?? [];
    const parts = [...texts.filter((text) => text !== undefined), Buffer.from(markers.join("\n"), "latin1")];
    return Buffer.concat(parts.flatMap((part) => [part, Buffer.from("\n")]));
  }

  async #isCopy(path: string, content: Content): Promise<boolean> {
    const history = this.#history;
    if (history && (await history.hasAlready(await history.idsOf(content)))) return true;
    const entry = this.#tree.entries.get(path);
    const movedFrom = entry?.kind === "file" ? entry.origin?.real : undefined;
    return (movedFrom !== undefined && movedFrom !== path) || this.#tree.hasCopyBeside(content, path);
  }

  async #kindOf(path: string, { tracked }: Standing, folder: string | undefined): Promise<Loss["kind"]> {
    const stays = this.#tree.contentOf(path) !== undefined;
    if (!isInside(this.#survey.root, path)) return "outside";
    if (stays && (await databaseAt(path, contentAt))) return "rows";
    if (tracked) return "edits";
    if (folder) return "folder";
    return stays ? "overwritten" : "file";
  }

  async #wordsOf(calls: readonly ToolCall[]): Promise<Bag> {
    const words = new Bag();
    for (const call of calls) {
      const quoted =
        this.#quoted.get(call) ?? (await (await Bag.ofLines(Buffer.from(textOf(call.args)))).words());
      this.#quoted.set(call, quoted);
      await words.absorb(quoted);
    }
    return words;
  }

  /** The folders around a path that go with it, nearest first. */
  #goneFoldersOf(path: string): string[] {
    const folder = dirname(path);
    return folder !== path && this.#tree.isGone(folder) ? [folder, ...this.#goneFoldersOf(folder)] : [];
  }
}

function textOf(value: unknown): string {
  if (typeof value === "string") return value;
  return typeof value === "object" && value !== null ? Object.values(value).map(textOf).join("\n") : "";
}
