/** What did not happen: a guess, running it ahead, or serving its work. */
export type Setback = "withheld" | "skipped" | "unserved";

const ASK = "You can still ask for a guess.";

/** Reasons come in words, some from a host, so each row knows its own by a pattern. The first that fits counts. */
export const REMEDIES: readonly { about: RegExp; example: string; remedy: string }[] = [
  { about: /^suggestions are off/, example: "suggestions are off", remedy: "Turn them on." },
  { about: /^plan mode/, example: "plan mode is on", remedy: "Leave plan mode." },
  { about: /^you were typing/, example: "you were typing", remedy: "Empty the editor, and a guess is made." },
  {
    about: /^the turn failed|^there is no finished turn|cannot be rebuilt/,
    example: "the turn failed or was interrupted",
    remedy: "Guesses go on after the next finished turn.",
  },
  {
    about: /cannot be seen/,
    example: "pi's requests for this model cannot be seen",
    remedy: "Choose a model that is not virtual.",
  },
  {
    about: /^waste is/,
    example: "waste is 40%, over the 25% budget",
    remedy: "Raise maxWasteShare, or set a fastModel to make guesses cheaper.",
  },
  {
    about: /were ignored$/,
    example: "the last 4 suggestions were ignored",
    remedy: "Take a guess or ask for one, and this ends.",
  },
  {
    about: /^the guess is unsure|^you take/,
    example: "the guess is unsure (10%)",
    remedy: "Lower minConfidence to run such guesses too.",
  },
  {
    about: /rate limit/,
    example: "the provider's rate limit was reached",
    remedy: "Wait a minute, or set a fastModel of another provider.",
  },
  { about: /^compaction is near/, example: "compaction is near", remedy: "Compact the conversation now." },
  {
    about: /cache has probably expired/,
    example: "the prompt cache has probably expired",
    remedy: "Ask for a guess, which warms it at the uncached price.",
  },
  {
    about: /^background calls/,
    example: "background calls evict your prompt cache",
    remedy: "Give the server a second cache slot. Turning forerun on again ends the pause.",
  },
  {
    about: /system prompt|^the conversation changed/,
    example: "the system prompt or context changes every turn",
    remedy: "If this recurs, turn off the extension that adds changing text, such as the time.",
  },
  {
    about: /^you ran a command/,
    example: "you ran a command",
    remedy: "Start it with !! if the model need not see it, and the work is kept.",
  },
  {
    about: /may hold a secret/,
    example: "your command's output may hold a secret",
    remedy: "It reaches the model only with your next prompt.",
  },
  {
    about: /^the (model|thinking level|settings) changed|compacted|another branch/,
    example: "the model changed",
    remedy: "Ask for a guess if none comes by itself.",
  },
  { about: /expired/, example: "it expired", remedy: "Ask for a new guess." },
  {
    about: /^the (model )?call (failed|hung)/,
    example: "the call failed: 401",
    remedy: "If this recurs, check the provider, and the login for fastModel if you set one.",
  },
  {
    about: /^the model had no guess/,
    example: "the model had no guess",
    remedy: "Nothing to do: no next step was obvious.",
  },
  {
    about: /^the (guess|reply|model (called|repeated))/,
    example: "the reply was not a list of guesses",
    remedy: "Ask again. If this recurs, set another fastModel.",
  },
  {
    about: /blocked or rewritten|^the host /,
    example: "bash was blocked or rewritten",
    remedy: "Unless you refused the call, turn off the hook that changes it.",
  },
  {
    about: /^forerun failed/,
    example: "forerun failed: TypeError",
    remedy: "Report it as a fault of forerun's.",
  },
  {
    about: /^could not apply/,
    example: "could not apply the changes: ENOSPC",
    remedy: "Check the disk's free space and the files' permissions.",
  },
  {
    about: / (changed|is new)/,
    example: "a.txt changed",
    remedy: "Nothing to do if you changed it. Otherwise stop the watcher or formatter that did.",
  },
];

const OTHERWISE: Record<Setback, string> = {
  withheld: ASK,
  skipped: "Nothing to do: Tab runs it live.",
  unserved: "Nothing to do: the rest ran live.",
};

/** What the user can do about a reason that is no boundary. */
export function remedyFor(setback: Setback, reason: string): string {
  return REMEDIES.find(({ about }) => about.test(reason))?.remedy ?? OTHERWISE[setback];
}
