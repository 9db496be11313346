import type { Entry } from "../../base/files/change.ts";
import type { Locks } from "../../base/files/locks.ts";
import type { Node } from "../../base/files/node.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import type { Cause } from "../causes.ts";
import type { Project } from "../project.ts";
import type { Sight } from "../sight.ts";
import type { Touch } from "../strace/accesses.ts";
import type { Ports } from "../strace/network.ts";
import type { Event, Processes } from "../strace/processes.ts";

/** What is known about a command while it runs. */
export interface RunState {
  project: Project;
  overlay: Overlay;
  sight: Sight;
  processes: Processes;
  ports: Ports;
  locks: Locks;
  /** The files outside the project that the command has emptied unread. */
  overwritten: Set<string>;
}

export interface Exec extends Event {
  program: string;
  args: readonly string[];
}

/** Something a command left in a layer. `special` is a FIFO, socket or device. */
export interface Leftover {
  path: string;
  before: Node;
  after: Entry["kind"] | "special";
  /** Whether the file has a second name, which the command may have given it on purpose. */
  isLinked?: boolean;
  /** Whether a process outside holds a lock on the project's file. */
  locked: boolean;
}

/** What a command printed, once it is over. */
export interface Printed {
  output: Buffer;
  elapsedMs: number;
  /** Whether a trace has shown that a part of it failed. */
  hasFailed: boolean;
}

/** Truthy if the signal trips. A string also names what tripped it. */
export type Verdict = string | boolean | undefined;

/**
 * A sign that a command's result in the sandbox is not the one it would have live. Scripts swallow errors,
 * so the exit code cannot tell. The example trips it in the setting that signals.test.ts builds.
 */
export interface Signal {
  cause: Cause;
  /** Set if the signal can trip only in a clone. */
  inClone?: true;
  /**
   * Set if what it sees is harmless unless something fails afterwards, and says whose failure counts. A script may
   * swallow that of the process, or only report it.
   */
  ifFails?: "the process" | "the process or the command";
  example: string;
  call?(event: Event, state: RunState): Verdict;
  /** Asked for each path of each call. */
  path?(touch: Touch, event: Event, state: RunState): boolean | undefined;
  exec?(exec: Exec, state: RunState): Verdict;
  /** Asked when the command is over. */
  end?(state: RunState): Verdict;
  printed?(printed: Printed): Verdict;
  left?(leftover: Leftover, state: Pick<RunState, "project">): boolean;
}
