import { type Boundary, boundary } from "../../base/boundary.ts";
import { shortPath } from "../../base/files/inside.ts";
import { boundaryAbout, REASON_COLUMNS, type SubjectCode } from "../reason.ts";

/** Why a clone cannot vouch for a result that bubblewrap could serve. */
const WORDS = {
  "part-failed": "failed in the clone",
  "may-hide-failure": "may hide a failure from the clone",
  "outside-read": "looks outside the project",
  "untracked-write": "writes an untracked file",
  "new-content": "writes what may depend on its folder",
  "sets-time": "sets a folder's time",
  "shows-path": "would show the clone's path",
  "shows-copies": "would describe the clone's copies",
  "real-path": "needs the project's real path",
  "closed-path": "needs a file the clone may not open",
  "own-port": "needs a port of its own",
  stopped: "needs more than a clone allows",
  "too-large": "the project is too large to clone",
} as const;

export type Reason = keyof typeof WORDS | SubjectCode;

/** A boundary that names `subject`: relative to `root`, safe to print, and cut from the left to fit. */
export function refusal(reason: Reason, subject = "", root = "/"): Boundary {
  if (!isOfClone(reason)) return boundaryAbout(reason, subject, root);
  const words = WORDS[reason];
  const shown = [...shortPath(root, subject).replace(/\p{C}/gu, "?")];
  const room = REASON_COLUMNS - words.length - 2;
  const about = shown.length > room ? `…${shown.slice(1 - room).join("")}` : shown.join("");
  return boundary("clone-unsure", { why: about ? `${words}: ${about}` : words });
}

function isOfClone(reason: Reason): reason is keyof typeof WORDS {
  return Object.hasOwn(WORDS, reason);
}
