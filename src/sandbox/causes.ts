import { Boundary, boundary } from "../base/boundary.ts";
import { shortPath } from "../base/files/inside.ts";
import type { ReasonCode } from "../base/reasons.ts";

/** The sandbox lacked something that it can give, so the command has to start again. */
export class Missed extends Boundary {}

/** What the status line has room for. */
export const REASON_COLUMNS = 60;

/** What either sandbox can find wrong with a command, each with its reason code and its words for the user. */
const CAUSES = {
  "changed-after-step": ["changed", "changed after an earlier step"],
  "changed-while-running": ["changed", "changed while the command ran"],

  "too-much-output": ["too-large", "prints too much to run ahead"],
  "takes-too-long": ["too-large", "takes too long to run ahead"],
  "trace-too-long": ["too-large", "touches too many files to run ahead"],
  "too-much-memory": ["too-large", "needs too much memory to run ahead"],
  "too-many-processes": ["too-large", "starts too many processes to run ahead"],
  "too-many-files": ["too-large", "writes too many files to run ahead"],
  "writes-too-much": ["too-large", "writes too much to run ahead"],

  "sandbox-failed": ["failed", "the sandbox failed"],

  "serves-port": ["keeps-running", "serves a port"],
  "watches-files": ["keeps-running", "watches files"],
  "left-process": ["keeps-running", "leaves a process running"],
  "left-socket": ["keeps-running", "leaves a socket or pipe"],

  "disk-full": ["scratch", "the scratch disk is nearly full"],
  "scratch-in-project": ["scratch", "the project holds forerun's own scratch folder"],
  "out-of-room": ["scratch", "runs out of room in the sandbox"],

  "stale-index": ["not-the-same", "needs git's index refreshed"],
  repacks: ["not-the-same", "repacks git's objects"],
  "hidden-path": ["not-the-same", "needs a path the sandbox hides"],
  "cannot-move": ["not-the-same", "needs a move the sandbox cannot make"],
  "cannot-write": ["not-the-same", "writes where the sandbox cannot"],
  "own-timeout": ["not-the-same", "ran out of its own time while traced"],
  "writes-hard-link": ["not-the-same", "writes to a hard-linked file"],
  "makes-hard-link": ["not-the-same", "makes a hard link"],
  "name-not-utf8": ["not-the-same", "uses a name that is not UTF-8"],
  "killed-by-signal": ["not-the-same", "was killed by a signal"],
  "killed-by-system": ["not-the-same", "had a process killed by the system"],
  "moves-folder": ["not-the-same", "moves a folder"],
  "sets-attributes": ["not-the-same", "changes extended attributes"],

  pushes: ["needs-outside", "pushes to a remote"],
  signs: ["needs-outside", "needs your signing key"],
  "waits-for-editor": ["needs-outside", "waits for an editor"],
  "needs-network": ["needs-outside", "needs the network"],
  "needs-server": ["needs-outside", "needs a server outside"],
  "needs-socket": ["needs-outside", "needs a socket or pipe outside"],
  "needs-processes": ["needs-outside", "needs to see other processes"],
  "needs-network-state": ["needs-outside", "needs to see the machine's network"],
  "other-user": ["needs-outside", "needs another user's rights"],
  "needs-privilege": ["needs-outside", "needs a debugger's or container's rights"],

  "git-lock": ["in-use", "another git holds a lock"],
  "lock-outside": ["in-use", "needs a lock that is held outside"],
  "port-in-use": ["in-use", "needs a port that is in use"],
  "file-in-use": ["in-use", "changes a file that is in use"],

  "writes-outside": ["outside-project", "writes outside the project"],

  "part-failed": ["clone-unsure", "failed in the clone"],
  "may-hide-failure": ["clone-unsure", "may hide a failure from the clone"],
  "outside-read": ["clone-unsure", "looks outside the project"],
  "untracked-write": ["clone-unsure", "writes an untracked file"],
  "new-content": ["clone-unsure", "writes what may depend on its folder"],
  "sets-time": ["clone-unsure", "sets a folder's time"],
  "shows-path": ["clone-unsure", "would show the clone's path"],
  "shows-copies": ["clone-unsure", "would describe the clone's copies"],
  "real-path": ["clone-unsure", "needs the project's real path"],
  "closed-path": ["clone-unsure", "needs a file the clone may not open"],
  "own-port": ["clone-unsure", "needs a port of its own"],
  stopped: ["clone-unsure", "needs more than a clone allows"],
  untraced: ["clone-unsure", "without strace, a clone only shows"],
  "too-large": ["clone-unsure", "the project is too large to clone"],
} as const satisfies Record<string, readonly [ReasonCode, string]>;

export type Cause = keyof typeof CAUSES;

/** A boundary that names `subject`: relative to `root`, safe to print, and cut from the left to fit. */
export function refusal(cause: Cause, subject = "", root = "/", options?: ErrorOptions): Boundary {
  const [code, words] = CAUSES[cause];
  const shown = [...(subject.startsWith("/") ? shortPath(root, subject) : subject).replace(/\p{C}/gu, "?")];
  const room = REASON_COLUMNS - words.length - 2;
  const about = room < 8 ? "" : shown.length > room ? `…${shown.slice(1 - room).join("")}` : shown.join("");
  const why = about ? `${words}: ${about}` : words;
  return Object.assign(boundary(code, why, options), { details: { why, cause } });
}

export function failure(detail: string, cause?: unknown): Boundary {
  return refusal("sandbox-failed", detail, "/", { cause });
}
