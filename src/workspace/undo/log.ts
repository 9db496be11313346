import { randomBytes } from "node:crypto";
import { basename, dirname, join } from "node:path";
import type { Change } from "../../base/files/change.ts";
import { shortPath } from "../../base/files/inside.ts";
import { isPresent, realNode } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import type { ToolCall } from "../../base/host.ts";
import { clipped } from "../../base/printable.ts";
import { isAbandoned, ownName, shortHash } from "../../overlay/owner.ts";
import type { Keeper, Keeping } from "../apply/apply.ts";
import { Digests } from "../apply/digests.ts";
import { writersIn } from "../losses/writer.ts";
import { MAX_STEP_BYTES, MAX_TOTAL_BYTES } from "./limits.ts";
import { planApplied, planExpected, type SaveOptions, type StepPlan } from "./save.ts";
import { hashed } from "./states.ts";
import {
  ENTRY_FILE,
  type EntryRecord,
  entryFolders,
  isKept,
  STEP_FILE,
  type StepRecord,
  sweepUndo,
  UNDO_VERSION,
  undoFolder,
  writeRecord,
} from "./store.ts";

const MAX_LABEL = 120;
/** An entry that has grown by less does not start a sweep, unless it is new. */
const SWEEP_BYTES = 1 << 20;
/** The sweep waits until the Tab is over. */
const SWEEP_DELAY_MS = 2000;
/** For an entry whose process cannot be seen, as after a container is started again. */
const INHERIT_AFTER_MS = 60_000;

export interface LogEntry {
  folder: string;
  record: EntryRecord;
  /** Whether an earlier conversation in the project made it. */
  isInherited: boolean;
}

/** What one conversation's Tabs and yeses have replaced. An entry reaches the disk with its first step. */
export class UndoLog implements Keeper {
  readonly root: string;
  /** Oldest first. */
  readonly #entries: LogEntry[] = [];
  /** Folders of entries that are undone, or that the user has been told cannot be. */
  readonly #passed = new Set<string>();
  #expected: { file: string; record: StepRecord }[] = [];
  #isOpen = false;
  #steps = 0;
  #begunAtMs = 0;

  constructor(root: string) {
    this.root = realPath(root);
  }

  /** Opens the entry of one Tab or one yes. */
  begin(label: string): void {
    // The time orders the entries on the disk, so no two get the same.
    this.#begunAtMs = Math.max(Date.now(), this.#begunAtMs + 1);
    const name = `${this.#begunAtMs}.${shortHash(this.root)}.${randomBytes(4).toString("hex")}`;
    const record = {
      version: UNDO_VERSION,
      root: this.root,
      label: clipped(label, MAX_LABEL),
      owner: ownName(),
      live: [],
      bytes: 0,
    };
    this.#entries.push({ folder: join(undoFolder(), name), record, isInherited: false });
    this.#isOpen = true;
  }

  /** The calls that run live from now on are no part of the entry. */
  end(): void {
    this.#isOpen = false;
  }

  /** Notes a call that the host ran itself, and whose changes are therefore not known. */
  ranLive(label: string): void {
    if (!this.#isOpen) return;
    const entry = this.#current();
    entry.record.live.push(clipped(label, MAX_LABEL));
    // An entry that only ran live is stored so that a later conversation does not pass over it in silence.
    if (this.#steps > 0) tryToWrite(entry);
  }

  /** Keeps what one call replaces. The call tells a build's output from a source. */
  keeperFor(call: ToolCall): Keeper {
    return { plan: (step) => this.plan(step, call) };
  }

  async plan(step: Parameters<Keeper["plan"]>[0], call?: ToolCall): Promise<Keeping> {
    const entry = this.#current();
    const options = this.#nextStep(entry, call);
    const plan = await planApplied(step, options);
    return { folder: options.folder, keepAs: plan.keepAs, save: () => save(entry, plan) };
  }

  /** Call just before the host makes these changes itself. Never rejects. */
  async expect(changes: readonly Change[], call?: ToolCall): Promise<void> {
    if (changes.length === 0) return;
    const entry = this.#current();
    const options = this.#nextStep(entry, call);
    try {
      const plan = await planExpected(changes, options);
      await save(entry, plan);
      this.#expected.push({ file: join(options.folder, STEP_FILE), record: plan.record });
    } catch {
      const paths = changes.map(({ path }) => shortPath(this.root, path));
      entry.record.live.push(clipped(`an edit of ${paths.join(", ")}, which could not be saved`, MAX_LABEL));
      tryToWrite(entry);
    }
  }

  /** Call as soon as the host has finished: what it wrote may differ from what was expected. Never rejects. */
  async confirm(): Promise<void> {
    const expected = this.#expected;
    this.#expected = [];
    const later = new Set<string>();
    try {
      for (const { file, record } of expected.toReversed()) {
        for (const each of record.paths) {
          if (!later.has(each.path)) each.after = await hashed(each.path, realNode(each.path), new Digests());
          later.add(each.path);
        }
        if (isPresent(file)) writeRecord(file, record);
      }
    } catch {
      // The prediction stands. If it is wrong, undo refuses.
    }
  }

  /** Lets a later conversation in the project undo the entries. */
  close(): void {
    for (const entry of this.#entries) {
      entry.record.owner = undefined;
      if (isPresent(entry.folder)) tryToWrite(entry);
    }
  }

  /** Newest first: this conversation's own entries, then those of conversations in the project that have ended. */
  async *entries(): AsyncGenerator<LogEntry> {
    const isOffered = (folder: string): boolean => isKept(folder) && !this.#passed.has(folder);
    yield* this.#entries.toReversed().filter(({ folder }) => isOffered(folder));
    const { readEntry } = await import("./read-entry.ts");
    for (const folder of entryFolders().filter(isOffered)) {
      if (basename(folder).split(".")[1] !== shortHash(this.root)) continue;
      if (this.#entries.some((entry) => entry.folder === folder)) continue;
      if (!isPresent(join(folder, ENTRY_FILE))) continue;
      const record = readEntry(folder);
      const hasEnded = !record.owner || isAbandoned(record.owner, folder, INHERIT_AFTER_MS);
      if (record.root === this.root && hasEnded) yield { folder, record, isInherited: true };
    }
  }

  /** The next undo goes to the entry before. */
  pass({ folder }: LogEntry): void {
    this.#passed.add(folder);
  }

  #current(): LogEntry {
    const last = this.#entries.at(-1);
    if (!last || this.#passed.has(last.folder)) this.begin(last?.record.label ?? "");
    return this.#entries.at(-1) as LogEntry;
  }

  #nextStep({ folder, record }: LogEntry, call: ToolCall | undefined): SaveOptions {
    const room = Math.min(MAX_STEP_BYTES, MAX_TOTAL_BYTES - record.bytes);
    return {
      root: this.root,
      folder: join(folder, String(this.#steps++)),
      room,
      writerOf: call && writersIn(call),
    };
  }
}

async function save({ folder, record }: LogEntry, plan: StepPlan): Promise<void> {
  const isNew = !isPresent(folder);
  record.bytes += plan.bytes;
  if (isNew || plan.bytes > 0) writeRecord(join(folder, ENTRY_FILE), record);
  await plan.write();
  if (isNew || plan.bytes >= SWEEP_BYTES) setTimeout(sweepUndo, SWEEP_DELAY_MS, dirname(folder)).unref();
}

function tryToWrite({ folder, record }: LogEntry): void {
  try {
    writeRecord(join(folder, ENTRY_FILE), record);
  } catch {
    // This conversation still has the record in memory.
  }
}
