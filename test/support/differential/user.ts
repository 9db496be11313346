import { setTimeout } from "node:timers/promises";
import type { ToolCall } from "../../../src/index.ts";
import type { Edit } from "./cases.ts";
import type { Answer, Case } from "./kinds.ts";

const ASKED = {
  commands: /^(bash|run_shell_command)$/,
  changes: /^(bash|run_shell_command|write|edit|save|delete)/,
  everything: /./,
};

export interface Surroundings {
  makeEdit(edit: Edit): void;
  /** Only where forerun takes part. */
  ahead?: {
    /** Whether a step is running ahead. */
    busy(): boolean;
    /** Call it when a question opens, and its result just before the answer. */
    watchProject(): () => void;
    label(text: string): void;
  };
}

/** Answers the host's approval prompts. Both twins get the same answers; only forerun's takes time over them. */
export class User {
  /** The commands that got a yes, even if in an edited form, and those that got none. */
  readonly commands = { approved: new Set<unknown>(), refused: new Set<unknown>() };
  readonly #questions: Case["questions"];
  readonly #surroundings: Surroundings;
  #asked = 0;

  constructor(questions: Case["questions"], surroundings: Surroundings) {
    this.#questions = questions;
    this.#surroundings = surroundings;
  }

  isAskedAbout({ name }: ToolCall): boolean {
    return this.#questions !== undefined && ASKED[this.#questions.about].test(name);
  }

  /** `open` tells forerun of the question, and resolves when it can show what a yes will do. */
  async answer(call: ToolCall, open: () => Promise<void> | undefined): Promise<Answer["says"]> {
    const { answers = [] } = this.#questions ?? {};
    const { says, after, edit } = answers[this.#asked++ % answers.length] as Answer;
    const { ahead, makeEdit } = this.#surroundings;
    if (ahead) {
      const checkProject = ahead.watchProject();
      const shown = open();
      if (typeof after === "number") await setTimeout(after);
      else if (after !== "at once") await shown;
      // Between two steps nothing runs for one turn of the event loop.
      for (let quiet = 0; after === "the rest of the turn" && quiet < 3; await setTimeout(1))
        quiet = ahead.busy() ? 0 : quiet + 1;
      checkProject();
      ahead.label(`answered ${says}`);
      if (ahead.busy()) ahead.label(`answered ${says} in mid-step`);
      if (edit) ahead.label("edited at a question");
    }
    if (edit) makeEdit(typeof edit === "string" ? editAimedAt(call) : edit);
    this.commands[says === "yes" || says === "edited" ? "approved" : "refused"].add(call.args.command);
    return says;
  }
}

function editAimedAt({ args }: ToolCall): Edit {
  const path = /(src\/(deep\/)?)?\w( \S)?\.txt/.exec(String(args.path ?? args.command))?.[0] ?? "a.txt";
  return { kind: "write", path, content: "alpha, by hand\n" };
}

/** The call as the user rewrites it before saying yes. */
export function editedCall(call: ToolCall): ToolCall {
  const { command, path } = call.args;
  const change = command
    ? { command: `${command}; echo edited` }
    : { path: path === "a.txt" ? "src/c.txt" : "a.txt" };
  return { ...call, args: { ...call.args, ...change } };
}
