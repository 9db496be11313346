import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { isPresent } from "../../base/files/node.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Writer } from "../losses/writer.ts";
import { KEEP_MS, MAX_TOTAL_BYTES } from "./limits.ts";

/**
 * The state folder's `undo/` has a folder for each entry, called time.project.random. That holds `entry.json` and
 * a numbered folder for each step, with its `step.json` and the saved files.
 */
export const UNDO_VERSION = 1;
export const ENTRY_FILE = "entry.json";
export const STEP_FILE = "step.json";
const REMOVED = ".removed";

/** One Tab or one yes. */
export interface EntryRecord {
  version: number;
  root: string;
  label: string;
  /** The process whose conversation made the entry. Left out once that conversation is closed. */
  owner?: string | undefined;
  /** The calls that ran live. */
  live: string[];
  bytes: number;
}

export type State<File, Folder = unknown> =
  | { kind: "absent" }
  | ({ kind: "dir"; mode: number } & Folder)
  | { kind: "symlink"; target: string }
  | ({ kind: "file"; mode: number } & File);

/** `staged` is for git's index, which git rewrites without changing what it stages. */
export type Hashed = State<{ digest: string; staged?: string | undefined }>;

/**
 * A file's old bytes are in `copy`, below the step's folder, or else they are what the step left at the path
 * `sameAs`. With neither, they were too large to keep.
 */
export type Saved = State<
  { copy?: string | undefined; sameAs?: string | undefined },
  { mtimeNs?: string | undefined }
>;

export interface PathRecord {
  path: string;
  before: Saved;
  after: Hashed;
  writer?: Writer | undefined;
}

export interface StepRecord {
  paths: PathRecord[];
  /** Files that the step left alone, and that tell of a later commit. */
  heads: { path: string; state: Hashed }[];
}

export function undoFolder(): string {
  return resolve(stateFolder(), "undo");
}

/** The folders of the entries, newest first. */
export function entryFolders(folder: string = undoFolder()): string[] {
  const names = isPresent(folder) ? readdirSync(folder) : [];
  return names
    .sort()
    .reverse()
    .map((name) => join(folder, name));
}

function timeOf(entryFolder: string): number {
  return Number.parseInt(basename(entryFolder), 10);
}

export function isKept(entryFolder: string): boolean {
  return !entryFolder.endsWith(REMOVED) && Date.now() - timeOf(entryFolder) < KEEP_MS;
}

/** A reader finds the whole of the old record or of the new. */
export function writeRecord(file: string, record: EntryRecord | StepRecord): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, JSON.stringify(record), { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

/** Renames the entry first, so that a half-removed one is never offered. Never rejects. */
export async function removeEntry(folder: string): Promise<void> {
  const removed = folder.endsWith(REMOVED) ? folder : folder + REMOVED;
  try {
    renameSync(folder, removed);
    await removeTree(removed);
  } catch {
    // Another process may be sweeping it. Otherwise the next sweep does.
  }
}

/** Removes the entries that are older than a day, and the oldest beyond the total size. Never rejects. */
export async function sweepUndo(store: string = undoFolder()): Promise<void> {
  const pause = timeSlicer();
  let bytes = 0;
  try {
    for (const [index, folder] of entryFolders(store).entries()) {
      if (isKept(folder)) bytes += bytesOf(folder);
      if (!isKept(folder) || (index > 0 && bytes > MAX_TOTAL_BYTES)) await removeEntry(folder);
      await pause();
    }
  } catch {
    // A state folder that cannot be read is reported by the first apply.
  }
}

function bytesOf(entryFolder: string): number {
  try {
    return Number(JSON.parse(readFileSync(join(entryFolder, ENTRY_FILE), "utf8")).bytes) || 0;
  } catch {
    return 0;
  }
}
