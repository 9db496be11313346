import { resolve } from "node:path";
import type { Host } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import { whySecret } from "../policy/secrets.ts";
import { createGuard, type GuardOptions } from "../workspace/guard.ts";

/** A host records a command before its output, so its paths are among the first words. */
const MAX_WORDS = 200;

/**
 * Why the messages after the last answer must not go to the model yet. They hold what the user's own shell
 * commands printed, which the user can still take back, and which no sandbox saw being read.
 */
export function whyKeptBack<Message, Config>(
  history: readonly Message[],
  host: Host<Message, Config>,
  options: GuardOptions,
): Reason | undefined {
  const { messages, cwd } = host;
  const unsent = history.slice(history.findLastIndex((each) => messages.read(each).role === "assistant") + 1);
  const { root, denied } = createGuard(cwd, options, (path) => host.denies?.(path));
  const mayTell = (text: string): boolean =>
    whySecret(text, process.env) !== undefined ||
    text.split(/[\s`'"<>|;&=:()]+/, MAX_WORDS).some((word) => word && denied(resolve(root, word)));
  const tells = unsent
    .map((each) => messages.read(each))
    .some((said) => said.role === "user" && mayTell(said.text));
  return tells ? because("held", "your command's output may hold a secret") : undefined;
}
