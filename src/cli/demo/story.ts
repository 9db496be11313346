import { ASKING_PROMPT } from "./guide.ts";
import { type Reply, type ScriptedRequest, textOf } from "./scripted-model.ts";
import { onStage, type Stage } from "./stage.ts";

export const MODEL_CALL_MS = 900;
const WORD_MS = 12;
/** A guess with this rating is shown, but not run ahead. */
const UNSURE = 0.01;

const FILES = {
  "package.json": `${JSON.stringify({ name: "basket", type: "module", scripts: { test: "node total.test.js" } }, null, 2)}\n`,
  "total.js": `export function total(items) {
  let cents = 0;
  for (const item of items) cents += item.price;
  return cents;
}
`,
  "total.test.js": `import assert from "node:assert/strict";
import { total } from "./total.js";

assert.equal(total([]), 0);
console.log("✔ an empty basket is free");
assert.equal(total([{ price: 250, quantity: 3 }]), 750);
console.log("✔ three teas cost three times one");
`,
};

export interface Beat {
  prompt: string;
  /** One model call each. */
  steps: Reply[];
  /** The last model call's text. One short line, so that it can be found on a screen of any width. */
  closing: string;
  /** The tools that the demo asks about, in order. Such a turn is not run ahead of Tab, only of each yes. */
  questions?: string[];
}

export interface Story {
  opening: Beat;
  followUps: readonly Beat[];
  /** How to use forerun for real. It follows "then". */
  nextStep: string;
}

export const bash = (command: string): Reply => ({ calls: [{ name: "bash", args: { command } }] });
export const read = (path: string): Reply => ({ calls: [{ name: "read", args: { path } }] });

export const OPENING: Beat = {
  prompt: "why do three teas cost the same as one?",
  steps: [read("total.js")],
  closing: "total() adds each price once and ignores the quantity.",
};

export const FOLLOW_UPS: readonly Beat[] = [
  {
    prompt: "fix the bug",
    steps: [
      read("total.test.js"),
      {
        calls: [
          {
            name: "edit",
            args: {
              path: "total.js",
              edits: [{ oldText: "item.price;", newText: "item.price * item.quantity;" }],
            },
          },
        ],
      },
    ],
    closing: "Fixed: each price is now multiplied by its quantity.",
  },
  {
    prompt: "run the tests",
    steps: [bash("npm test --silent")],
    closing: "Both tests pass.",
  },
  {
    prompt: "commit this",
    steps: [bash("git diff --stat"), bash("git commit --all --message 'Count quantities in the total'")],
    closing: "Committed on main.",
  },
  {
    prompt: "push it",
    steps: [bash("git log --oneline origin/main..main"), bash("git push")],
    closing: "Pushed. A push cannot be taken back, so it waited for you.",
  },
  {
    prompt: ASKING_PROMPT,
    steps: [
      {
        calls: [
          {
            name: "edit",
            args: {
              path: "total.js",
              edits: [{ oldText: "item.quantity;", newText: "(item.quantity ?? 1);" }],
            },
          },
        ],
      },
      bash("npm test --silent"),
    ],
    closing: "Done. That work ran while you weighed the two questions.",
    questions: ["edit", "bash"],
  },
];

export const STORY: Story = {
  opening: OPENING,
  followUps: FOLLOW_UPS,
  nextStep: "run `forerun` in a project of your own",
};

/** Where rules hold for a whole conversation, the questions are about commands that come only once. */
export const ASKED = ["npm test", "git commit --all --message Default"];

/** The story for an agent that asks by its own rules. `guide` is the model's first line, which says what to press. */
export function storyWithRules(guide: string, nextStep: string): Story {
  const asking = (beat: Beat): Beat => ({
    ...beat,
    steps: [...beat.steps.slice(0, 1), ...ASKED.map(bash)],
    questions: ASKED,
  });
  return {
    opening: { ...OPENING, steps: OPENING.steps.map((step) => ({ ...step, text: guide })) },
    followUps: FOLLOW_UPS.map((beat) => (beat.questions ? asking(beat) : beat)),
    nextStep,
  };
}

const TOOL_FAILED = /Command exited with code|^Exit code|Could not find|ENOENT|You said no|✖/;

/** The story goes on when the user sends its next prompt, by Tab or by hand, whatever came between. */
function tell(
  story: Story,
  { messages, prompt, step, toolResults, isSuggestion }: ScriptedRequest,
): Reply | string {
  const beats = [story.opening, ...story.followUps];
  const advance = (played: number, said: string): number =>
    said.trim().toLowerCase() === beats[played]?.prompt ? played + 1 : played;
  const earlier = messages.filter(({ role }) => role === "user").slice(0, isSuggestion ? -2 : -1);
  const before = earlier.map(textOf).reduce(advance, 0);
  const after = advance(before, prompt);
  const next = beats[after];
  if (isSuggestion) return next ? `${next.questions ? UNSURE : 0.9} ${next.prompt}` : "";

  const beat = after > before ? beats[before] : undefined;
  const paced = (reply: Reply): Reply => ({ ...reply, delayMs: MODEL_CALL_MS, pieceDelayMs: WORD_MS });
  if (!beat) return paced({ text: offScript(next, story) });
  if (toolResults.some((result) => TOOL_FAILED.test(result)))
    return paced({ text: "That failed: see above." });
  return paced(beat.steps[step] ?? { text: beat.closing });
}

function offScript(next: Beat | undefined, { nextStep }: Story): string {
  const way = next
    ? `The work done ahead has left no trace. Press Tab to go on with "${next.prompt}".`
    : `The story is over: press Ctrl+D, then ${nextStep}.`;
  return `I am a scripted model and know only one story. ${way}`;
}

/** A high waste share, so that the budget never stops the story, whatever the user types in between. */
export function storySettings(speculation: boolean): Record<string, unknown> {
  return { suggestions: true, speculation, maxWasteShare: 10 };
}

/** The sample repository, with a bare one beside it to push to. */
export function onStoryStage<T>(
  speculation: boolean,
  use: (stage: Stage) => Promise<T>,
  story = STORY,
): Promise<T> {
  // With the date fixed, two plays make the same commits.
  const date = "2025-01-01T12:00:00Z";
  const options = {
    name: "basket",
    files: FILES,
    git: true,
    script: (request: ScriptedRequest) => tell(story, request),
    settings: { forerun: storySettings(speculation), fullscreenExitOutput: "resume-hint" },
    // pi warns when it has no fd, which only its find tool and @ completion use.
    agentFiles: { "bin/fd": { content: "#!/bin/sh\nexit 1\n", mode: 0o755 } },
    env: { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date },
  };
  return onStage(options, (stage) => {
    stage.git("init", "--bare", "../origin.git");
    stage.git("remote", "add", "origin", "../origin.git");
    stage.git("push", "--set-upstream", "origin", "main");
    return use(stage);
  });
}
