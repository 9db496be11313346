import { nextTurn } from "../../base/clock.ts";
import type { Host, ModelRequest, Usage } from "../../base/host.ts";
import { type ForkOptions, runForkedQuery } from "../../engine/forked-query.ts";
import { saidIn } from "../../engine/said.ts";
import { suggestionRequestText } from "./prompt.ts";
import { type ParsedReply, parseReply } from "./reply.ts";

export type { Candidate } from "./reply.ts";

/** Three guesses of the longest kind take about half of this in any script. The rest is for a preamble. */
export const MAX_GUESS_TOKENS = 256;

export interface Suggestions extends ParsedReply {
  usage?: Usage;
}

export interface SuggestionOptions extends ForkOptions {
  /** Short prompts that this user often types. */
  habits?: readonly string[];
  /** Told the usage so far while the reply streams, so that an aborted call can be booked. */
  onUsage?(usage: Usage): void;
}

/** Guesses the user's next prompt with one model call. Rejects if that call does. */
export async function generateSuggestions<Message, Config>(
  host: Pick<Host<Message, Config>, "callModel" | "messages">,
  params: ModelRequest<Message, Config>,
  options: SuggestionOptions = {},
): Promise<Suggestions> {
  const { habits = [], onUsage } = options;
  const bounded: typeof host = {
    messages: host.messages,
    callModel: (request, call) =>
      host.callModel(request, { ...call, maxOutputTokens: MAX_GUESS_TOKENS, onUsage }),
  };
  const { message, text, usage } = await runForkedQuery(
    bounded,
    params,
    suggestionRequestText(habits),
    options,
  );
  // The filter's patterns compile on first use, which is kept apart from the host's reading of the stream.
  await nextTurn();
  if (saidIn(message, host.messages).calls.length > 0)
    return { candidates: [], withheld: "the model called a tool instead of guessing", usage };
  return { ...parseReply(text, reachedLimit(text, usage)), usage };
}

/** Hosts report no stop reason. The room that they add for thinking is a multiple of the limit. */
function reachedLimit(text: string, usage: Usage | undefined): boolean {
  if (usage?.output && !usage.estimated)
    return usage.output > 1 && (usage.output + 1) % MAX_GUESS_TOKENS <= 2;
  return Buffer.byteLength(text) >= 2 * MAX_GUESS_TOKENS;
}
