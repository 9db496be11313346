/** What a path holds after a step. */
export type Entry =
  { kind: "absent" } | { kind: "dir"; mode: number } | { kind: "symlink"; target: string } | FileEntry;

export interface FileEntry {
  kind: "file";
  /** Lies in the overlay's folder and is never written again. Blobs that are hard links stay so. */
  blob: string;
  mode: number;
  /**
   * Whether the blob's time was set on purpose, as by `cp -p` or `tar`. If not, the file is dated when it
   * is applied, and the blob's time only orders it among the step's other files.
   */
  keepMtime: boolean;
  /** The path whose mtime this file takes. An earlier step wrote it, so its time is set only on apply. */
  timeOf?: string;
  /** Left out for a new file. */
  origin?: Origin;
}

/** The existing file that an entry continues, whose open descriptors, links and attributes must survive. */
export interface Origin {
  /** The path before the step. It differs from the entry's path if the step moved or linked the file. */
  path: string;
  /** The path in the real tree, before any step. Undefined if a step made the file. */
  real: string | undefined;
  /** A blob that is known to hold the bytes that the file had before the step. */
  sameAs?: string;
}

/** Whether the step only moved, linked or dated the file, or changed its mode. Go dates each cache entry that it uses. */
export function keepsBytes({ origin, blob }: FileEntry): boolean {
  return origin?.sameAs === blob;
}

/**
 * `path` is absolute, with no symlink among its folders. Removing a folder lists everything that was
 * in it, and the step that makes a change also observes what the path held before.
 */
export interface Change {
  path: string;
  entry: Entry;
}

/** The mtime that a step leaves a folder with. */
export interface FolderTime {
  path: string;
  mtimeNs: bigint;
  /** If so, the folder is dated when the step is applied, and `mtimeNs` only orders it among the step's files. */
  isNow: boolean;
  /** The path whose mtime the folder takes. An earlier step changed it, so its time is set only on apply. */
  timeOf?: string;
}
