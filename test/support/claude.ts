import { readFileSync } from "node:fs";
import { join } from "node:path";
import { testedClaude } from "../../src/cli/claude-package.ts";
import {
  acceptInClaude,
  asksInClaude,
  type ClaudeSetup,
  endedInClaude,
  furnishClaude,
  openClaude,
  promptBoxOf,
  suggestsInClaude,
  typeInClaude,
} from "../../src/cli/demo/claude-stage.ts";
import type { Script } from "../../src/cli/demo/scripted-model.ts";
import { createStage, type Stage } from "../../src/cli/demo/stage.ts";
import { type Files, snapshotTree, writeFiles } from "../../src/cli/demo/tree.ts";
import { NEEDED, writePredictions } from "../../src/hosts/claude/predictions.ts";
import { TESTED_VERSION } from "../../src/hosts/claude/settings.ts";

/** What the tested version asks for by default. */
export const DEFAULT_MODEL = "claude-opus-5-6";

export interface ClaudeOptions extends ClaudeSetup {
  script: Script;
  files?: Files;
  /** Files for the home folder. */
  home?: Files;
  /** An organisation's managed settings. */
  managed?: Record<string, unknown>;
  /** Whether forerun's predictions have held on this machine already. They have by default. */
  checked?: boolean;
  env?: Record<string, string>;
  rows?: number;
}

/** As if forerun's predictions had held in this user's earlier turns. */
export function passSelfCheck({ env }: Stage): void {
  const row = { version: TESTED_VERSION, model: DEFAULT_MODEL, held: NEEDED, missed: 0, causes: {} };
  writePredictions([{ ...row, recent: Array(NEEDED).fill(true) }], env.FORERUN_STATE_DIR);
}

/** Real Claude Code in a terminal, with a fake key, in a namespace that has only loopback. The caller must `close` it. */
export async function startClaude({
  script,
  files,
  home,
  managed,
  checked = true,
  env,
  rows = 70,
  ...setup
}: ClaudeOptions) {
  const program = await testedClaude(console.error);
  const stage = await createStage({ files, git: true, script, env });
  const state = join(stage.root, "state");
  const launch = furnishClaude(stage, program, setup);
  writeFiles(stage.home, home ?? {});
  if (checked) passSelfCheck(stage);
  const etc = managed && join(stage.root, "etc");
  if (etc) writeFiles(etc, { "claude-code/managed-settings.json": JSON.stringify(managed) });
  const terminal = await openClaude(stage, { ...launch, etc, columns: 120, rows }).catch(async (error) => {
    await stage.remove();
    throw error;
  });
  const { requests } = stage.model;

  const it = {
    ...stage,
    state,
    terminal,
    requests,
    box: () => promptBoxOf(terminal),

    async submit(prompt: string) {
      await typeInClaude(terminal, prompt);
      terminal.press("enter");
    },

    ended: (closing: string) =>
      terminal.waitUntil(() => endedInClaude(terminal, closing), `the turn to end with ${closing}`),

    /** Sends a prompt, and waits for the words that end its turn. */
    async say(prompt: string, closing: string) {
      await it.submit(prompt);
      await it.ended(closing);
    },

    /** Says yes to the dialog that shows these words. Claude Code ignores keys just after a dialog has opened. */
    async approve(words: string | RegExp) {
      const isOpen = (): boolean => asksInClaude(terminal) && terminal.shows(words);
      await terminal.waitUntil(isOpen, `a dialog with ${words}`);
      terminal.press("enter");
      const again = setInterval(() => isOpen() && terminal.press("enter"), 2000);
      await terminal.waitUntil(() => !isOpen(), "the dialog to close").finally(() => clearInterval(again));
    },

    suggested: (text: string) =>
      terminal.waitUntil(() => suggestsInClaude(terminal, text), `"${text}" to show`),
    accept: (text: string) => acceptInClaude(terminal, text),

    /** The step of each request for this prompt that reached the model, a fork's too. */
    stepsAsked: (prompt: string) =>
      requests.filter((each) => each.prompt === prompt && !each.isSuggestion).map(({ step }) => step),
    sent: () => requests.map(({ raw }) => raw).join("\n"),
    read: (name: string) => readFileSync(join(stage.project, name), "utf8"),
    tree: () => snapshotTree(stage.project, [".git"]),

    async close() {
      await terminal.close();
      await stage.remove();
    },
  };
  return it;
}

export type Claude = Awaited<ReturnType<typeof startClaude>>;
