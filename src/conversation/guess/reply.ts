import { whyRejected } from "./filter.ts";
import { repeatsPrompt } from "./prompt.ts";
import { meansTheSame } from "./wording.ts";

const MAX_CANDIDATES = 3;
/** More lines than this with no probability are an answer, not guesses. */
const MAX_UNRATED_LINES = 5;
/** A longer line is prose, and is kept from the patterns below. */
const MAX_LINE_LENGTH = 300;

export interface Candidate {
  text: string;
  /** The model's own estimate, from 0 to 1. Where it gave none, its guesses share 1 evenly. */
  confidence: number;
}

export interface ParsedReply {
  /** Best first. */
  candidates: Candidate[];
  /** Why there are none. */
  withheld?: string;
}

interface Line {
  text: string;
  rating?: number;
}

const THOUGHT = "(?:think|thinking|thought|reasoning|analysis|scratchpad)";
/** Some chat templates write the opening tag themselves, and a reply that was cut off has no closing one. */
const THINKING = new RegExp(String.raw`^.*[<[]/${THOUGHT}[>\]]|[<[]${THOUGHT}[>\]].*`, "gis");
/** A fence that names a language holds code. */
const CODE_FENCE = /^\s*(```|~~~) *(?!(text|txt|plain|plaintext|markdown|md)\b)[a-z]+\s*$/im;
const RULE_OR_FENCE = /^((```|~~~) *\w*|[-=*_|: ]{3,})$/;
const GUESS_WORD =
  "(?:guess(?:es)?|predictions?|suggestions?|prompts?|messages?|answers?|likely|likeliest|next)";
const HEADING = new RegExp(String.raw`^(?=#|.*[:：]\**$).*\b${GUESS_WORD}\b`, "i");

/** What models put around a guess, outermost first. Each is replaced by what it captures. */
export const WRAPPERS: readonly { pattern: RegExp; example: string }[] = [
  {
    pattern: /<\/?(?:guess(?:es)?|answer|suggestions?|predictions?|output|response)>()/gi,
    example: "<guess>push it</guess>",
  },
  { pattern: /^\|(.*)\|$/, example: "| push it |" },
  { pattern: /(?<![\w/*])\*\*(?![\s/])(.+?)(?<![\s/])\*\*(?![/*])/g, example: "**push it**" },
  { pattern: /^(?:[-*+•>]\s+|\(?\d[.)]\s+|\d、)+()/, example: "1. push it" },
  {
    pattern: new RegExp(
      String.raw`^(?:(?:\w+ ){0,2}${GUESS_WORD}|user|option(?= \d))(?: #?\d)?\s*[:：]\s*()`,
      "i",
    ),
    example: "Guess 1: push it",
  },
  { pattern: /`+([^`]+)`+/g, example: "push `it`" },
  { pattern: /^["“「]([^"“”]*)["”」][,.]?$/, example: '"push it"' },
  { pattern: /^'([^']*)'$/, example: "'push it'" },
  { pattern: /^[*_](?![*_.])([^*]+)[*_]$/, example: "*push it*" },
];

const RATING_NAME = String.raw`(?:probability|confidence|likelihood|prob|p)\**\s*[:=]?\**\s*`;
/** A point or a percent sign is required, so that "1 more test" keeps its number. */
const NUMBER = String.raw`~?(0?[.,]\d+|1[.,]0+|(?:100|\d{1,2}(?:\.\d+)?) ?%)`;
const RATING = String.raw`[([]?(?:${RATING_NAME})?${NUMBER}(?: (?:probability|confidence|chance|likely))?[)\]]?`;
const RATED_FIRST = new RegExp(
  String.raw`^${RATING}(?![\w%]|\.\d| of )\s*(?:[:：|,.–—-]\s|[:：|–—]|->|→)?(.*)$`,
  "is",
);
const RATED_LAST = new RegExp(
  String.raw`^(.*?)(?:\s*(?=[([])|\s*[:|,–—-]\s+|\s+(?=${RATING_NAME}))${RATING}$`,
  "is",
);
/** "bump it to 0.3" ends in a number too, so this form counts only where every line has it. */
const BARELY_RATED_LAST = new RegExp(String.raw`^(.*?)\s+${NUMBER}$`);
const RATING_ON_NEXT_LINE = new RegExp(String.raw`\n[-* ]{0,8}(?=${RATING_NAME}${NUMBER} *\r?$)`, "gim");

/** Marks of a model that answers or muses. Only a line with no probability is held to them. */
const PROSE = [
  /^(The|This|That|These|Those|It|There|They|Your?|I|We|An?|All|Both|As|In|To|For|If|Since|Given|Based|Because|After|However|Note|Sorry)\b[ ,'’]/,
  /\b(likely|probably|perhaps|seems?|appears?|unclear|(has|have) been|successfully|(cannot|can['’]t|hard to) (tell|predict|guess|say))\b/i,
  /[:：,;{]$|^[#}]/,
];

/** Reads the guesses in a model's reply to the suggestion prompt. `cut`: the reply ended at its token limit. */
export function parseReply(reply: string, cut = false): ParsedReply {
  const whole = cut ? reply.slice(0, reply.lastIndexOf("\n") + 1) : reply;
  const answer = whole.replace(THINKING, "");
  if (repeatsPrompt(answer)) return none("the model repeated the request for a guess");
  const lines = readLines(answer);
  if (lines.length === 0)
    return none(cut ? "the reply was cut off before a guess" : "the model had no guess");
  let guesses = lines.filter(({ rating }) => rating !== undefined);
  if (guesses.length === 0) {
    const isProse = lines.some(({ text }) => PROSE.some((mark) => mark.test(text)));
    if (isProse || cut || lines.length > MAX_UNRATED_LINES || CODE_FENCE.test(answer))
      return none("the reply was not a list of guesses");
    guesses = lines;
  }
  const ranked = guesses
    .map(({ text, rating = 1 / guesses.length }) => ({ text, confidence: rating }))
    .sort((a, b) => b.confidence - a.confidence);
  const candidates: Candidate[] = [];
  for (const guess of ranked) {
    if (candidates.length === MAX_CANDIDATES) break;
    const repeated = candidates.some(({ text }) =>
      meansTheSame(text.toLowerCase(), guess.text.toLowerCase()),
    );
    if (!repeated && !whyRejected(guess.text)) candidates.push(guess);
  }
  return candidates.length > 0 ? { candidates } : none(`the guess ${whyRejected(ranked[0]?.text ?? "")}`);
}

function readLines(answer: string): Line[] {
  const texts = answer
    .replace(RATING_ON_NEXT_LINE, " ")
    .split("\n")
    .map((line) => line.trim().slice(0, MAX_LINE_LENGTH))
    .filter((line) => !RULE_OR_FENCE.test(line) && !HEADING.test(line))
    .map(unwrapped)
    .filter(Boolean);
  const allEndRated = texts.length > 1 && texts.every((text) => BARELY_RATED_LAST.test(text));
  return texts.map((text) => {
    const first = RATED_FIRST.exec(text);
    const last = RATED_LAST.exec(text) ?? (allEndRated ? BARELY_RATED_LAST.exec(text) : null);
    const [number, words = ""] = first ? [first[1], first[2]] : [last?.[2], last?.[1]];
    if (number === undefined) return { text };
    const rating = Number.parseFloat(number.replace(",", ".")) / (number.endsWith("%") ? 100 : 1);
    return { text: unwrapped(words), rating };
  });
}

function unwrapped(text: string): string {
  return WRAPPERS.reduce((inner, { pattern }) => inner.replace(pattern, "$1").trim(), text.trim());
}

function none(withheld: string): ParsedReply {
  return { candidates: [], withheld };
}
