import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { DemoHost } from "./demo-host.ts";
import { sayYes } from "./questions.ts";
import type { Stage } from "./stage.ts";
import { Terminal } from "./terminal.ts";
import { snapshotTree } from "./tree.ts";

/** OpenCode's first start in a new home folder is slow. */
const START_MS = 120_000;

/** Longer than the debounce that keeps a stray Tab from accepting. */
export const GLANCE_MS = 300;

export interface PlayedTurn {
  prompt: string;
  /** When Tab was pressed, since the agent started. */
  atMs: number;
  /** From Tab to the turn's last line on the screen, less the time spent at questions. */
  waitMs: number;
  callsAfterTab: number;
  /** The status line at Tab. */
  status?: string;
  /** Whether, at Tab, the project and its remote were still as the previous turn had left them. */
  traceless: boolean;
}

export interface Play {
  turns: PlayedTurn[];
  outcome: Record<string, string>;
}

/** Presses Tab through the story in a terminal of its own. */
export async function play(
  stage: Stage,
  { speculation, signal, host }: { speculation: boolean; signal?: AbortSignal; host: DemoHost },
): Promise<Play> {
  const terminal = new Terminal({ ...host.launch(stage, speculation), cwd: stage.project, columns: 160 });
  const stop = (): Promise<void> => terminal.close();
  signal?.addEventListener("abort", stop);
  try {
    signal?.throwIfAborted();
    return { turns: await playTurns(stage, terminal, host, speculation), outcome: outcomeOf(stage) };
  } finally {
    signal?.removeEventListener("abort", stop);
    await stop();
  }
}

async function playTurns(
  stage: Stage,
  terminal: Terminal,
  host: DemoHost,
  speculation: boolean,
): Promise<PlayedTurn[]> {
  const start = performance.now();
  const turns: PlayedTurn[] = [];
  await terminal.waitFor(host.story.opening.closing, START_MS);
  for (const { prompt, closing, questions } of host.story.followUps) {
    const calls = (): number =>
      stage.model.requests.filter((r) => r.prompt === prompt && !r.isSuggestion).length;
    const before = outcomeOf(stage);
    await terminal.waitUntil(() => host.suggests(terminal, prompt), `the suggestion "${prompt}"`);
    await sleep(GLANCE_MS);
    if (speculation && !questions)
      await terminal.waitUntil(() => host.settled(terminal), "the speculation to end");
    const atTab = { status: host.settled(terminal), traceless: isDeepStrictEqual(outcomeOf(stage), before) };
    const callsBefore = calls();

    const tab = performance.now();
    if (host.accept) await host.accept(terminal, prompt);
    else terminal.press("tab");
    await terminal.waitFor(questions?.[0] ? host.question(questions[0]) : closing);
    let waitMs = performance.now() - tab;
    if (questions) {
      waitMs += await sayYes(
        terminal,
        { tools: questions, closing, question: host.question },
        { speculation, weigh: () => sleep(GLANCE_MS) },
      );
      atTab.status = `asks ${questions.length} questions`;
    }
    turns.push({ prompt, atMs: tab - start, waitMs, callsAfterTab: calls() - callsBefore, ...atTab });
  }
  return turns;
}

/** The working tree, and what git says of the rest: `.git` itself holds inode numbers and times. */
function outcomeOf({ project, git }: Stage): Record<string, string> {
  return {
    ...snapshotTree(project, [".git"]),
    "git's refs": git("show-ref", "--head"),
    "git's status": git("--no-optional-locks", "status", "--porcelain"),
    "the remote's refs": git("ls-remote", "origin"),
  };
}
