// Between two turns: starts a guess or its work, where the settings, the host and the budget allow it.
import type { ModelRequest } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Seed } from "../engine/seed.ts";
import type { Speculation } from "../engine/speculation.ts";
import { percent } from "./accounts/tally.ts";
import type { Candidate } from "./guess/generate.ts";
import { Guess } from "./guess/guess.ts";
import type { Settings } from "./settings.ts";
import type { Speculator } from "./speculator.ts";

/** The conversation as a turn left it. */
export type Ended<Message, Config> = Pick<Seed<Message, Config>, "conversation" | "shape"> & {
  /** Why the next request will differ from it, so that a guess is only shown. */
  runsLive?: string;
};

export function whyOff({ suggestions, approvalMode }: Settings): Reason | undefined {
  if (!suggestions) return because("off");
  return approvalMode === "plan" ? because("off", "plan mode is on") : undefined;
}

/** A guess that the user has `asked` for is made whatever the budget says. */
export function startGuess<Message, Config>(
  speculator: Speculator<Message, Config>,
  conversation: ModelRequest<Message, Config>,
  { asked = false } = {},
): Guess<Message, Config> | Reason {
  const { host, clock, ledger, settings } = speculator;
  const model = settings.fastModel || conversation.model;
  const why = asked
    ? undefined
    : (ledger.throttle.whyNoFork(model === conversation.model) ?? ledger.budget.whyNoGuess());
  return (
    speculator.whyHostForbids(model, "suggestion") ??
    why ??
    new Guess(host, conversation, { model, ledger, clock })
  );
}

/** Makes a candidate's speculation, or says why not. Undefined if there is nothing to say. */
export function startWork<Message, Config>(
  speculator: Speculator<Message, Config>,
  ended: Ended<Message, Config>,
  { text: prompt, confidence }: Candidate,
): Speculation<Message, Config> | Reason | undefined {
  const { ledger, settings } = speculator;
  // A slash command is the host's business, and never reaches the model as typed.
  if (!settings.speculation || prompt.startsWith("/")) return undefined;
  if (ended.runsLive) return because("host-changed", ended.runsLive);
  const learnt = ledger.history.chanceOf(confidence);
  const chance = learnt ?? confidence;
  if (chance < settings.minConfidence)
    return learnt === undefined
      ? because("unsure", `the guess is unsure (${percent(confidence)})`)
      : because("unsure", `you take about ${Math.floor(learnt * 100)}% of such guesses`);
  const model = (settings.speculateOn === "fast" && settings.fastModel) || ended.conversation.model;
  return (
    whyNoModel(speculator, ended, model) ??
    ledger.budget.whyNoWork(chance) ??
    speculator.speculate({ ...ended, prompt }, model, { chance })
  );
}

/** Why neither the host nor the provider should have a call for work ahead just now, if they should not. */
export function whyNoModel<Message, Config>(
  speculator: Speculator<Message, Config>,
  { conversation }: Ended<Message, Config>,
  model: string,
): Reason | undefined {
  return (
    speculator.whyHostForbids(model, "speculation") ??
    speculator.ledger.throttle.whyNotSpeculate(model === conversation.model)
  );
}
