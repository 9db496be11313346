import type { Reply, Script } from "../../src/cli/demo/scripted-model.ts";

export interface Turn {
  /** The model's answers to this prompt, in order. */
  steps: readonly (Reply | string | Script)[];
  /** What the model guesses that the user will type after this turn. */
  next?: string;
}

/** A script from a table of prompts. A prompt or a step that is not in it goes to `otherwise`. */
export function scriptTurns(turns: Readonly<Record<string, Turn>>, otherwise: Script = () => "OK."): Script {
  return (request) => {
    const turn = Object.hasOwn(turns, request.prompt) ? turns[request.prompt] : undefined;
    if (request.isSuggestion) return turn?.next ? `0.9 ${turn.next}` : "";
    const step = turn?.steps[request.step] ?? otherwise;
    return typeof step === "function" ? step(request) : step;
  };
}
