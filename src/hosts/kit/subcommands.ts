/** Apart from the commands themselves, so that a host can offer completions before the engine has loaded. */
export const SUBCOMMANDS: readonly { name: string; takes?: string; description: string }[] = [
  { name: "preview", description: "Show the steps and the diff that Tab would apply" },
  { name: "undo", description: "Put back what the last Tab or yes applied" },
  { name: "guess", description: "Bring the suggestion back, or ask for one" },
  { name: "log", takes: "[TURNS]", description: "Show what was guessed, run, served and spent in each turn" },
  { name: "fast", takes: "[NAME|off]", description: "Choose the model that makes the suggestions" },
  { name: "allow", takes: "READ", description: "Let a network read, such as gh pr view, run ahead" },
  { name: "on", description: "Suggest prompts and run them ahead" },
  { name: "off", description: "Stop suggesting" },
];
