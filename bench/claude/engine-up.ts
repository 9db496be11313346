import { setTimeout as sleep } from "node:timers/promises";
import { typeInClaude } from "../../src/cli/demo/claude-stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";

const ASKS = 60;
const PAUSE_MS = 500;

/** A person is still typing while the engine starts. A script is not, and its first turn would go without forerun. */
export async function untilEngineIsUp(terminal: Terminal): Promise<void> {
  for (let asked = 0; !terminal.shows("Previews only"); asked++) {
    if (asked === ASKS) throw new Error(`forerun's engine did not start. The screen:\n${terminal.screen()}`);
    await typeInClaude(terminal, "/forerun");
    terminal.press("enter");
    await sleep(PAUSE_MS);
  }
}
