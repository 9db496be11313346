const LIVE = "Nothing to do: it runs live.";

/**
 * Why forerun does less than it could: each code, its words in general, and what the user can do about it.
 * Causes with one remedy share a code, and whoever meets one says the particulars in its text.
 */
export const REASONS = {
  // A speculation stops
  "stopped-by-host": {
    words: "the host stopped it",
    remedy: "Nothing to do, unless a rule of yours is the cause.",
  },
  "unknown-tool": {
    words: "a tool is not known to be safe",
    remedy: "List it in safeTools if it has no effects, or in fixedAnswers if its answer is known.",
  },
  "needs-approval": { words: "a call needs approval", remedy: "A looser approvalMode lets it run ahead." },
  "needs-outside": {
    words: "a call needs the network, another program or you",
    remedy: "Have the agent do this last, so that the steps before it run ahead.",
  },
  "no-sandbox": { words: "no sandbox", remedy: "Run forerun doctor to see what the sandbox lacks." },
  "clone-unsure": {
    words: "a clone cannot be sure of the result",
    remedy: "On Linux, bubblewrap needs no clone: forerun doctor says how to get it.",
  },
  "not-the-same": { words: "it would not come out the same ahead", remedy: LIVE },
  waits: { words: "waits for something outside it", remedy: LIVE },
  "quicker-live": { words: "running it live is quicker", remedy: LIVE },
  held: {
    words: "a result is kept from the model",
    remedy: "Nothing to do: the model sees it once the agent has run the call.",
  },
  "denied-path": { words: "a path is denied", remedy: "If the rule is one of yours, you can loosen it." },
  "outside-project": {
    words: "a path is outside the project",
    remedy: "Start the agent in a folder that holds this path too.",
  },
  "blind-tool": {
    words: "a tool cannot see the edits",
    remedy: "The tool's author can have it use forerun's view of the project.",
  },
  "keeps-running": {
    words: "a command does not end by itself",
    remedy: "Have the agent use a command with no watch mode or daemon.",
  },
  "in-use": { words: "a file, lock or port is in use", remedy: "Let the other program finish, or stop it." },
  "too-large": {
    words: "a call is too large to run ahead",
    remedy: "Ask for a narrower command, and add generated folders to .gitignore.",
  },
  limit: {
    words: "a limit was reached",
    remedy: "Ask for less in one turn. The finished steps are still served.",
  },
  scratch: {
    words: "the scratch folder cannot be used",
    remedy: "Free some space, or point FORERUN_SCRATCH_DIR at a folder of your own outside the project.",
  },
  changed: {
    words: "a file changed",
    remedy: "Nothing to do if you changed it. Otherwise stop the watcher or formatter that did.",
  },
  failed: { words: "forerun failed", remedy: "If it fails only ahead, report it as a fault of forerun's." },

  // Finished work is not served
  "went-on": { words: "the conversation went another way", remedy: "Nothing to do: the rest ran live." },
  "request-changed": {
    words: "the system prompt or context changes every turn",
    remedy: "If this recurs, turn off the extension that adds changing text, such as the time.",
  },
  "call-changed": {
    words: "the host did not run a recorded tool call",
    remedy: "Unless you refused the call, turn off the hook that changes it.",
  },
  mispredicted: {
    words: "the agent's file tools keep answering otherwise than predicted",
    remedy: "Update forerun, or turn off the extension that changes those tools' results.",
  },
  "apply-failed": {
    words: "could not apply the changes",
    remedy: "Check the disk's free space and the files' permissions.",
  },
  expired: { words: "it expired", remedy: "Ask for a new guess." },

  // No guess is made, or none is run ahead
  off: { words: "suggestions are off", remedy: "Turn suggestions on, and leave plan mode." },
  typing: { words: "you were typing", remedy: "Empty the editor, and a guess is made." },
  "no-turn": {
    words: "there is no finished turn to guess from",
    remedy: "Guesses go on after the next finished turn.",
  },
  "host-changed": { words: "the conversation changed", remedy: "Ask for a guess if none comes by itself." },
  "no-guess": {
    words: "the model had no guess",
    remedy: "Ask again. If this recurs, set another fastModel.",
  },
  "model-failed": {
    words: "the model call failed",
    remedy: "If this recurs, check the provider, and the login for fastModel if you set one.",
  },
  unsure: { words: "the guess is unsure", remedy: "Lower minConfidence to run such guesses too." },
  "over-budget": {
    words: "the budget for waste is short",
    remedy: "It grows with each turn. Ask for a guess, raise maxWasteShare, or set a cheaper fastModel.",
  },
  "rate-limit": {
    words: "the provider's rate limit was reached",
    remedy: "Wait a minute, or set a fastModel of another provider.",
  },
  compaction: { words: "compaction is near", remedy: "Compact the conversation now." },
  "cold-cache": {
    words: "the prompt cache has probably expired",
    remedy: "Ask for a guess, which warms it at the uncached price.",
  },
  "cache-misses": {
    words: "background calls get no prompt cache hits",
    remedy: "Give the server a second cache slot. Turning forerun on again ends the pause.",
  },
} as const satisfies Record<string, { words: string; remedy: string }>;

export type ReasonCode = keyof typeof REASONS;

export interface Reason {
  code: ReasonCode;
  /** For the user. Nothing reads it back. */
  reason: string;
}

export function because(code: ReasonCode, reason: string = REASONS[code].words): Reason {
  return { code, reason };
}

/** Words for a count in the history, which may be under a code that is no longer in use, or under words. */
export function storedLabel(key: string): string {
  if (Object.hasOwn(REASONS, key)) return REASONS[key as ReasonCode].words;
  return key.includes(" ") ? key : key.replaceAll("-", " ");
}
