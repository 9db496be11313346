import { execFileSync } from "node:child_process";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { type ModelMessage, stepCountIs, streamText, tool } from "ai";
import { inject, onTestFinished, vi } from "vitest";
import { z } from "zod";
import {
  acceptInClaude,
  chooseInClaude,
  dialogOf,
  endedInClaude,
  furnishClaude,
  openClaude,
  promptBoxOf,
  typeInClaude,
} from "../../src/cli/demo/claude-stage.ts";
import { furnishOpenCode, openOpenCode, suggestsInOpenCode } from "../../src/cli/demo/opencode-stage.ts";
import type { Script, ScriptedRequest } from "../../src/cli/demo/scripted-model.ts";
import { createStage, FORERUN_BIN, openPi, showsSuggestion, submit } from "../../src/cli/demo/stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";
import { writeFiles } from "../../src/cli/demo/tree.ts";
import { findPi } from "../../src/cli/pi-package.ts";
import { projectOf, withForerun } from "../../src/hosts/ai-sdk/index.ts";
import { engineListens, passSelfCheck } from "./claude.ts";
import { withoutNamespaces } from "./no-namespaces.ts";
import { endedInOpenCode, permissionOf, submitInOpenCode } from "./opencode.ts";
import { closePi } from "./pi.ts";

const FILES = { "a.txt": "helo\n", "conf.txt": "value=1\n" };
const SCREEN = { columns: 120, rows: 60 };
const PI_QUESTION = "May it go ahead?";
const PI_GATE = `export default (pi) => pi.on("tool_call", async (event, ctx) => {
  if (!(await ctx.ui.confirm("${PI_QUESTION}", ""))) return { block: true, reason: "The user said no." };
});`;

export interface SeatOptions {
  script: Script;
  /** A script to run in the project before the first prompt. */
  setup?: string;
  /** More environment for the agent. A leading `~` is its home folder. */
  env?: Record<string, string>;
  /** Whether the host asks before each command and edit. */
  asks?: boolean;
  /** Takes user namespaces away from the host, as Docker does. */
  inClone?: boolean;
}

/** A user's place at one host, in a git project that has `FILES`. All of it is gone when the test ends. */
export interface Seat {
  requests: ScriptedRequest[];
  /** Runs a script in the project, as the user. */
  sh(script?: string): string;
  submit(prompt: string): Promise<void>;
  /** Whether the turn that these words end is over. */
  hasEnded(closing: string): boolean;
  suggests(prompt: string): boolean;
  /** Accepts the suggestion. */
  tab(): void | Promise<void>;
  isAsking(): boolean;
  /** Answers the open question, and waits until it has gone. */
  answer(word: "yes" | "no"): Promise<void>;
  /** All that the user is shown, the status line included. */
  screen(): string;
}

async function prepare({ script, setup, env = {} }: SeatOptions) {
  const stage = await createStage({ git: true, files: FILES, script });
  onTestFinished(() => stage.remove());
  stage.git("commit", "--amend", "--message", "init");
  for (const [name, value] of Object.entries(env)) stage.env[name] = value.replace(/^~/, stage.home);
  const sh = (text = "") =>
    execFileSync("bash", ["-c", text], {
      cwd: stage.project,
      env: stage.env,
      encoding: "utf8",
      stdio: "pipe",
      timeout: 60_000,
    }).trim();
  // The environment may name folders that the setup makes. Otherwise the setup comes after the host's start,
  // so that a slow start does not outlast the programs that it leaves running.
  const isEarly = Object.values(env).some((value) => value.startsWith("~"));
  if (isEarly) sh(setup);
  return { stage, sh, started: () => isEarly || sh(setup) };
}

function confined(argv: readonly string[], { inClone }: SeatOptions) {
  return inClone ? withoutNamespaces(argv) : argv;
}

/** The next question may take this one's place with no frame between them. */
async function answer(terminal: Terminal, word: "yes" | "no", question: () => unknown): Promise<void> {
  const asked = question();
  terminal.press(word === "yes" ? "enter" : "escape");
  await terminal.waitUntil(() => question() !== asked, "the question to go");
}

/** `bare` is pi without forerun. */
export async function seatAtPi(options: SeatOptions, { bare = false } = {}): Promise<Seat> {
  const { stage, sh, started } = await prepare(options);
  if (options.asks) writeFiles(stage.agentDir, { "extensions/gate.ts": PI_GATE });
  // Without fd, pi shows a warning of its own, which a case would take for forerun's. No case runs it.
  writeFiles(stage.agentDir, { "bin/fd": { content: "", mode: 0o755 } });
  const argv = [process.execPath, bare ? findPi().bin : FORERUN_BIN];
  const terminal = await openPi(stage, { argv: confined(argv, options), ...SCREEN });
  onTestFinished(() => closePi(terminal));
  started();
  const isAsking = () => terminal.shows(PI_QUESTION);
  const isSaved = (text: string) => sh("cat ~/.pi/agent/sessions/*/*.jsonl; true").includes(text);
  return {
    requests: stage.model.requests,
    sh,
    submit: async (prompt) => submit(terminal, prompt),
    hasEnded: (closing) => terminal.shows(closing) && !terminal.shows("Working") && isSaved(closing),
    suggests: (prompt) => showsSuggestion(terminal, prompt),
    tab: () => terminal.press("tab"),
    isAsking,
    answer: (word) => answer(terminal, word, isAsking),
    screen: () => terminal.screen(),
  };
}

export async function seatAtOpenCode(options: SeatOptions): Promise<Seat> {
  const { stage, sh, started } = await prepare(options);
  const permissions = ["shell", "edit"].map((action) => ({ action, resource: "*", effect: "ask" }));
  const env = furnishOpenCode(stage, { settings: {}, config: options.asks ? { permissions } : {} });
  const terminal = await openOpenCode(stage, confined([inject("opencode")], options), { env, ...SCREEN });
  onTestFinished(() => terminal.close());
  started();
  return {
    requests: stage.model.requests,
    sh,
    submit: (prompt) => submitInOpenCode(terminal, prompt),
    hasEnded: (closing) => endedInOpenCode(terminal, closing),
    suggests: (prompt) => suggestsInOpenCode(terminal, prompt),
    tab: () => terminal.press("tab"),
    isAsking: () => permissionOf(terminal) !== undefined,
    answer: (word) => answer(terminal, word, () => permissionOf(terminal)),
    screen: () => terminal.screen(),
  };
}

/** `bare` is Claude Code without forerun. */
export async function seatAtClaude(options: SeatOptions, { bare = false } = {}): Promise<Seat> {
  const { stage, sh, started } = await prepare(options);
  // Without the rule it would not ask about a command that only reads.
  const permissions = options.asks ? { ask: ["Bash"] } : { allow: ["Bash"] };
  const launch = furnishClaude(stage, inject("claude"), {
    settings: bare ? undefined : {},
    config: { permissions },
    mode: options.asks ? "manual" : "acceptEdits",
  });
  passSelfCheck(stage);
  const terminal = await openClaude(stage, { ...launch, argv: confined(launch.argv, options), ...SCREEN });
  onTestFinished(() => terminal.close());
  if (!bare) await engineListens(stage);
  started();
  return {
    requests: stage.model.requests,
    sh,
    async submit(prompt) {
      await typeInClaude(terminal, prompt);
      terminal.press("enter");
    },
    hasEnded: (closing) => endedInClaude(terminal, closing),
    // After a warning the suggestion is back in the box, as if typed.
    suggests: (prompt) => promptBoxOf(terminal) === prompt,
    tab: () => acceptInClaude(terminal, promptBoxOf(terminal) ?? ""),
    isAsking: () => dialogOf(terminal) !== undefined,
    answer: (word) =>
      word === "yes"
        ? chooseInClaude(terminal, dialogOf(terminal) ?? "", 1)
        : answer(terminal, word, () => dialogOf(terminal)),
    screen: () => terminal.screen(),
  };
}

/** A program's own loop, in this process. Its screen is its answers and forerun's status line. It never asks. */
export async function seatAtAiSdk(options: SeatOptions): Promise<Seat> {
  const { stage, sh, started } = await prepare(options);
  started();
  for (const [name, value] of Object.entries(stage.env)) vi.stubEnv(name, value);
  const { model, tools, forerun, endTurn } = withForerun({
    model: createOpenAICompatible({ name: "scripted", baseURL: stage.model.url, includeUsage: true })(
      "scripted-model",
    ),
    tools: {
      bash: tool({
        inputSchema: z.object({ command: z.string() }),
        execute: async ({ command }, call) =>
          (await projectOf(call).run({ script: command })).output.toString(),
      }),
      write: tool({
        inputSchema: z.object({ path: z.string(), content: z.string() }),
        execute: ({ path, content }, call) =>
          projectOf(call)
            .view.write(path, content)
            .then(() => "Written"),
      }),
    },
    speculate: { bash: { files: "view" }, write: { files: "view" } },
    cwd: stage.project,
    settings: { approvalMode: "yolo", history: false },
    onEvent: ({ type }) => type === "cleared" && tab(),
  });
  onTestFinished(async () => {
    await forerun.close();
    vi.unstubAllEnvs();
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
  function tab() {
    const prompt = forerun.input.accept();
    if (prompt !== undefined) void turn(prompt);
  }
  return {
    requests: stage.model.requests,
    sh,
    submit: turn,
    hasEnded: (closing) => said.includes(closing),
    suggests: (prompt) => forerun.input.ghost?.text === prompt,
    tab,
    isAsking: () => false,
    answer() {
      throw new Error("This host asks nothing.");
    },
    screen: () => said + (forerun.status(120) ?? ""),
  };
}
