import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { inflateSync } from "node:zlib";
import { Boundary } from "../../base/boundary.ts";
import { blobId } from "../../base/files/git-objects.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { refreshEntries } from "../../overlay/git-index.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { type Cause, refusal } from "../causes.ts";
import type { Place } from "../isolation.ts";
import type { Project } from "../project.ts";
import { Clone } from "./clone.ts";
import { type Scan, type Seen, seenAt } from "./scan.ts";

/** What a command did to the clone, by real paths. */
export interface Outcome {
  before: Scan;
  removed: readonly string[];
  written: readonly (readonly [path: string, seen: Seen])[];
}

/** What tools keep in a project only to be quicker next time. A write there is dropped. */
const CACHES =
  /(?:^|\/)(__pycache__|\.(?:pytest|ruff|mypy)_cache|\.(?:eslint|stylelint)cache|[^/]+\.tsbuildinfo|(?<=(?:^|\/)node_modules\/)\.(?:cache|vite(?:-temp)?|(?:experimental-)?vitest(?:-cache)?))(?:\/|$)/;
const LOOSE_OBJECT = /\/objects\/([\da-f]{2})\/([\da-f]+)$/;
const OBJECT_FILE = /\/objects\/([\da-f]{2}|pack)\/[^/]+$/;
/** A run of anything but white space and ASCII's punctuation. */
const WORD = /[^\t-\r -/:-@[-`{-~]+/g;
/** Each changed file is checked whole, in the host's process. */
const MOST_BYTES = { tracked: 8 << 20, git: 64 << 20 };

/**
 * The short list of changes that may be served from a clone. Any other could hold the clone's path in a form
 * that cannot be searched for, such as a checksum.
 */
export class Servable {
  readonly #clone: Clone;
  readonly #project: Project;
  readonly #overlay: Overlay;
  readonly #commandText: string;
  readonly #doubt: Place["doubt"];
  /** The tracked files, each with the id of its staged content. */
  readonly #staged = new Map<string, { object: string; hash: string }>();
  readonly #newObjects = new Set<string>();

  constructor(clone: Clone, { project, recorder, doubt }: Place, commandText: string) {
    this.#clone = clone;
    this.#project = project;
    this.#overlay = recorder.overlay;
    this.#doubt = doubt;
    this.#commandText = commandText;
  }

  /** The writes to keep, which are all but those to caches. Doubts a change that is not on the list. */
  async writesOf(outcome: Outcome, signal: AbortSignal): Promise<Outcome["written"]> {
    const { before, written } = outcome;
    const project = this.#project;
    if (written.length > 0) await this.#readIndex();
    // An object never changes. Git only renews its time, when it was about to store the same again.
    const changed = written.filter(
      ([path]) => !(before.has(path) && project.inGit(path) && OBJECT_FILE.test(path)),
    );
    const kept = changed.filter(([path]) => !this.#isCache(path));
    try {
      await this.#check(outcome, kept, kept.length < changed.length, signal);
    } catch (error) {
      if (!(error instanceof Boundary) || signal.aborted) throw error;
      this.#doubt(error);
    }
    return kept;
  }

  async #check(
    { before, removed }: Outcome,
    kept: Outcome["written"],
    wroteCache: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const project = this.#project;
    const lost = removed.find((path) => !project.inGit(path) && !this.#isCache(path));
    // What was removed may live on only in a cache.
    if (lost && wroteCache) this.#refuse("untracked-write", lost);
    const repacked = removed.find((path) => project.inGit(path) && OBJECT_FILE.test(path));
    if (repacked) this.#refuse("repacks", repacked);

    const pause = timeSlicer();
    const parents = new Set(kept.map(([path]) => dirname(path)));
    for (const [path] of kept) {
      const id = project.inGit(path) && LOOSE_OBJECT.exec(path)?.slice(1).join("");
      if (id) this.#newObjects.add(id);
    }
    for (const [path, { kind, size }] of kept) {
      if (this.#clone.relocation.shows(path)) this.#refuse("shows-path", "");
      if (kind === "dir") {
        const isNeeded = before.get(path)?.kind === "dir" || parents.has(path) || project.inGit(path);
        if (!isNeeded) this.#refuse("untracked-write", path);
      } else if (kind !== "file") this.#refuse("untracked-write", path);
      else if (size > MOST_BYTES[project.inGit(path) ? "git" : "tracked"]) this.#refuse("new-content", path);
      else if (project.inGit(path)) this.#checkGitFile(path);
      else this.#checkTrackedFile(path, before.get(path));
      await pause()?.then(() => signal.throwIfAborted());
    }
  }

  async #readIndex(): Promise<void> {
    const { gitFolders, workTree } = this.#project;
    const index = gitFolders[0] && join(gitFolders[0], "index");
    if (!index || seenAt(this.#clone.mirror.cloned(index))?.kind !== "file") return;
    await refreshEntries(this.#contentOf(index), ({ name, object }, hash) => {
      this.#staged.set(join(workTree, name), { object, hash });
      return undefined;
    });
  }

  /** A command that names a cache may have put something there that it wants kept. */
  #isCache(path: string): boolean {
    if (this.#staged.has(path) || this.#project.inGit(path)) return false;
    const [, name] = CACHES.exec(relative(this.#project.workTree, path)) ?? [];
    return name !== undefined && !this.#commandText.includes(name);
  }

  #checkGitFile(path: string): void {
    // A pack holds its objects as compressed deltas.
    if (path.endsWith(".pack")) this.#refuse("new-content", path);
    const content = this.#contentOf(path);
    const plain = LOOSE_OBJECT.test(path)
      ? inflateSync(content, { maxOutputLength: MOST_BYTES.git })
      : content;
    if (this.#clone.relocation.shows(plain)) this.#refuse("shows-path", path);
  }

  /**
   * A checkout writes bytes that git held already. A formatter or an edit writes only words that the file or the
   * command had, and a checksum of the clone's path is none of those.
   */
  #checkTrackedFile(path: string, before: Seen | undefined): void {
    const staged = this.#staged.get(path) ?? this.#refuse("untracked-write", path);
    const content = this.#contentOf(path);
    if (!this.#newObjects.has(staged.object) && blobId(content, staged.hash) === staged.object) return;
    const source = before?.kind === "file" ? Clone.sourceOf(this.#overlay, path) : undefined;
    if (!source || (before?.size ?? 0) > MOST_BYTES.tracked) this.#refuse("new-content", path);
    const known = new Set([...wordsOf(readFileSync(source)), ...wordsOf(Buffer.from(this.#commandText))]);
    if (!wordsOf(content).every((word) => known.has(word))) this.#refuse("new-content", path);
    if (this.#clone.relocation.shows(content)) this.#refuse("shows-path", path);
  }

  #contentOf(path: string): Buffer {
    return readFileSync(this.#clone.mirror.cloned(path));
  }

  #refuse(reason: Cause, path: string): never {
    throw refusal(reason, path, this.#project.root);
  }
}

function wordsOf(bytes: Buffer): string[] {
  return bytes.toString("latin1").match(WORD) ?? [];
}
