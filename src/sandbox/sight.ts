import type { Touch, Use } from "./strace/accesses.ts";
import type { Syscall } from "./strace/syscall.ts";

/** What a command can see of the real tree. */
export interface Sight {
  /** The path that a live run would have used. Undefined for one that is only the sandbox's own. */
  real(path: string): string | undefined;
  hides(path: string): boolean;
  hidesPartOf(folder: string): boolean;
  /** Whether the folder was made afresh, and so has another time. */
  rebuilds(folder: string): boolean;
  /** The old temporary folders that the command has only the names of. */
  skeletons?: { covers(path: string): boolean; used(touch: Touch, call: Syscall): void };
  /** Set where the command works on a copy at another path, among the machine's other processes. */
  copy?: {
    holds(path: string): boolean;
    /** Whether the command has only a stand-in for the path, or must not use it from a copy. */
    closes(path: string): boolean;
    liesUnder(folder: string): boolean;
    /** Whether a failed write there makes no difference to the tool that tried it. */
    isQuiet(path: string): boolean;
    /** Whether the path lies where a tool keeps files for itself. */
    isToolsOwn(path: string): boolean;
    /** The bulky folders that have not been copied. Each method throws once the command needs one. */
    leftOut?: { found(path: string): void; used(path: string, uses: readonly Use[], program: string): void };
  };
}
