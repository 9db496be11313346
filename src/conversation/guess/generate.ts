import { setImmediate } from "node:timers/promises";
import type { Host, ModelRequest, Usage } from "../../base/host.ts";
import { type ForkOptions, runForkedQuery } from "../../engine/forked-query.ts";
import { whyRejected } from "./filter.ts";
import { suggestionRequestText } from "./prompt.ts";

const MAX_CANDIDATES = 3;
/** A longer reply is prose, and no line of it is a guess. */
const MAX_REPLY_LINES = 6;

export interface Candidate {
  text: string;
  /** The model's own estimate, from 0 to 1. A line without one counts as 1. */
  confidence: number;
}

export interface Suggestions {
  /** Best first. */
  candidates: Candidate[];
  /** Why there are none. */
  withheld?: string;
  usage?: Usage;
}

export interface SuggestionOptions extends ForkOptions {
  /** Short prompts that this user often types. */
  habits?: readonly string[];
}

/** Guesses the user's next prompt with one model call. Rejects if that call does. */
export async function generateSuggestions<Message, Config>(
  host: Pick<Host<Message, Config>, "callModel" | "messages">,
  params: ModelRequest<Message, Config>,
  options: SuggestionOptions = {},
): Promise<Suggestions> {
  const answer = await runForkedQuery(host, params, suggestionRequestText(options.habits ?? []), options);
  // The filter's patterns compile on first use, which is kept apart from the host's reading of the stream.
  await setImmediate();
  const summary = host.messages.read(answer.message);
  const calledTool = summary.role === "assistant" && summary.calls.length > 0;
  const found = calledTool ? none("the model called a tool instead of guessing") : parseReply(answer.text);
  return { ...found, usage: answer.usage };
}

export function parseReply(reply: string): Suggestions {
  const lines = reply
    .split(/\r?\n/)
    .map((line) => line.trim())
    .filter(Boolean);
  if (lines.length === 0) return none("the model had no guess");
  if (lines.length > MAX_REPLY_LINES || reply.includes("```"))
    return none("the reply was not a list of guesses");
  const candidates: Candidate[] = [];
  let firstFault: string | undefined;
  for (const candidate of lines.map(parseLine)) {
    const fault = whyRejected(candidate.text);
    firstFault ??= fault;
    const repeated = candidates.some(({ text }) => text.toLowerCase() === candidate.text.toLowerCase());
    if (!fault && !repeated) candidates.push(candidate);
  }
  if (candidates.length === 0) return none(`the guess ${firstFault}`);
  return { candidates: candidates.slice(0, MAX_CANDIDATES) };
}

/** A point or a percent sign is required, so that "1 more test" keeps its number. */
const PROBABILITY = String.raw`[([]?(0?[.,]\d+|1[.,]0+|\d{1,2}(?=%))%?[)\]]?`;
const RATED_FIRST = new RegExp(String.raw`^${PROBABILITY}(?![\w.])\s*(?:[:：|–—-]\s*)?(.*)$`, "s");
const RATED_LAST = new RegExp(String.raw`^(.*?)\s*(?=[([])${PROBABILITY}$`, "s");

function parseLine(line: string): Candidate {
  const [first, last] = [RATED_FIRST.exec(line), RATED_LAST.exec(line.slice(0, 200))];
  const [rating, words = line] = first ? [first[1], first[2]] : [last?.[2], last?.[1]];
  const text = words.replace(/^["“]([^"“”]*)["”]$/, "$1").trim();
  if (rating === undefined) return { text, confidence: 1 };
  return { text, confidence: /[.,]/.test(rating) ? Number(rating.replace(",", ".")) : Number(rating) / 100 };
}

function none(withheld: string): Suggestions {
  return { candidates: [], withheld };
}
