import { cpSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeEach, inject } from "vitest";
import {
  furnishOpenCode,
  type OpenCodeSetup,
  openOpenCode,
  settledInOpenCode,
  suggestsInOpenCode,
} from "../../src/cli/demo/opencode-stage.ts";
import type { Script } from "../../src/cli/demo/scripted-model.ts";
import { createStage, type StageOptions } from "../../src/cli/demo/stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";
import { type Files, writeFiles } from "../../src/cli/demo/tree.ts";
import { started } from "./started.ts";

export const call = (name: string, args: Record<string, unknown>) => ({ calls: [{ name, args }] });
export const shell = (command: string) => call("shell", { command });

/** No budget or history may carry over from one conversation of a shared OpenCode to the next. */
export const SETTINGS = { maxWasteShare: 10, history: false };

const PERMISSION = /Permission required.*Allow once/s;

/** The prompt box's text. Empty while a question has its place. */
function boxOf(terminal: Terminal): string {
  return /((?:^.*┃.*\n)+).*╹/m.exec(terminal.screen())?.[1] ?? "";
}

/** The words of the open request for a permission. */
export function permissionOf(terminal: Terminal): string | undefined {
  return PERMISSION.exec(terminal.screen())?.[0];
}

export async function submitInOpenCode(terminal: Terminal, prompt: string): Promise<void> {
  terminal.type(prompt);
  await terminal.waitUntil(() => boxOf(terminal).includes(prompt), `"${prompt}" in the prompt box`);
  terminal.press("enter");
}

/** Whether the turn that these words end is over. */
export function endedInOpenCode(terminal: Terminal, closing: string): boolean {
  return terminal.shows(closing) && boxOf(terminal) !== "" && !terminal.shows("esc interrupt");
}

/**
 * Real OpenCode in a terminal, on a temp project and a scripted model. The caller must `close` it.
 */
export async function startOpenCode(options: OpenCodeSetup & Partial<StageOptions> & { home?: Files } = {}) {
  let script: Script = options.script ?? (() => "OK.");
  const stage = await createStage({ ...options, git: true, script: (request) => script(request) });
  writeFiles(stage.home, options.home ?? {});
  const pristine = join(stage.root, "pristine");
  cpSync(stage.project, pristine, { recursive: true });
  const env = furnishOpenCode(stage, options);
  const host = await started(
    stage,
    openOpenCode(stage, [inject("opencode")], { env, columns: 110, rows: 60 }),
  );
  const { terminal, requests } = host;
  let used = false;

  const it = {
    ...host,
    env,

    /** A new conversation, in the project as it first was with these files committed. */
    async fresh(next: Script, files: Files = {}) {
      if (used) {
        terminal.press("ctrl+u");
        await it.command("/new");
        await terminal.waitFor("Ask anything");
      }
      used = true;
      for (const name of readdirSync(stage.project)) rmSync(join(stage.project, name), { recursive: true });
      mkdirSync(stage.project, { recursive: true });
      cpSync(pristine, stage.project, { recursive: true });
      writeFiles(stage.project, files);
      if (Object.keys(files).length > 0) {
        stage.git("add", "--all");
        stage.git("commit", "--message", "Add the files");
      }
      requests.length = 0;
      script = next;
    },

    submit: (prompt: string) => submitInOpenCode(terminal, prompt),

    /** Sends a prompt, and waits for the words that end its turn. */
    async say(prompt: string, closing: string) {
      await it.submit(prompt);
      await it.ended(closing);
    },

    async command(text: string) {
      await it.submit(text);
      await terminal.waitUntil(() => !it.box().includes(text), `${text} to be taken`);
    },

    /** Picks a model in OpenCode's own dialog. Its dialogs draw their title a frame before their list. */
    async choose(model: string) {
      await it.command("/models");
      await terminal.waitFor(/Select model.*Search.*●/s);
      terminal.type(model);
      await terminal.waitForGone("Search");
      await terminal.answer(new RegExp(`Select model.*${model}.*${model}`, "s"), "enter");
      await terminal.waitForGone("Select model");
      if (terminal.shows("Select variant")) await terminal.answer(/Select variant.*●/s, "enter");
      await terminal.waitForGone("Select variant");
      await terminal.waitUntil(() => it.box().includes(model), `${model} below the prompt box`);
    },

    /** Says yes to the open question, or the next. */
    approve: () => terminal.answer(PERMISSION, "enter"),

    /** Says no, which ends the turn. */
    async refuse() {
      await terminal.answer(PERMISSION, "escape");
      // A key that follows Esc at once would be read as one with Alt.
      await terminal.waitForGone(PERMISSION);
      await it.ended("╹");
    },

    ended: (closing: string) =>
      terminal.waitUntil(() => endedInOpenCode(terminal, closing), `the turn to end with ${closing}`),

    box: () => boxOf(terminal),

    suggested: (text: string) =>
      terminal.waitUntil(() => suggestsInOpenCode(terminal, text), `the suggestion "${text}"`),

    /** Waits for the suggestion and for its work to stop, and gives the status line. */
    async settled(text: string) {
      await it.suggested(text);
      await terminal.waitUntil(() => settledInOpenCode(terminal), "the speculation to stop");
      return settledInOpenCode(terminal);
    },

    requestsFor: (prompt: string) => requests.filter((each) => !each.isSuggestion && each.prompt === prompt),

    /** The conversation as OpenCode sends it with a later prompt, which no speculation has had a hand in. */
    async history() {
      await it.say("and so?", "OK.");
      return it.requestsFor("and so?").at(-1)?.messages.slice(1, -1) ?? [];
    },
  };
  return it;
}

export type OpenCode = Awaited<ReturnType<typeof startOpenCode>>;

/**
 * OpenCode takes seconds to start, so the tests of a suite share one, each with a `fresh` conversation. A test that
 * fails may leave a dialog open or a turn running, so the next one gets a new OpenCode.
 */
export function shareOpenCode(
  options: Parameters<typeof startOpenCode>[0],
  use: (oc: OpenCode) => void,
): void {
  let shared: OpenCode | undefined;
  const close = async () => {
    const closing = shared?.close();
    shared = undefined;
    await closing;
  };
  beforeEach(async () => {
    shared ??= await startOpenCode(options);
    use(shared);
  }, 120_000);
  afterEach(({ task }) => (task.result?.errors?.length ? close() : undefined));
  afterAll(close);
}
