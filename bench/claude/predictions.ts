import { endedInClaude, furnishClaude, openClaude, typeInClaude } from "../../src/cli/demo/claude-stage.ts";
import type { Script } from "../../src/cli/demo/scripted-model.ts";
import { onStage } from "../../src/cli/demo/stage.ts";
import { readPredictions } from "../../src/hosts/claude/predictions.ts";
import { untilEngineIsUp } from "./engine-up.ts";
import { type Conversation, conversationsIn, FILES } from "./turns.ts";

export interface Tally {
  model: string;
  /** All but the conversation's first, which follows nothing. */
  requests: number;
  held: number;
  causes: Record<string, number>;
}

const closingOf = (prompt: string): string => `Finished: ${prompt}.`;

/** Plays one conversation live, with every call allowed. */
function playLive(program: string, { model, env }: Conversation): Promise<Tally> {
  let turns: Conversation["turns"] = {};
  const script: Script = ({ prompt, step, isSuggestion }) =>
    isSuggestion ? "" : (turns[prompt]?.[step] ?? closingOf(prompt));
  return onStage({ script, git: true, files: FILES, env }, async (stage) => {
    turns = conversationsIn(stage.project).find((each) => each.model === model)?.turns ?? {};
    const launch = furnishClaude(stage, program, {
      settings: {},
      config: { permissions: { allow: ["Bash"] } },
      mode: "acceptEdits",
      args: ["--model", model],
    });
    const requests = Object.values(turns).reduce((sum, steps) => sum + steps.length + 1, -1);
    const checked = () => readPredictions(stage.env.FORERUN_STATE_DIR)[0];
    const terminal = await openClaude(stage, launch);
    try {
      await untilEngineIsUp(terminal);
      for (const prompt of Object.keys(turns)) {
        await typeInClaude(terminal, prompt);
        terminal.press("enter");
        await terminal.waitUntil(() => endedInClaude(terminal, closingOf(prompt)), `the end of "${prompt}"`);
      }
      const count = (row = checked()): number => (row ? row.held + row.missed : 0);
      await terminal.waitUntil(() => count() >= requests, "the last check", 3000).catch(() => {});
      const { held = 0, causes = {}, model: id = model } = checked() ?? {};
      const unchecked = requests - count();
      return {
        model: id,
        requests,
        held,
        causes: { ...causes, ...(unchecked && { "not checked": unchecked }) },
      };
    } finally {
      await terminal.close();
    }
  });
}

export async function measurePredictions(program: string): Promise<Tally[]> {
  const tallies: Tally[] = [];
  for (const each of conversationsIn("")) tallies.push(await playLive(program, each));
  return tallies;
}
