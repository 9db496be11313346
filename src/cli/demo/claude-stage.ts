import { delimiter, join } from "node:path";
import { withModelOnly } from "./own-network.ts";
import { FORERUN_BIN, type Stage } from "./stage.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";
import { writeFiles } from "./tree.ts";

const KEY = "sk-ant-fake-key-for-a-scripted-model";
const START_MS = 90_000;

export interface ClaudeSetup {
  /** forerun's settings. Without them, Claude Code has no forerun. */
  settings?: Record<string, unknown>;
  /** Claude Code's own settings.json. */
  config?: Record<string, unknown>;
  /** Its permission mode, `manual` by default. */
  mode?: string;
  /** What starts it. The default is this copy's `forerun claude`, or without `settings` the program alone. */
  command?: TerminalOptions["argv"];
  args?: readonly string[];
}

/** Gives the stage's home folder a Claude Code that has a fake key and knows only the scripted model. */
export function furnishClaude(
  stage: Stage,
  program: string,
  { settings, config, mode = "manual", command, args = [] }: ClaudeSetup,
): Pick<TerminalOptions, "argv" | "env"> {
  writeFiles(stage.home, {
    ".claude/.claude.json": JSON.stringify({
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [KEY.slice(-20)], rejected: [] },
      projects: { [stage.project]: { hasTrustDialogAccepted: true } },
    }),
    ".claude/settings.json": JSON.stringify(config ?? {}),
    ".claude/forerun.json": JSON.stringify(settings ?? {}),
  });
  writeFiles(stage.root, { "bin/claude": { symlink: program } });
  const usual = settings ? ([process.execPath, FORERUN_BIN, "claude"] as const) : ([program] as const);
  return {
    argv: [...(command ?? usual), "--permission-mode", mode, ...args],
    env: {
      ...stage.env,
      PATH: [join(stage.root, "bin"), stage.env.PATH].join(delimiter),
      SHELL: "/bin/bash",
      ANTHROPIC_BASE_URL: new URL(stage.model.url).origin,
      ANTHROPIC_API_KEY: KEY,
      // On a Mac this also keeps it from the user's login, whose keychain entry is named after the folder.
      CLAUDE_CONFIG_DIR: join(stage.home, ".claude"),
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_TMPDIR: stage.root,
    },
  };
}

/** Starts Claude Code in a namespace that has only loopback, and waits until it takes input. */
export async function openClaude(
  stage: Stage,
  { argv, etc, ...options }: Omit<TerminalOptions, "cwd"> & { etc?: string },
): Promise<Terminal> {
  const terminal = new Terminal({ ...options, argv: withModelOnly(stage, argv, etc), cwd: stage.project });
  try {
    await terminal.waitFor(/^❯/m, START_MS);
  } catch (error) {
    await terminal.close();
    throw error;
  }
  return terminal;
}

/** The prompt box's text, ghost text included. Undefined while a dialog has its place. */
export function promptBoxOf(terminal: Terminal): string | undefined {
  return [...terminal.screen().matchAll(/^─+.*\n❯[^\S\n]?(.*)/gm)].at(-1)?.[1];
}

export function suggestsInClaude(terminal: Terminal, text: string): boolean {
  return promptBoxOf(terminal) === text && terminal.isDim(text, "❯");
}

/** Whether the turn that these words end is over. */
export function endedInClaude(terminal: Terminal, closing: string): boolean {
  return (
    terminal.shows(closing) && promptBoxOf(terminal) !== undefined && !terminal.shows("esc to interrupt")
  );
}

export function asksInClaude(terminal: Terminal): boolean {
  return terminal.shows("❯ 1. Yes");
}

/** The status line, once the speculation has finished or stopped. */
export function settledInClaude(terminal: Terminal): string | undefined {
  return /^\W*(?:forerun: )?((?:ready|stopped|not run ahead|Enter twice|\d+ steps? ready)\b.*?)(?: {2}|$)/m.exec(
    terminal.screen(),
  )?.[1];
}

/** Puts a prompt in the box, ready for Enter. */
export async function typeInClaude(terminal: Terminal, prompt: string): Promise<void> {
  terminal.type(prompt);
  await terminal.waitUntil(
    () => promptBoxOf(terminal) === prompt && !terminal.isDim(prompt, "❯"),
    `"${prompt}" in the prompt box`,
  );
}

/** Tab only fills the box with a suggestion, and Enter sends it. */
export async function acceptInClaude(terminal: Terminal, text: string): Promise<void> {
  // After a warning the box is full already.
  if (terminal.isDim(text, "❯")) terminal.press("tab");
  await terminal.waitUntil(() => !terminal.isDim(text, "❯"), "Tab to fill the prompt box");
  terminal.press("enter");
}
