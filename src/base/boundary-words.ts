/** The boundaries that say only that the real tree changed under a step, so that a fresh start may get past. */
export const CHANGE_WORDS = {
  "changed-meanwhile": "{path} changed while {tool} ran",
  "changed-while-read": "{path} may have changed while it was being read",
  "changed-in-search": "the project changed during a search",
  "changed-after-step": "changed after an earlier step: {about}",
  "changed-while-running": "changed while the command ran: {about}",
} as const;

/**
 * Every boundary's code, and its words for the user. `{name}` stands for a detail; `{why}` is one that comes
 * in words from a host or a table of rules. Codes are stored in the history, so none is ever renamed.
 */
export const BOUNDARY_WORDS = {
  ...CHANGE_WORDS,

  // The host and the gate
  "stopped-by-host": "{why}",
  "unknown-tool": "{tool} is not known to be safe",
  "no-fixed-answer": "this call of {tool} matches none of your fixedAnswers",
  "tool-uses-network": "{tool} uses the network",
  "tool-starts-work": "{tool} starts work of its own",
  "tool-changes-host": "{tool} changes the host's state",
  "tool-asks": "{tool} needs your answer",
  "tool-needs-approval": "{tool} needs your approval",
  "command-needs-approval": "needs your approval: {why}",
  "command-needs-outside": "{why}",
  "command-not-read-only": "{why}",
  "no-sandbox": "no sandbox{why}",
  unconfined: "an unapproved command runs only in a sandbox that confines it",
  held: "result held back: {why}",

  // The engine
  "message-limit": "reached the limit of {limit} messages",
  "turn-limit": "reached the limit of {limit} turns",
  "token-limit": "reached the limit of {limit} tokens",
  failed: "{what} failed: {why}",
  "quicker-live": "running it live is quicker",

  // Commands
  waits: "waits for something outside it",
  "blind-to-edits": "{tool} cannot see the edits",
  "may-not-run": "{tool} may not run commands",
  "no-command": "{tool} has no command argument",
  "other-shell": "cannot judge a {shell} command",
  "writes-index": "{tool} cannot run git without writing the index",
  "leaves-process": "would leave a process running",
  "too-slow": "ran for over {seconds} s",
  "too-much-output": "prints too much to run ahead",
  killed: "was killed",

  // File tools
  "outside-project": "{path} is outside the project",
  "not-a-file": "{path} is not a regular file",
  "denied-path": "{why}",
  "cannot-write-ahead": "{path} {why}",
  "file-error": "could not {why}",
  "may-not-write": "this tool may not write ahead of you",
  "file-too-large": "{path} is over {megabytes} MB",
  "missing-folder": "{path} leads through a missing folder",
  "search-too-wide": "the search covers over {limit} files",
  "partly-binary": "a matching file is partly binary",
  "search-found-too-much": "the search found over {megabytes} MB",
  "search-unreadable": "a searched file could not be read",
  "overlay-gone": "the overlay has been cleaned up",
  "foreign-scratch": "{path} is not your own folder: set FORERUN_SCRATCH_DIR",

  // Tools that are pointed at copies
  "blind-to-change": "this tool cannot see the change to {path}",
  "refuses-copy": "{tool} will not work on a copy outside the project",
  "search-may-escape": "an argument of {tool} may lead outside the folder that it searches",
  "unclear-path": "it is not clear which file {path} means",
  "wrote-more": "{tool} also wrote {path}",
  "path-not-text": "a path argument is not text",
  "no-path": "the call has no path argument to point at the overlay",
  "names-overlay": "the tool's result names a file of the overlay",
  "is-a-folder": "{path} is a folder",
  "might-remove-link": "changing {path} might remove a link, not the file",

  // The sandbox's limits
  "sandbox-failed": "the sandbox failed: {about}",
  "takes-too-long": "takes too long to run ahead",
  "trace-too-long": "touches too many files to run ahead",
  "serves-port": "serves a port",
  "watches-files": "watches files",
  "disk-full": "the scratch disk is nearly full",
  "too-much-memory": "needs too much memory to run ahead",
  "too-many-processes": "starts too many processes to run ahead",
  "stale-index": "needs git's index refreshed",
  "too-many-files": "writes too many files to run ahead",
  "writes-too-much": "writes too much to run ahead",
  "scratch-in-project": "the project holds forerun's own scratch folder",

  // What a sandboxed command's trace shows
  pushes: "pushes to a remote: {about}",
  signs: "needs your signing key: {about}",
  "waits-for-editor": "waits for an editor: {about}",
  "git-lock": "another git holds a lock: {about}",
  repacks: "repacks git's objects: {about}",
  "lock-outside": "needs a lock that is held outside: {about}",
  "out-of-room": "runs out of room in the sandbox: {about}",
  "needs-network": "needs the network: {about}",
  "needs-server": "needs a server outside: {about}",
  "port-in-use": "needs a port that is in use: {about}",
  "needs-socket": "needs a socket or pipe outside: {about}",
  "needs-processes": "needs to see other processes: {about}",
  "needs-network-state": "needs to see the machine's network: {about}",
  "hidden-path": "needs a path the sandbox hides: {about}",
  "cannot-move": "needs a move the sandbox cannot make: {about}",
  "cannot-write": "writes where the sandbox cannot: {about}",
  "other-user": "needs another user's rights: {about}",
  "needs-privilege": "needs a debugger's or container's rights: {about}",
  "own-timeout": "ran out of its own time while traced: {about}",
  "writes-hard-link": "writes to a hard-linked file: {about}",
  "makes-hard-link": "makes a hard link: {about}",
  "name-not-utf8": "uses a name that is not UTF-8: {about}",
  "killed-by-signal": "was killed by a signal: {about}",
  "killed-by-system": "had a process killed by the system: {about}",
  "left-process": "leaves a process running: {about}",
  "writes-outside": "writes outside the project: {about}",
  "left-socket": "leaves a socket or pipe: {about}",
  "file-in-use": "changes a file that is in use: {about}",
  "moves-folder": "moves a folder: {about}",
  "sets-attributes": "changes extended attributes: {about}",

  // A command in a clone
  "clone-unsure": "{why}",
  "too-large-to-clone": "the project is too large to clone",
  "needs-real-project": "needs the project's real path: {about}",
  "shows-clone": "would show the clone's path: {about}",
  "needs-closed-path": "needs a file that the clone may not open: {about}",
  "needs-port": "needs a port of its own: {about}",
  confined: "needs more than a clone allows: {about}",
} as const;
