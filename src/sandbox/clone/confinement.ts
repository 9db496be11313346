import type { ProgramEnd, Stream } from "../../base/process.ts";
import type { Cause } from "../causes.ts";

/**
 * What a command in a clone may do with files. Each path is resolved, and covers all that it holds. Anything
 * else may be read and not written. No rule lets it reach the network or a process outside.
 */
export interface Rules {
  writable: readonly string[];
  /** May not even be looked at: the real project. */
  hidden: readonly string[];
  /** May be looked at, but not opened, moved or changed, even within `writable`. */
  closed: readonly string[];
  /** Nothing here may be looked at, but for what is `open` and the folders on the way to it. */
  fenced: readonly string[];
  open: readonly string[];
  /** These very folders may not be listed. */
  unlisted: readonly string[];
  /** A write here fails without stopping the command, since its tool carries on as if it had worked. */
  quiet: readonly string[];
}

export interface Job {
  argv: readonly string[];
  cwd: string;
  env: Readonly<Record<string, string | undefined>>;
  rules: Rules;
  /** The command's own temporary folder. No other process has this path in its environment. */
  temporary: string;
  /** Where the confinement may keep files of its own. */
  folder: string;
}

/** A path that the command used, with no symlink among its folders. */
export interface Touch {
  path: string;
  /** The path as the command spelled it. Undefined for a symlink that was passed on the way. */
  given?: string;
  /** `probe` learns only what kind of thing is there. `stat` also learns its size and times. */
  use: "probe" | "stat" | "read" | "list";
  /** Whether something was there. */
  found: boolean;
  /** The programs that the process has run as. */
  programs: readonly string[];
}

export type News =
  | { kind: "started" }
  | ({ kind: "touch" } & Touch)
  /** How many more calls have been held up for tracing, and how long judging them took. */
  | { kind: "calls"; count: number; judgingMs: number }
  /** The command's processes now. */
  | { kind: "processes"; pids: number[]; programs: string[] }
  /** The command broke a rule, or its result is unsound for another reason. It gets no further. */
  | { kind: "refused"; reason: Cause; about: string }
  /** A program that the command's own shell started has ended. `order` counts from the first that it started. */
  | { kind: "program"; order: number; end: ProgramEnd }
  /** The command's first process has exited. */
  | { kind: "exit"; code: number };

export interface Confined {
  /** Resolves once all of the command's processes have ended, and all news and output has been told. */
  ended: Promise<unknown>;
  memoryBytes(): number;
  /** Kills every process of the command. */
  stop(): Promise<void>;
}

export interface Listeners {
  onNews(news: News): void;
  onOutput(stream: Stream, bytes: Buffer): void;
}

/** The one part of the clone sandbox that differs between systems. */
export interface Confiner {
  /** Whether it tells of each path that the command uses, and refuses a command of which any part fails. */
  readonly traces: boolean;
  start(job: Job, listeners: Listeners): Confined;
}

export const HARMLESS_DEVICES = ["null", "zero", "full", "random", "urandom", "tty"].map(
  (name) => `/dev/${name}`,
);

/** Python caches compiled code beside an installed source, and carries on if it cannot. */
export const QUIET_ANYWHERE = "/__pycache__(/[^/]+)?$";
