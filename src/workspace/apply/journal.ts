import { mkdirSync, renameSync, rmSync, unlinkSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { isPresent } from "../../base/files/node.ts";
import { mtimeOf } from "../../base/files/times.ts";
import { ownName } from "../../overlay/owner.ts";
import type { Patch } from "./patch.ts";
import type { ModeChange } from "./plan.ts";

export const JOURNAL_VERSION = 3;
/** A staging folder's one subfolder. Git adds nothing under this name, even by force, and other tools skip it. */
export const UNSEEN = ".git";

/**
 * The phase is the file's extension, so that moving on is atomic and needs no disk space.
 * - `draft`: the journal is being written, and the project is untouched.
 * - `unapplied`: the project has at most our temporary files and locks.
 * - `moving`: every new file is staged, and some may be in it. Patches may be made or torn.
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
  /** The folder that holds the `old` and `new` names. Without one, as before version 3, they lie beside the path. */
  staging?: string | undefined;
  /** The subfolder of `staging` that holds the `new` name, if that must inherit from the path's folder. */
  subfolder?: string | undefined;
  /** Where `old` is kept once the step is applied. Without this it is removed. */
  keepAs?: string | undefined;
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
  /** The step's folder in the undo log, which is removed if the step is not applied. */
  undoFolder?: string | undefined;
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

  static begin(content: Omit<JournalRecord, "version">): Journal {
    const journal = new Journal({ version: JOURNAL_VERSION, ...content }, ownName(), "draft");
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

  temporary(index: number, role: "new" | "old"): string {
    const { path, staging, subfolder = "" } = this.record.moves[index] as JournalMove;
    if (!staging) return join(dirname(path), `.${this.lockTarget}-${index}.${role}`);
    return join(staging, UNSEEN, role === "new" ? subfolder : "", `${index}.${role}`);
  }

  /** The name that a move's staging subfolder has for a moment, while it is still empty. */
  subfolderAtFirst({ path, subfolder }: JournalMove): string {
    return join(dirname(path), `.${this.lockTarget}-${subfolder}`);
  }

  get stagingFolders(): Set<string> {
    return new Set(this.record.moves.flatMap(({ staging }) => staging ?? []));
  }

  end(): void {
    unlinkSync(this.#file);
  }

  get #file(): string {
    return `${this.#stem}.${this.#phase}`;
  }
}
