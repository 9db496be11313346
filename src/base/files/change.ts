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
  /** The file has the time of this one, which an earlier step wrote and so has no final time yet. */
  timeOf?: string;
  /** Left out for a new file. */
  origin?: Origin;
}

/** Which existing file an entry is. Open descriptors, links and attributes belong to that file, not to a name. */
export interface Origin {
  /** Its path before the step: the entry's own if it was written in place, another if it was moved or linked. */
  path: string;
  /** Its path before the first step. Undefined if a step made it. */
  real: string | undefined;
}

/**
 * `path` is absolute, with no symlink among its folders. Removing a folder lists everything that was
 * in it, and the step that makes a change also observes what the path held before.
 */
export interface Change {
  path: string;
  entry: Entry;
}
