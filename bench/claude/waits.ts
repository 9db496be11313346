import { setTimeout as sleep } from "node:timers/promises";
import {
  asksInClaude,
  endedInClaude,
  furnishClaude,
  openClaude,
  settledInClaude,
  suggestsInClaude,
  typeInClaude,
} from "../../src/cli/demo/claude-stage.ts";
import { SETTLED } from "../../src/cli/demo/questions.ts";
import type { Reply, Script } from "../../src/cli/demo/scripted-model.ts";
import { onStage } from "../../src/cli/demo/stage.ts";
import { writeFiles } from "../../src/cli/demo/tree.ts";
import { medians } from "../support/median.ts";
import { untilEngineIsUp } from "./engine-up.ts";

export const CALL_MS = 1500;
const TEST_SECONDS = 3;
/** Before each timed key: Claude Code ignores one just after a dialog has opened, and has work to end after a turn. */
const REST_MS = 600;
const TEST = "sleep $(cat seconds); cat asked.js free.js | wc -l\n";
const FILES = { "asked.js": "// end\n", "free.js": "// end\n", "asked.sh": TEST, "free.sh": TEST };
const permissions = { allow: ["Edit(free.js)", "Bash(sh free.sh)"] };

/** `asked` meets two questions and `free` none. */
type Turn = "asked" | "free";
/** `instant` is a model and a test that take no time. */
type Pace = "paced" | "instant";

const closingOf = (prompt: string): string => `Finished ${prompt.replaceAll(" ", "-")}.`;

/** A prompt is "PACE TURN NUMBER". After "offer PROMPT", PROMPT is the guess. */
const script: Script = ({ prompt, step, isSuggestion }) => {
  const [pace, turn, n] = prompt.split(" ");
  if (pace === "offer") return isSuggestion ? `0.9 ${prompt.slice("offer ".length)}` : "Ready.";
  if (isSuggestion) return "";
  const edits = [{ oldText: "// end", newText: `// ${n}\n// end` }];
  const steps: Reply[] = [
    { calls: [{ name: "edit", args: { path: `${turn}.js`, edits } }] },
    { calls: [{ name: "bash", args: { command: `sh ${turn}.sh` } }] },
  ];
  return { ...(steps[step] ?? { text: closingOf(prompt) }), delayMs: pace === "paced" ? CALL_MS : 0 };
};

interface Player {
  /** The time from Enter to the end, or for `asked` the sum of the waits after the two yeses. */
  typed(pace: Pace, turn: Turn): Promise<number>;
  /** Has a turn run ahead, and leaves its prompt on show. */
  guessed(pace: Pace): Promise<string>;
  /** The time from the Enter that follows Tab to the end. */
  accepted(prompt: string): Promise<number>;
}

function inClaude<T>(
  program: string,
  settings: Record<string, unknown> | undefined,
  use: (player: Player) => Promise<T>,
): Promise<T> {
  return onStage({ script, git: true, files: FILES }, async (stage) => {
    const terminal = await openClaude(
      stage,
      furnishClaude(stage, program, { settings, config: { permissions } }),
    );
    let count = 0;
    const promptFor = (pace: Pace, turn: Turn): string => {
      writeFiles(stage.project, { seconds: String(pace === "paced" ? TEST_SECONDS : 0) });
      return `${pace} ${turn} ${++count}`;
    };
    const enter = async (until: () => boolean): Promise<number> => {
      await sleep(REST_MS);
      const start = performance.now();
      terminal.press("enter");
      await terminal.waitUntil(until);
      return performance.now() - start;
    };
    const finish = async (prompt: string): Promise<number> => {
      const ms = await enter(() => terminal.shows(closingOf(prompt)));
      await terminal.waitUntil(() => endedInClaude(terminal, closingOf(prompt)));
      return ms;
    };
    const weigh = (pace: Pace): unknown => settings && pace === "paced" && terminal.waitFor(SETTLED);
    const player: Player = {
      async typed(pace, turn) {
        const prompt = promptFor(pace, turn);
        await typeInClaude(terminal, prompt);
        if (turn === "free") return finish(prompt);
        await enter(() => asksInClaude(terminal));
        await weigh(pace);
        const first = await enter(() => terminal.shows(/Bash command.*❯ 1\. Yes/s));
        await weigh(pace);
        return first + (await finish(prompt));
      },
      async guessed(pace) {
        const prompt = promptFor(pace, "free");
        await typeInClaude(terminal, `offer ${prompt}`);
        terminal.press("enter");
        await terminal.waitUntil(() => suggestsInClaude(terminal, prompt) && settledInClaude(terminal));
        if (!settledInClaude(terminal)?.startsWith("ready"))
          throw new Error(`It stopped: ${settledInClaude(terminal)}`);
        return prompt;
      },
      accepted(prompt) {
        terminal.press("tab");
        return finish(prompt);
      },
    };
    try {
      if (settings) await untilEngineIsUp(terminal);
      // The test gets its first yes, and forerun's self-check sees its predictions hold.
      await player.typed("instant", "asked");
      await player.typed("instant", "free");
      return await use(player);
    } finally {
      await terminal.close();
    }
  });
}

/** Medians, in milliseconds. The two take turns, so that a busy moment costs both alike. */
export function measureWaits(program: string, rounds: number) {
  return inClaude(program, undefined, (alone) =>
    inClaude(program, { maxWasteShare: 10, history: false }, async (forerun) => {
      const round = async () => ({
        yesLive: await alone.typed("paced", "asked"),
        yesFloor: await alone.typed("instant", "asked"),
        yes: await forerun.typed("paced", "asked"),
        tabLive: await alone.typed("paced", "free"),
        tabFloor: await alone.typed("instant", "free"),
        tab: await forerun.accepted(await forerun.guessed("paced")),
        unserved: await forerun.guessed("instant").then(() => forerun.typed("paced", "free")),
      });
      const all: Awaited<ReturnType<typeof round>>[] = [];
      while (all.length < rounds) all.push(await round());
      return medians(all);
    }),
  );
}
