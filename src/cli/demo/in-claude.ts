import { acceptInClaude, furnishClaude, settledInClaude, suggestsInClaude } from "./claude-stage.ts";
import type { DemoHost } from "./demo-host.ts";
import { canCutNetwork, withModelOnly } from "./own-network.ts";
import { ASKED, bash, OPENING, read, storySettings, storyWithRules } from "./story.ts";
import type { TerminalOptions } from "./terminal.ts";

const GUIDE =
  "Demo, scripted model. Let it work ahead, then press Tab and Enter, or Enter at a question. Ctrl+D twice quits.";

/** forerun makes no model call until three of its predictions have held, so the first turn has that many steps. */
const LOOK_AROUND = [read("package.json"), bash("git log --oneline")];

/** `command` starts Claude Code with forerun. It defaults to this copy's `forerun claude`. */
export function inClaude(program: string, command?: TerminalOptions["argv"]): DemoHost {
  const permissions = { allow: ["Bash"], ask: ASKED.map((each) => `Bash(${each})`) };
  const story = storyWithRules(GUIDE, "run `forerun claude` in a project of your own");
  return {
    name: "Claude Code",
    story: { ...story, opening: { ...story.opening, steps: [...story.opening.steps, ...LOOK_AROUND] } },
    launch(stage, speculation) {
      const { argv, env } = furnishClaude(stage, program, {
        settings: storySettings(speculation),
        config: { permissions },
        mode: "acceptEdits",
        command,
        args: [OPENING.prompt],
      });
      return { argv: canCutNetwork() ? withModelOnly(stage, argv) : argv, env };
    },
    suggests: suggestsInClaude,
    accept: acceptInClaude,
    settled: settledInClaude,
    question: (command) => new RegExp(`Bash command.*${command}.*❯ 1\\. Yes`, "s"),
  };
}
