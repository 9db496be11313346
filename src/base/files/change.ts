/** What a path holds after a step. A file's `blob` lies in the overlay's folder and is never written again. */
export type Entry =
  | { kind: "absent" }
  | { kind: "dir"; mode: number }
  | { kind: "symlink"; target: string }
  | {
      kind: "file";
      blob: string;
      mode: number;
      /** Build tools compare a command's outputs by time. A file tool's write is dated when it is applied. */
      keepMtime: boolean;
    };

/**
 * `path` is absolute, with no symlink among its folders. Removing a folder lists everything that was
 * in it, and the step that makes a change also observes what the path held before.
 */
export interface Change {
  path: string;
  entry: Entry;
}
