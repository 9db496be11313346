import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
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
import { type Files, snapshotTree, writeFiles } from "../../src/cli/demo/tree.ts";

export const call = (name: string, args: Record<string, unknown>) => ({ calls: [{ name, args }] });
export const shell = (command: string) => call("shell", { command });

/** No budget or history may carry over from one conversation of a shared OpenCode to the next. */
export const SETTINGS = { maxWasteShare: 10, history: false };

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
  const terminal = await openOpenCode(stage, [inject("opencode")], { env, columns: 110, rows: 60 }).catch(
    async (error) => {
      await stage.remove();
      throw error;
    },
  );
  const { requests } = stage.model;
  let used = false;

  const it = {
    ...stage,
    env,
    terminal,
    requests,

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

    async submit(prompt: string) {
      terminal.type(prompt);
      await terminal.waitUntil(() => it.box().includes(prompt), `"${prompt}" in the prompt box`);
      terminal.press("enter");
    },

    /** Sends a prompt, and waits for the words that end its turn. */
    async say(prompt: string, closing: string) {
      await it.submit(prompt);
      await it.ended(closing);
    },

    async command(text: string) {
      terminal.type(text);
      await terminal.waitUntil(() => it.box().includes(text), `${text} in the prompt box`);
      terminal.press("enter");
      await terminal.waitUntil(() => !it.box().includes(text), `${text} to be taken`);
    },

    /** Picks a model in OpenCode's own dialog. */
    async choose(model: string) {
      await it.command("/models");
      await terminal.waitFor("Select model");
      terminal.type(model);
      await terminal.waitFor(new RegExp(`Select model.*${model}.*${model}`, "s"));
      terminal.press("enter");
      await terminal.waitForGone("Select model");
      if (terminal.shows("Select variant")) terminal.press("enter");
      await terminal.waitForGone("Select variant");
      await terminal.waitUntil(() => it.box().includes(model), `${model} below the prompt box`);
    },

    /** Says no to the open question, which ends the turn. */
    async refuse() {
      terminal.press("escape");
      // A key that follows Esc at once would be read as one with Alt.
      await terminal.waitForGone("Permission required");
      await it.ended("╹");
    },

    ended: (closing: string) =>
      terminal.waitUntil(
        () => terminal.shows(closing) && !terminal.shows("esc interrupt"),
        `the turn to end with ${closing}`,
      ),

    /** The prompt box's text. */
    box: () => /((?:^.*┃.*\n)+).*╹/m.exec(terminal.screen())?.[1] ?? "",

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

    read: (name: string) => readFileSync(join(stage.project, name), "utf8"),
    tree: () => snapshotTree(stage.project, [".git"]),

    async close() {
      await terminal.close();
      await stage.remove();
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
