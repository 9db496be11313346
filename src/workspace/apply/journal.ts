import { randomBytes } from "node:crypto";
import { mkdirSync, renameSync, rmSync, unlinkSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { isPresent } from "../../base/files/node.ts";
import { mtimeOf } from "../../base/files/times.ts";
import { ownName } from "../../overlay/owner.ts";
import type { Patch } from "./patch.ts";
import type { ModeChange } from "./plan.ts";

export const JOURNAL_VERSION = 2;

/**
 * The phase is the file's extension, so that moving on is atomic and needs no disk space.
 * - `draft`: the journal is being written, and the project is untouched.
 * - `unapplied`: the project has at most our temporary files and locks.
 * - `moving`: every new file is ready beside its place, and some may be in it. Patches may be made or torn.
 * - `applied`: all are. Temporary files, locks and folders' modes remain to be seen to.
 */
export type Phase = "draft" | "unapplied" | "moving" | "applied";

export interface JournalMove {
  path: string;
  /** Whether something was there. Until the end it is kept under the move's `old` name. */
  displaces: boolean;
  /** Whether something is put there, from the move's `new` name. */
  places: boolean;
  /** A file over a file: the path is never empty in between. */
  overwrites: boolean;
  /** A digest of what is placed, to tell it from a later edit. Left out of a step that is a single rename. */
  fingerprint?: string | undefined;
  isGitObject: boolean;
}

export interface JournalRecord {
  version: number;
  id: string;
  root: string;
  /** Version 1 has none. */
  patches: Patch[];
  moves: JournalMove[];
  modes: ModeChange[];
  locks: string[];
}

export function journalFolder(): string {
  return join(stateFolder(), "journals");
}

/** The record of one apply, in a file called owner.id.phase. */
export class Journal {
  readonly record: JournalRecord;
  readonly #stem: string;
  #phase: Phase;

  constructor(record: JournalRecord, owner: string, phase: Phase) {
    this.record = record;
    this.#stem = join(journalFolder(), `${owner}.${record.id}`);
    this.#phase = phase;
  }

  static begin(content: Omit<JournalRecord, "version" | "id">): Journal {
    const id = randomBytes(6).toString("hex");
    const journal = new Journal({ version: JOURNAL_VERSION, id, ...content }, ownName(), "draft");
    mkdirSync(journalFolder(), { recursive: true, mode: 0o700 });
    try {
      writeFileSync(journal.#file, JSON.stringify(journal.record), { flag: "wx", mode: 0o600 });
      journal.enter("unapplied");
    } catch (error) {
      rmSync(journal.#file, { force: true });
      throw error;
    }
    return journal;
  }

  get phase(): Phase {
    return this.#phase;
  }

  /** What our lock files point at, which tells them from git's own. */
  get lockTarget(): string {
    return `forerun-${this.record.id}`;
  }

  get writtenNs(): bigint {
    return mtimeOf(this.#file);
  }

  /** In the `moving` phase, whether a move has been made. Its temporary names tell. */
  wasMade(index: number): boolean {
    const { places, displaces, fingerprint } = this.record.moves[index] ?? {};
    const has = (role: "new" | "old"): boolean => isPresent(this.temporary(index, role));
    if (!places) return has("old");
    // Undoing an overwrite renames `old` back, so without `old` the move counts as not made. The exception is
    // a step of a single rename, known by its lack of a fingerprint, which never keeps an `old`.
    return !has("new") && (!displaces || fingerprint === undefined || has("old"));
  }

  enter(phase: Phase): void {
    renameSync(this.#file, `${this.#stem}.${phase}`);
    this.#phase = phase;
  }

  /** Waits until the journal and its phase would outlast a power cut. */
  async flush(): Promise<void> {
    // Windows cannot flush a folder.
    for (const path of process.platform === "win32" ? [this.#file] : [this.#file, journalFolder()]) {
      const handle = await open(path, path === this.#file ? "r+" : "r");
      await handle.sync().finally(() => handle.close());
    }
  }

  /** Beside the path, since a rename cannot cross file systems. Git passes over names with a leading dot. */
  temporary(index: number, role: "new" | "old"): string {
    return join(dirname(this.record.moves[index]?.path ?? ""), `.${this.lockTarget}-${index}.${role}`);
  }

  end(): void {
    unlinkSync(this.#file);
  }

  get #file(): string {
    return `${this.#stem}.${this.#phase}`;
  }
}
