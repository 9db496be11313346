import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type { Change, Entry } from "../../base/files/change.ts";
import { realNode } from "../../base/files/node.ts";
import type { ToolCall } from "../../base/host.ts";
import type { Survey } from "../../policy/shell/folder/survey.ts";
import { nameOf } from "../../policy/users-files.ts";
import { Bag } from "./bag.ts";
import { beginsWith, bytesOf, type Content, isBinary, MAX_BYTES } from "./content.ts";
import { remadeKind } from "./remade.ts";
import { chiefOf, type Writer, writersIn } from "./writer.ts";

/** How much of what the steps write is searched for lines that have moved. */
const MAX_SEARCHED_BYTES = 2 * 1024 * 1024;
/** What opening a file costs, in bytes read. */
const COST_OF_A_FILE = 2048;
/** A larger folder is not searched for a copy of one of its files. */
const MAX_SIBLINGS = 200;
const ARCHIVE = /\.(tar|gz|tgz)$/;

/** A call, and what it changed. */
export interface CallChanges {
  call: ToolCall;
  changes: readonly Change[];
}

interface Written extends Content {
  path: string;
}

/** The files as some steps would leave them. */
export class FutureTree {
  readonly entries = new Map<string, Entry>();
  /** The files that the steps write and leave, but for empty ones. */
  readonly written: Written[] = [];
  readonly #calls = new Map<string, ToolCall[]>();
  readonly #writers = new Map<string, Writer[]>();
  readonly #bySize = new Map<number, Written[]>();
  readonly #byName = new Map<string, Written[]>();
  readonly #siblings = new Map<string, Written[]>();
  readonly #survey: Survey;
  #gained: Promise<Bag> | undefined;
  #archives: Promise<Buffer[]> | undefined;

  static async of(steps: readonly CallChanges[], survey: Survey): Promise<FutureTree> {
    const tree = new FutureTree(survey);
    for (const { call, changes } of steps) {
      const writerOf = writersIn(call);
      for (const { path, entry } of changes) {
        await survey.pause();
        tree.entries.set(path, entry);
        append(tree.#calls, path, call);
        append(tree.#writers, path, writerOf(path));
      }
    }
    for (const [path, entry] of tree.entries) {
      await survey.pause();
      const content = entry.kind === "file" ? contentAt(entry.blob) : undefined;
      if (!content?.size) continue;
      const file = { ...content, path };
      tree.written.push(file);
      append(tree.#bySize, file.size, file);
      append(tree.#byName, basename(path), file);
    }
    return tree;
  }

  private constructor(survey: Survey) {
    this.#survey = survey;
  }

  /** Undefined if no file will be there. */
  contentOf(path: string): Content | undefined {
    const entry = this.entries.get(path);
    if (!entry) return contentAt(path);
    return entry.kind === "file" ? contentAt(entry.blob) : undefined;
  }

  isGone(path: string): boolean {
    return this.entries.get(path)?.kind === "absent";
  }

  callsChanging(path: string): readonly ToolCall[] {
    return this.#calls.get(path) ?? [];
  }

  writerOf(path: string): Writer {
    return chiefOf(this.#writers.get(path) ?? []);
  }

  /** Whether another file will have this content: one that the steps write, or one that stays beside `path`. */
  async hasCopy(content: Content, path: string): Promise<boolean> {
    const others = (files: Written[] = []): Written[] => files.filter((file) => file.path !== path);
    return (
      (await this.#isAmong(others(this.#byName.get(basename(path))), content)) ||
      (await this.#isAmong(others(this.#bySize.get(content.size)), content)) ||
      this.hasCopyBeside(content, path)
    );
  }

  /** Whether a file in the same folder has this content, and stays as it is. */
  async hasCopyBeside(content: Content, path: string): Promise<boolean> {
    return this.#isAmong(await this.#staying(dirname(path)), content);
  }

  /** Whether the steps pack this content with tar or gzip. */
  async hasPacked(content: Content): Promise<boolean> {
    this.#archives ??= this.#unpacked();
    const archives = await this.#archives;
    if (archives.length === 0 || content.size > MAX_BYTES) return false;
    const bytes = await bytesOf(content);
    return archives.some((archive) => archive.includes(bytes));
  }

  /** The lines that the written files gain. */
  linesGained(): Promise<Bag> {
    this.#gained ??= this.#linesGained();
    return this.#gained;
  }

  async #isAmong(files: readonly Content[], content: Content): Promise<boolean> {
    for (const file of files) {
      await this.#survey.pause();
      if (file.size === content.size && (await beginsWith(file, content))) return true;
    }
    return false;
  }

  async #linesGained(): Promise<Bag> {
    const gained = new Bag();
    let budget = MAX_SEARCHED_BYTES;
    for (const file of this.written) {
      await this.#survey.pause();
      const name = nameOf(file.path, this.#survey.root);
      const old = contentAt(file.path);
      const cost = COST_OF_A_FILE + file.size + (old?.size ?? 0);
      if (cost > budget || name.split("/").includes(".git") || remadeKind(name) === "cache") continue;
      budget -= cost;
      const bytes = await bytesOf(file);
      if (isBinary(bytes)) continue;
      const before = old ? await Bag.ofLines(await bytesOf(old)) : new Bag();
      await gained.absorb(await (await Bag.ofLines(bytes)).minus(before));
    }
    return gained;
  }

  async #unpacked(): Promise<Buffer[]> {
    const archives: Buffer[] = [];
    let budget = MAX_BYTES;
    for (const file of this.written.filter(({ path }) => ARCHIVE.test(path))) {
      if (file.size >= budget) continue;
      const packed = await bytesOf(file);
      const bytes = await promisify(gunzip)(packed, { maxOutputLength: budget }).catch(() => packed);
      budget -= bytes.length;
      archives.push(bytes);
    }
    return archives;
  }

  async #staying(folder: string): Promise<Written[]> {
    let files = this.#siblings.get(folder);
    if (files) return files;
    const names = await readdir(folder).catch(() => []);
    const paths = names.map((name) => join(folder, name)).filter((path) => !this.entries.has(path));
    files = (paths.length > MAX_SIBLINGS ? [] : paths).flatMap((path) => {
      const content = contentAt(path);
      return content ? { ...content, path } : [];
    });
    this.#siblings.set(folder, files);
    return files;
  }
}

/** The real file at a path. Undefined for anything else. */
export function contentAt(path: string): Content | undefined {
  const node = realNode(path);
  return node.kind === "file" ? { source: path, size: Number(node.stats.size) } : undefined;
}

export function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
