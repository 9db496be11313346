import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { GLANCE_MS } from "../../src/cli/demo/play.ts";
import type { Script } from "../../src/cli/demo/scripted-model.ts";
import {
  onStage,
  openPi,
  type Stage,
  settledStatus,
  showsSuggestion,
  submit,
} from "../../src/cli/demo/stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";
import { snapshotTree, writeFiles } from "../../src/cli/demo/tree.ts";
import { type Call, type Endpoint, startRelay } from "./relay.ts";

/** The first is typed, and each of the others is taken with Tab where it is offered. */
export const PROMPTS = [
  "list the files",
  "run npm test",
  "show the last git commit",
  "create NOTES.md with one line: tests pass",
];
/** Published with its tests, which need only tape. */
export const PACKAGE = "minimist@1.2.8";
const TURN_TIMEOUT_MS = 15 * 60_000;

/** Puts the end of each turn on the screen, in the same frame as its last line. */
const TURN_COUNTER = `export default (pi) => {
  let turns = 0;
  pi.on("agent_settled", (_, { ui }) => ui.setWidget("bench", ["turns ended: " + ++turns]));
};`;

export interface Setup extends Endpoint {
  /** Copied for each session. */
  project: string;
  maxTokens: number;
  samples: number;
}

export interface Turn {
  prompt: string;
  /** From Tab to the turn's end on the screen. */
  waitMs: number;
  callsBeforeTab: number;
  callsAfterTab: number;
  toolSteps: number;
  status?: string;
  /** Whether the project was, at Tab, as the turn before had left it. Unknown if speculation is off. */
  traceless?: boolean;
}

/** Installs the package in an empty folder, and returns the project. */
export function fetchProject(folder: string): string {
  const project = join(folder, "package");
  const run = (cwd: string, program: string, ...args: string[]): string =>
    execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();
  run(folder, "tar", "-xzf", run(folder, "npm", "pack", "--silent", PACKAGE));
  // Its own scripts also lint and audit, which takes a large install and the network.
  run(project, "npm", "pkg", "delete", "scripts", "devDependencies");
  run(project, "npm", "pkg", "set", "scripts.test=tape 'test/*.js' | tail -n 5");
  run(project, "npm", "install", "--save-dev", "--ignore-scripts", "--no-package-lock", "tape@5");
  writeFiles(project, { ".gitignore": "node_modules\n" });
  return project;
}

/** Plays the prompts in real pi, on a fresh copy of the project. */
export function playSession(setup: Setup, speculation: boolean): Promise<{ turns: Turn[]; calls: Call[] }> {
  // These guesses stand in for the model's, so they must not count against the budget.
  const script: Script = ({ prompt }) => ({
    text: PROMPTS[PROMPTS.indexOf(prompt) + 1],
    usage: { input: 1, output: 1 },
  });
  const settings = {
    defaultProvider: "measured",
    defaultModel: setup.model,
    forerun: { speculation, history: false, maxWasteShare: 10 },
  };
  return onStage({ script, settings, agentFiles: { "extensions/turns.ts": TURN_COUNTER } }, async (stage) => {
    const filter = (path: string): boolean => basename(path) !== ".git";
    cpSync(setup.project, stage.project, { recursive: true, verbatimSymlinks: true, filter });
    for (const args of [["init"], ["add", "--all"], ["commit", "--allow-empty", "-m", "Start"]])
      stage.git(...args);
    const relay = await startRelay(setup, stage.model.url, speculation ? setup.samples : 0);
    const models = [{ id: setup.model, contextWindow: 1_000_000, maxTokens: setup.maxTokens }];
    const measured = { baseUrl: relay.url, api: "openai-completions", apiKey: "none", models };
    writeFiles(stage.agentDir, { "models.json": JSON.stringify({ providers: { measured } }) });
    let terminal: Terminal | undefined;
    try {
      terminal = await openPi(stage, { columns: 160 });
      return { turns: await playTurns(stage, terminal, relay, speculation), calls: relay.calls };
    } finally {
      await terminal?.close();
      relay.close();
    }
  });
}

async function playTurns(
  stage: Stage,
  terminal: Terminal,
  relay: Awaited<ReturnType<typeof startRelay>>,
  speculation: boolean,
): Promise<Turn[]> {
  const until = (what: string, condition: (idle: boolean) => unknown): Promise<void> =>
    terminal.waitUntil(() => condition(relay.isIdle()), what, TURN_TIMEOUT_MS);
  const ended = (turns: number): Promise<void> =>
    until(`turn ${turns} to end`, () => terminal.shows(`turns ended: ${turns}`));
  const status = (): string | undefined =>
    settledStatus(terminal) ??
    /^ *((?:stopped ·|not run ahead|forerun paused|Tab twice).*)$/m.exec(terminal.screen())?.[1];
  const [opening = "", ...followUps] = PROMPTS;
  const turns: Turn[] = [];
  submit(terminal, opening);
  await ended(1);
  for (const prompt of followUps) {
    const callsFor = (): Call[] =>
      relay.calls.filter((call) => call.kind === "turn" && call.prompt === prompt);
    console.error(`  ${prompt}`);
    const before = snapshotTree(stage.project);
    // forerun offers nothing after a turn that failed or was cut off.
    const offered = await terminal
      .waitUntil(() => showsSuggestion(terminal, prompt))
      .then(
        () => true,
        () => false,
      );
    if (speculation && offered) await until("the speculation to end", status);
    // The guess after this one is asked for now, and should not hold up the timed turn.
    await sleep(GLANCE_MS);
    await until("the model to be free", (idle) => idle);
    const traceless = speculation ? isDeepStrictEqual(snapshotTree(stage.project), before) : undefined;
    const atTab = {
      prompt,
      traceless,
      status: offered ? status() : "nothing was offered, so it was typed",
      callsBeforeTab: callsFor().length,
    };
    const tab = performance.now();
    if (offered) terminal.press("tab");
    else submit(terminal, prompt);
    if (atTab.status?.startsWith("Tab twice")) await sleep(GLANCE_MS).then(() => terminal.press("tab"));
    await ended(turns.length + 2);
    turns.push({
      ...atTab,
      waitMs: performance.now() - tab,
      callsAfterTab: callsFor().length - atTab.callsBeforeTab,
      toolSteps: callsFor().filter((call) => call.calledTool).length,
    });
  }
  await sleep(GLANCE_MS);
  await until("the last guess", (idle) => idle);
  return turns;
}
