/** Every boundary's code, and its words for the user. `{name}` stands for a detail. Codes are stored: keep them. */
export const BOUNDARY_WORDS = {
  // The host and the gate
  "stopped-by-host": "{why}",
  "unknown-tool": "{tool} is not known to be safe",
  "tool-uses-network": "{tool} uses the network",
  "tool-starts-work": "{tool} starts work of its own",
  "tool-changes-host": "{tool} changes the host's state",
  "tool-asks": "{tool} needs your answer",
  "tool-needs-approval": "{tool} needs approval in {mode} mode",
  "command-needs-approval": "needs approval in {mode} mode: {why}",
  "command-needs-outside": "{why}",
  "command-not-read-only": "{why}",
  "no-sandbox": "no sandbox{why}",
  held: "kept for Tab: {why}",

  // The engine
  "message-limit": "reached the limit of {limit} messages",
  "turn-limit": "reached the limit of {limit} turns",
  "token-limit": "reached the limit of {limit} tokens",
  failed: "{what} failed: {why}",
  "quicker-live": "running it live is quicker",

  // Tools and commands
  "blind-to-edits": "{tool} cannot see the edits",
  "may-not-run": "{tool} may not run commands",
  "no-command": "{tool} has no command argument",
  "other-shell": "cannot judge a {shell} command",
  "writes-index": "{tool} cannot run git without writing the index",
  "leaves-process": "would leave a process running",
  "changed-meanwhile": "{path} changed while {tool} ran",
  "too-slow": "ran for over {seconds} s",
  "too-much-output": "printed too much",
  killed: "was killed",
} as const;
