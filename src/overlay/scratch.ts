import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { boundary } from "../base/boundary.ts";
import { scratchParent } from "../base/files/folders.ts";
import { removeTree, removeTreeSync } from "../base/files/remove-tree.ts";
import { isAbandoned, ownName, shortHash } from "./owner.ts";

/** How long to keep a folder whose owner cannot be checked. Far longer than a speculation lives. */
const PATIENCE_MS = 24 * 60 * 60 * 1000;
/** Starts with a hash of its owner's name. */
const SHORT_NAME = /^([\da-f]{8})[\w-]{4}$/;
const FOLDERS = Symbol.for("forerun.scratch-folders");

type ExitListener = (() => void) & { [FOLDERS]: Set<string> };

/** One speculation's private folder, made on first use. */
export class Scratch {
  #folder: string | undefined;
  #count = 0;
  readonly #kept = new Set<bigint>();
  #keptBytes = 0;
  #removal: Promise<void> | undefined;
  #discarding: Promise<unknown> = Promise.resolve();

  /** A path in the folder that nothing has used yet. */
  newPath(): string {
    if (this.#removal) throw boundary("failed", "the overlay has been cleaned up");
    this.#folder ??= makeFolder();
    return join(this.#folder, String(this.#count++));
  }

  /** The size of the blobs that the speculation's steps have left here. */
  get keptBytes(): number {
    return this.#keptBytes;
  }

  /** Counts a blob, once however many names it has. */
  keep(blob: string): void {
    const stats = lstatSync(blob, { bigint: true, throwIfNoEntry: false });
    if (!stats || this.#kept.has(stats.ino)) return;
    this.#kept.add(stats.ino);
    this.#keptBytes += Math.max(Number(stats.size), Number(stats.blocks) * 512);
  }

  /** Removes one of its paths. Nobody need wait: whatever is left goes with the folder. Never rejects. */
  discard(path: string): Promise<unknown> {
    this.#discarding = this.#discarding.then(() => removeTree(path)).catch(() => {});
    return this.#discarding;
  }

  /** Never rejects: what cannot be removed now is tried again on exit, and swept after that. */
  remove(): Promise<void> {
    const folder = this.#folder;
    this.#removal ??= this.#discarding
      .then(() => (folder ? removeFolder(folder) : undefined))
      .catch(() => {});
    return this.#removal;
  }

  /** Call when a tool ends. If it outlived `remove`, its `mkdir -p` may have made the folder again. */
  async removeAgain(): Promise<void> {
    if (!this.#removal || !this.#folder) return;
    await this.#removal;
    await removeFolder(this.#folder).catch(() => {});
  }
}

/**
 * A place for a folder that may hold Unix sockets, whose paths have 104 bytes at most on macOS and 108 on Linux. The
 * caller removes it, and has a `Scratch` in use for as long.
 */
export function shortScratchPath(): string {
  return join(
    realpathSync.native(scratchParent()),
    shortHash(ownName()) + randomBytes(3).toString("base64url"),
  );
}

/** Removes the folders of processes that were killed. */
export async function sweepScratch(): Promise<void> {
  const parent = scratchParent();
  if (!isOwnFolder(parent)) return;
  const names = readdirSync(parent);
  const living = names.filter((name) => !isAbandoned(name, join(parent, name), PATIENCE_MS));
  for (const name of names) {
    const [, owner] = SHORT_NAME.exec(name) ?? [];
    if (owner ? living.some((other) => shortHash(other) === owner) : living.includes(name)) continue;
    // Another process may be sweeping it too.
    await removeTree(join(parent, name)).catch(() => {});
  }
}

function makeFolder(): string {
  const parent = scratchParent();
  if (!lstatSync(parent, { throwIfNoEntry: false })) mkdirSync(parent, { recursive: true, mode: 0o700 });
  // In a shared folder such as /var/tmp, another user may have made this name first.
  if (!isOwnFolder(parent))
    throw boundary("scratch", `${parent} is not your own folder: set FORERUN_SCRATCH_DIR`);
  chmodSync(parent, 0o700);
  const processFolder = join(realpathSync.native(parent), ownName());
  mkdirSync(processFolder, { recursive: true, mode: 0o700 });
  const folder = mkdtempSync(join(processFolder, "s"));
  (exitListener() ?? addExitListener())[FOLDERS].add(folder);
  return folder;
}

function isOwnFolder(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats?.isDirectory() === true && stats.uid === (process.getuid?.() ?? stats.uid);
}

async function removeFolder(folder: string): Promise<void> {
  // A write that was under way can add a file behind the first pass.
  await removeTree(folder).catch(() => removeTree(folder));
  removeIfEmpty(dirname(folder));
  const listener = exitListener();
  listener?.[FOLDERS].delete(folder);
  if (listener?.[FOLDERS].size === 0) process.off("exit", listener);
}

function removeIfEmpty(folder: string): void {
  try {
    rmdirSync(folder);
  } catch {
    // Another speculation is still using it.
  }
}

/** The exit listener carries the folders, so that reloading this module adds no second listener. */
function exitListener(): ExitListener | undefined {
  return process.listeners("exit").find((listener): listener is ExitListener => FOLDERS in listener);
}

function addExitListener(): ExitListener {
  const folders = new Set<string>();
  const removeAll = (): void => {
    for (const folder of folders) {
      try {
        removeTreeSync(folder);
        removeIfEmpty(dirname(folder));
      } catch {
        // The next start sweeps it.
      }
    }
  };
  const listener = Object.assign(removeAll, { [FOLDERS]: folders });
  process.on("exit", listener);
  return listener;
}
