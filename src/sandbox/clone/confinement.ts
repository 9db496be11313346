import type { Boundary } from "../../base/boundary.ts";
import type { Cause } from "../causes.ts";
import type { Launched, Starting } from "../isolation.ts";
import type { Limits } from "../limits.ts";

/**
 * What a command in a clone may do with files. Each path is resolved, and covers all that it holds. No rule
 * lets it reach the network or a process outside.
 */
export interface Rules {
  writable: readonly string[];
  /** May not even be looked at: the real project, and the copies of files that are in use. */
  hidden: readonly string[];
  /** May be looked at, but not opened, moved or changed, even within `writable`. */
  closed: readonly string[];
  /** May be read: the clone and the allow-list. Nothing else may be. */
  open: readonly string[];
  /** The folders and symlinks on the way to what is `open`, which may be looked at. */
  ways: readonly string[];
  /** These very folders may not be listed. */
  unlisted: readonly string[];
  /** A write here fails without stopping the command, since its tool carries on as if it had worked. */
  quiet: readonly string[];
  /** Where tools keep files for themselves. Most do without if they cannot write there. */
  caches: readonly string[];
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
  limits: Limits;
  /** A boundary that names a path of the clone by the real one. */
  refuse(reason: Cause, about: string): Boundary;
}

/** The one part of the clone sandbox that differs between systems. */
export interface Confiner {
  /**
   * What is learnt of a command: each path that it uses and each part that fails (strace), only that it broke a
   * rule (Seatbelt), or not even that (Linux without strace).
   */
  readonly reports: "paths" | "refusals" | "nothing";
  start(job: Job, starting: Starting): Launched;
  /** A sign in a command's output that the confinement, and not the command, made the result. */
  faultIn?(output: string): Boundary | undefined;
}

export const HARMLESS_DEVICES = ["null", "zero", "full", "random", "urandom", "tty"].map(
  (name) => `/dev/${name}`,
);

/** Python caches compiled code beside an installed source, and carries on if it cannot. */
export const QUIET_ANYWHERE = "/__pycache__(/[^/]+)?$";
