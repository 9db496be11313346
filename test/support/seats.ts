import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { type ModelMessage, stepCountIs, streamText, tool } from "ai";
import { onTestFinished, vi } from "vitest";
import { z } from "zod";
import type { Script, ScriptedRequest } from "../../src/cli/demo/scripted-model.ts";
import { createStage, type Stage } from "../../src/cli/demo/stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";
import { projectOf, withForerun } from "../../src/hosts/ai-sdk/index.ts";
import type { OpenCode } from "./opencode.ts";
import { startPi } from "./pi.ts";
import { SECRET_ENV } from "./twin-cases.ts";

export const FILES = { "a.txt": "helo\n", "conf.txt": "value=1\n" };

/** A user's place at one host: a new conversation in a git project that has `FILES`. */
export interface Seat extends Pick<Stage, "project" | "env"> {
  requests: ScriptedRequest[];
  /** Types a prompt, and waits for the turn that these words end. */
  say(prompt: string, closing: string): Promise<void>;
  suggested(prompt: string): Promise<void>;
  tab(): void;
  ended(closing: string): Promise<void>;
  /** All that the user is shown, the status line included. */
  screen(): string;
}

export function until(condition: () => unknown): Promise<unknown> {
  return vi.waitUntil(condition, { timeout: 30_000, interval: 20 });
}

const onScreen = (terminal: Terminal) => ({
  tab: () => terminal.press("tab"),
  screen: () => terminal.screen(),
});

export async function seatAtPi(script: Script, { bare = false, inClone = false } = {}): Promise<Seat> {
  const pi = await startPi({ bare, inClone, git: true, env: SECRET_ENV, files: FILES, script });
  const ended = (closing: string) =>
    pi.terminal.waitUntil(
      () => JSON.stringify(pi.sessionMessages()).includes(closing) && !pi.terminal.shows("Working"),
    );
  return {
    ...pi,
    ...onScreen(pi.terminal),
    ended,
    suggested: pi.waitForSuggestion,
    say(prompt, closing) {
      pi.submit(prompt);
      return ended(closing);
    },
  };
}

export async function seatAtOpenCode(oc: OpenCode, script: Script): Promise<Seat> {
  await oc.fresh(script);
  for (const name of readdirSync(oc.home))
    if (!/^(\.|bin$|project$)/.test(name)) rmSync(join(oc.home, name), { recursive: true });
  return { ...oc, ...onScreen(oc.terminal) };
}

/** A program's own loop, in this process. Its screen is its answers and forerun's status line. */
export async function seatAtAiSdk(script: Script): Promise<Seat> {
  const stage = await createStage({ git: true, env: SECRET_ENV, files: FILES, script });
  for (const [name, value] of Object.entries(stage.env)) vi.stubEnv(name, value);
  const { model, tools, forerun, endTurn } = withForerun({
    model: createOpenAICompatible({ name: "scripted", baseURL: stage.model.url, includeUsage: true })(
      "scripted-model",
    ),
    tools: {
      bash: tool({
        inputSchema: z.object({ command: z.string() }),
        execute: async ({ command }, options) =>
          (await projectOf(options).run({ script: command })).output.toString(),
      }),
      write: tool({
        inputSchema: z.object({ path: z.string(), content: z.string() }),
        execute: ({ path, content }, options) =>
          projectOf(options)
            .view.write(path, content)
            .then(() => "Written"),
      }),
    },
    speculate: { bash: { files: "view" }, write: { files: "view" } },
    cwd: stage.project,
    settings: { approvalMode: "yolo", history: false },
  });
  onTestFinished(async () => {
    await forerun.close();
    vi.unstubAllEnvs();
    await stage.remove();
  });

  const messages: ModelMessage[] = [];
  let said = "";
  async function turn(prompt: string) {
    messages.push({ role: "user", content: prompt });
    const result = streamText({ model, tools, messages, stopWhen: stepCountIs(20) });
    const text = await result.text;
    messages.push(...(await result.responseMessages));
    await endTurn();
    said += `${text}\n`;
  }
  return {
    ...stage,
    requests: stage.model.requests,
    say: turn,
    suggested: (prompt) => until(() => forerun.input.ghost?.text === prompt).then(() => {}),
    tab() {
      const prompt = forerun.input.accept();
      if (prompt !== undefined) void turn(prompt);
    },
    ended: (closing) => until(() => said.includes(closing)).then(() => {}),
    screen: () => said + (forerun.status(120) ?? ""),
  };
}
