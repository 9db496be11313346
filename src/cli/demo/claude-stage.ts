import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { withModelOnly } from "./own-network.ts";
import { FORERUN_BIN, type Stage } from "./stage.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";
import { writeFiles } from "./tree.ts";

const KEY = "sk-ant-fake-key-for-a-scripted-model";
const START_MS = 90_000;
/** Longer than the time after a dialog's opening in which Claude Code drops a choice, under 200 ms. */
const DEAF_MS = 300;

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
      // It marks its frames only for terminals that it knows by name.
      CLAUDE_CODE_FORCE_SYNC_OUTPUT: "1",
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

/** The open dialog's words, from the rule above it down to its first option. */
export function dialogOf(terminal: Terminal): string | undefined {
  const parts = terminal.screen().split(/^ *─+$/m);
  return parts.findLast((part) => /^ *❯ \d\. /m.test(part))?.split(/^[ ❯]*1\. /m)[0];
}

/**
 * Picks an option in the dialog that holds these words. A second Enter could land in the next dialog, so there is only
 * one: after the pointer has moved, which shows that the dialog takes keys, and after the time in which it drops Enter.
 */
export async function chooseInClaude(terminal: Terminal, words: string, option: 1 | 2): Promise<void> {
  const isOpen = (): boolean => dialogOf(terminal)?.includes(words) ?? false;
  await terminal.waitUntil(isOpen, `a dialog with "${words}"`);
  terminal.press("down");
  await terminal.waitFor(/^ *❯ 2\. /m);
  if (option === 1) {
    terminal.press("up");
    await terminal.waitFor(/^ *❯ 1\. /m);
  }
  await sleep(DEAF_MS);
  terminal.press("enter");
  await terminal.waitUntil(() => !isOpen(), `the dialog with "${words}" to close`);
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
  await filled(terminal, prompt);
}

function filled(terminal: Terminal, text: string): Promise<void> {
  return terminal.waitUntil(
    () => promptBoxOf(terminal) === text && !terminal.isDim(text, "❯"),
    `"${text}" in the prompt box`,
  );
}

/** Tab only fills the box with a suggestion, and Enter sends it. */
export async function acceptInClaude(terminal: Terminal, text: string): Promise<void> {
  // After a warning the box is full already.
  if (terminal.isDim(text, "❯")) terminal.press("tab");
  await filled(terminal, text);
  terminal.press("enter");
}
