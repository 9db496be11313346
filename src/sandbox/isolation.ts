import type { Boundary, DeniedCheck } from "../base/boundary.ts";
import type { Change, FolderTime } from "../base/files/change.ts";
import type { Command, CommandResult } from "../base/host.ts";
import type { ProcessOptions, Started } from "../base/process.ts";
import type { Recorder } from "../overlay/recorder.ts";
import type { Limits } from "./limits.ts";
import type { Project } from "./project.ts";
import type { Sight } from "./sight.ts";
import type { Leftover } from "./signals/signal.ts";
import type { Traced } from "./strace/traced.ts";

/** The one thing in which bubblewrap and the clone differ. The isolation lasts until `use` has settled. */
export type Isolator = <T>(
  command: Command,
  place: Place,
  use: (isolation: Isolation) => Promise<T>,
) => Promise<T>;

export interface Place {
  project: Project;
  recorder: Recorder;
  denied: DeniedCheck;
  /** An empty scratch folder for the isolation's own files. */
  folder: string;
  /** The file system's time before anything was staged or copied. */
  startNs: bigint;
  limits: Limits;
  signal: AbortSignal;
  /** Says that the result cannot be served. Throws, unless the user may want to see the result all the same. */
  doubt(reason: Boundary): void;
}

/** A command that is ready to start on the overlay, with its writes kept from the real tree. */
export interface Isolation {
  /** Where the command starts, by the path that it sees. */
  cwd: string;
  sight: Sight;
  start(options: Starting): Launched;
  /** Output as a live run would have printed it. */
  shown?(output: string): string;
  /** What the command did, once all of its processes have ended. */
  collect(context: Collecting): Promise<Collected>;
}

export interface Starting extends Pick<ProcessOptions, "signal" | "onOutput"> {
  /** The tracer's arguments, to go just before the program that confines the command. Empty with no tracer. */
  tracer: readonly string[];
  /** The folder in /proc of the first process in the sandbox's own namespace, once the trace has named it. */
  reaper(): string | undefined;
}

export interface Launched {
  child: Started["child"];
  /** The command's processes now. */
  processes(): Promise<ProcessUse[]>;
  /** What the command has written so far, if that can be counted. Throws a boundary if it is too many files. */
  measure?(): Promise<Written>;
  /** Set once the confinement itself has stopped the command. */
  refusal?(): Boundary | undefined;
  /** The paths that the command found missing in calls that the trace does not show. */
  missed?(): string[];
  /** Kills every process of the command. */
  stop(): Promise<void>;
}

export interface ProcessUse {
  program: string;
  threads: number;
  ownBytes: number;
  sharedBytes: number;
}

export interface Written {
  bytes: number;
  /** False if a folder could not be listed, for its mode or for its depth. */
  isWhole: boolean;
}

export interface Collecting {
  result: CommandResult;
  traced: Traced | undefined;
  /** Throws if a change trips a signal. */
  admit(change: Omit<Leftover, "locked">): void;
}

export interface Collected {
  result: CommandResult;
  /** In an order in which they can be applied. They are not yet committed to the overlay. */
  changes: Change[];
  folderTimes: FolderTime[];
  /** Why the result must not reach the model yet, where no trace says so. */
  held?: string;
}
