import type { BoundaryCode } from "./boundary.ts";

const LIVE = "Nothing to do: it runs live.";
const PASSING = "Nothing to do: it should not happen next time.";
const MODE = "A looser approvalMode lets it run ahead.";
const DOCTOR = "Run forerun doctor to see what the sandbox lacks.";
const SAFE = "List it in safeTools if it has no effects, or in fixedAnswers if its answer is known.";
const VIEW = "The tool's author can have it use forerun's view of the project.";
const NARROWER = "Ask the agent for a narrower command, such as the tests of one file.";
const IGNORE = "Add generated and vendored folders to .gitignore.";
const ROOM = "Free some space, or point FORERUN_SCRATCH_DIR at a larger disk.";
const SCRATCH = "Point FORERUN_SCRATCH_DIR at a folder of your own outside the project.";
const LAST = "Have the agent do this last, so that the steps before it run ahead.";
const ONE_SHOT = "Have the agent use a command that ends by itself, with no watch mode or daemon.";
const QUIET = "Stop whatever writes to the project while you are idle, such as a watcher.";
const OTHER_PROGRAM = "Let the other program finish, or stop it.";
const SMALLER = "Ask for less in one turn. The finished steps are still served.";
const NO_CLONE = "On Linux, bubblewrap needs no clone: forerun doctor says how to get it.";
const INSIDE = "Point the tool's output or cache into the project.";
const ABOVE = "Start the agent in a folder that holds this path too.";

/** What the user can do about each boundary. Where the answer is nothing, it says so. */
export const BOUNDARY_REMEDIES: Record<BoundaryCode, string> = {
  "stopped-by-host": "If the rule is one of yours, loosen it. Otherwise the call runs live.",
  "unknown-tool": SAFE,
  "no-fixed-answer": "Add an entry for it to fixedAnswers.",
  "tool-uses-network": LAST,
  "tool-starts-work": LIVE,
  "tool-changes-host": SAFE,
  "tool-asks": "Nothing to do: you are asked once you accept.",
  "tool-needs-approval": MODE,
  "command-needs-approval": MODE,
  "command-needs-outside": `${LAST} If it only reads, list it in networkCommands.`,
  "command-not-read-only": DOCTOR,
  "no-sandbox": DOCTOR,
  unconfined: DOCTOR,
  held: "Accepting lets the model see it. If the rule is one of yours, you can loosen it.",

  "message-limit": SMALLER,
  "turn-limit": SMALLER,
  "token-limit": "Raise maxTokens.",
  failed: "It is tried again live. If it fails only ahead, report it as a fault of forerun's.",
  "quicker-live": LIVE,

  "blind-to-edits": VIEW,
  "may-not-run": VIEW,
  "no-command": VIEW,
  "other-shell": "Set the agent's shell to bash.",
  "writes-index": VIEW,
  "leaves-process": ONE_SHOT,
  "changed-meanwhile": QUIET,
  "too-slow": DOCTOR,
  "too-much-output": NARROWER,
  waits: LIVE,
  killed: PASSING,

  "outside-project": ABOVE,
  "not-a-file": LIVE,
  "denied-path": "If the file holds no secret, rename it or take it off deniedPaths.",
  "cannot-write-ahead": LIVE,
  "file-error": "Check the file's permissions.",
  "changed-while-read": QUIET,
  "may-not-write": VIEW,
  "file-too-large": LIVE,
  "missing-folder": LIVE,
  "search-too-wide": IGNORE,
  "changed-in-search": QUIET,
  "partly-binary": IGNORE,
  "search-found-too-much": IGNORE,
  "search-unreadable": "Check the permissions of the project's files.",
  "overlay-gone": PASSING,
  "foreign-scratch": SCRATCH,

  "blind-to-change": VIEW,
  "refuses-copy": VIEW,
  "search-may-escape": VIEW,
  "unclear-path": VIEW,
  "wrote-more": VIEW,
  "path-not-text": VIEW,
  "no-path": VIEW,
  "names-overlay": VIEW,
  "is-a-folder": VIEW,
  "might-remove-link": VIEW,

  "sandbox-failed": DOCTOR,
  "takes-too-long": NARROWER,
  "trace-too-long": NARROWER,
  "serves-port": ONE_SHOT,
  "watches-files": ONE_SHOT,
  "disk-full": ROOM,
  "too-much-memory": NARROWER,
  "too-many-processes": NARROWER,
  "stale-index": "Run git status once.",
  "too-many-files": NARROWER,
  "writes-too-much": NARROWER,
  "scratch-in-project": SCRATCH,

  "changed-after-step": QUIET,
  "changed-while-running": QUIET,
  pushes: LAST,
  signs: "Nothing to do: it is signed live, and your key stays out of the sandbox.",
  "waits-for-editor": "Have the agent pass the message with -m or --no-edit.",
  "git-lock": OTHER_PROGRAM,
  repacks: "Run git gc once.",
  "lock-outside": OTHER_PROGRAM,
  "out-of-room": ROOM,
  "needs-network": "Fetch its dependencies beforehand, or have the agent do this last.",
  "needs-server": "A command that starts its own server can run ahead.",
  "port-in-use": OTHER_PROGRAM,
  "needs-socket": "Turn off the tool's daemon, if it has one.",
  "needs-processes": LIVE,
  "needs-network-state": LIVE,
  "hidden-path": LIVE,
  "cannot-move": LIVE,
  "cannot-write": INSIDE,
  "other-user": LIVE,
  "needs-privilege": LIVE,
  "own-timeout": "Raise the command's own time limit: it runs slower ahead.",
  "writes-hard-link": LIVE,
  "makes-hard-link": LIVE,
  "name-not-utf8": "Rename the file.",
  "killed-by-signal": PASSING,
  "killed-by-system": "Free some memory.",
  "left-process": ONE_SHOT,
  "writes-outside": INSIDE,
  "left-socket": ONE_SHOT,
  "file-in-use": OTHER_PROGRAM,
  "moves-folder": LIVE,
  "sets-attributes": LIVE,

  "too-large-to-clone": NO_CLONE,
  "needs-real-project": NO_CLONE,
  "shows-clone": NO_CLONE,
  "needs-closed-path": NO_CLONE,
  "needs-port": NO_CLONE,
  "clone-unsure": NO_CLONE,
  confined: NO_CLONE,
};
