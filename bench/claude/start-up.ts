import { PLUGIN } from "../../src/cli/claude-package.ts";
import { furnishClaude, openClaude, typeInClaude } from "../../src/cli/demo/claude-stage.ts";
import { onStage } from "../../src/cli/demo/stage.ts";
import { medians } from "../support/median.ts";

/** Medians, in milliseconds, from the start to a typed word in the prompt box. */
export async function measureStartUp(program: string, rounds: number) {
  const time = (setup: Parameters<typeof furnishClaude>[2]): Promise<number> =>
    onStage({ script: () => "", git: true }, async (stage) => {
      const launch = furnishClaude(stage, program, setup);
      const start = performance.now();
      const terminal = await openClaude(stage, launch);
      try {
        await typeInClaude(terminal, "hello");
        return performance.now() - start;
      } finally {
        await terminal.close();
      }
    });
  const all = [];
  while (all.length < rounds)
    all.push({
      alone: await time({}),
      plugin: await time({ settings: {}, command: [program, "--plugin-dir", PLUGIN] }),
      command: await time({ settings: {} }),
    });
  return medians(all);
}
