import type { DemoHost } from "./demo-host.ts";
import { furnishOpenCode, settledInOpenCode, suggestsInOpenCode } from "./opencode-stage.ts";
import type { Reply } from "./scripted-model.ts";
import { type Beat, FOLLOW_UPS, OPENING, type Story, storySettings } from "./story.ts";

/** OpenCode's rules hold for a whole conversation, so its questions are about commands that come only once. */
const ASKED = ["npm test", "git commit --all --message Default"];
const GUIDE =
  "Demo, scripted model. Let it work ahead, then press Tab, or Enter at a question. Ctrl+D quits.";

const STORY: Story = {
  opening: { ...OPENING, steps: OPENING.steps.map((step) => ({ ...step, text: GUIDE })) },
  followUps: FOLLOW_UPS.map(retold),
  nextStep: "add forerun to your own OpenCode: `forerun doctor` gives the line",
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

function retold(beat: Beat): Beat {
  const steps = beat.steps.map(withOwnTools);
  if (!beat.questions) return { ...beat, steps };
  const commands = ASKED.map((command) => ({ calls: [{ name: "shell", args: { command } }] }));
  return { ...beat, steps: [...steps.slice(0, 1), ...commands], questions: ASKED };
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
