import { existsSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { testedClaude } from "../../src/cli/claude-package.ts";
import {
  acceptInClaude,
  type ClaudeSetup,
  chooseInClaude,
  endedInClaude,
  furnishClaude,
  openClaude,
  promptBoxOf,
  suggestsInClaude,
  typeInClaude,
} from "../../src/cli/demo/claude-stage.ts";
import type { Script } from "../../src/cli/demo/scripted-model.ts";
import { createStage, type Stage } from "../../src/cli/demo/stage.ts";
import { type Files, writeFiles } from "../../src/cli/demo/tree.ts";
import { NEEDED, writePredictions } from "../../src/hosts/claude/predictions.ts";
import { TESTED_VERSION } from "../../src/hosts/claude/settings.ts";
import { started } from "./started.ts";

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

/** The process of the newest engine on this stage, or 0. */
export function engineOf({ root }: Stage): number {
  const isOurs = (pid: string): boolean => {
    try {
      const own = (name: string): string => readFileSync(`/proc/${pid}/${name}`, "utf8");
      return own("cmdline").includes("claude-engine.js") && own("environ").includes(root);
    } catch {
      return false;
    }
  };
  return Number(globSync("[0-9]*", { cwd: "/proc" }).findLast(isOurs) ?? 0);
}

/** The engine's socket, once it listens. */
export function socketOf(pid: number): string {
  const sockets = pid ? readFileSync(`/proc/${pid}/net/unix`, "utf8") : "";
  return sockets.match(/\S+engine\.sock/g)?.findLast((path) => existsSync(path)) ?? "";
}

/** Waits until an engine that is none of `earlier` listens. What happens before that is neither served nor checked. */
export function engineListens(stage: Stage, earlier: readonly number[] = []): Promise<number> {
  return vi.waitUntil(() => {
    const pid = engineOf(stage);
    return !earlier.includes(pid) && socketOf(pid) !== "" && pid;
  }, 60_000);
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
  const host = await started(stage, openClaude(stage, { ...launch, etc, columns: 120, rows }));
  const { terminal, requests } = host;
  if (setup.settings && !managed)
    await engineListens(stage).catch(async (error: unknown) => {
      await host.close();
      throw error;
    });

  const it = {
    ...host,
    state,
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

    choose: (words: string, option: 1 | 2) => chooseInClaude(terminal, words, option),
    /** Says yes to the dialog that holds these words. */
    approve: (words: string) => chooseInClaude(terminal, words, 1),

    suggested: (text: string) =>
      terminal.waitUntil(() => suggestsInClaude(terminal, text), `"${text}" to show`),
    accept: (text: string) => acceptInClaude(terminal, text),

    /** The step of each request for this prompt that reached the model, a fork's too. */
    stepsAsked: (prompt: string) =>
      requests.filter((each) => each.prompt === prompt && !each.isSuggestion).map(({ step }) => step),
    sent: () => requests.map(({ raw }) => raw).join("\n"),
  };
  return it;
}

export type Claude = Awaited<ReturnType<typeof startClaude>>;
