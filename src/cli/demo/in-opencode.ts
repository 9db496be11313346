import type { DemoHost } from "./demo-host.ts";
import { furnishOpenCode, settledInOpenCode, suggestsInOpenCode } from "./opencode-stage.ts";
import type { Reply } from "./scripted-model.ts";
import { ASKED, OPENING, type Story, storySettings, storyWithRules } from "./story.ts";

const GUIDE =
  "Demo, scripted model. Let it work ahead, then press Tab, or Enter at a question. Ctrl+D quits.";

const TOLD = storyWithRules(GUIDE, "add forerun to your own OpenCode: `forerun doctor` gives the line");
const STORY: Story = {
  ...TOLD,
  followUps: TOLD.followUps.map((beat) => ({ ...beat, steps: beat.steps.map(withOwnTools) })),
};

/** `source` is what OpenCode installs forerun from. It defaults to this copy. */
export function inOpenCode(program: string, source?: string): DemoHost {
  const permissions = ASKED.map((resource) => ({ action: "shell", resource, effect: "ask" }));
  return {
    name: "OpenCode",
    story: STORY,
    launch: (stage, speculation) => ({
      // `--standalone` gives it a server of its own, which ends with it and is not the user's.
      argv: [program, "--standalone", "--prompt", OPENING.prompt],
      env: furnishOpenCode(stage, { settings: storySettings(speculation), source, config: { permissions } }),
    }),
    suggests: suggestsInOpenCode,
    settled: settledInOpenCode,
    question: (command) => new RegExp(`Permission required.*${command}`, "s"),
  };
}

function withOwnTools({ calls = [] }: Reply): Reply {
  return {
    calls: calls.map(({ name, args }) => {
      if (name !== "edit") return { name: name === "bash" ? "shell" : name, args };
      const { path, edits } = args as { path: string; edits: [{ oldText: string; newText: string }] };
      return { name, args: { path, oldString: edits[0].oldText, newString: edits[0].newText } };
    }),
  };
}
