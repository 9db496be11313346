import { DESTRUCTIVE } from "./destructive.ts";

interface FilterRule {
  reason: string;
  rejects(text: string): boolean;
  example: string;
}

const MAX_WORDS = 12;
const MAX_CHARACTERS = 100;

/** Whole prompts of one word, and the names of options. Words with a letter outside ASCII pass without being listed. */
const STOCK_WORDS = new Set(
  `yes y yeah yep yup no nope ok okay sure go continue proceed next retry again stop exit quit undo both all
   commit push merge rebase deploy ship test build lint check review fix implement apply
   typecheck type-check format fmt compile run coverage docs changelog pr tests install update upgrade bump release
   publish pull fetch sync amend squash stage stash diff status log refactor simplify explain summarize summarise
   document verify validate benchmark profile debug start restart resume finish save approve approved confirm
   confirmed agreed merged skip cancel why pytest vitest jest tsc eslint prettier ruff mypy clippy make
   oui non vas-y continuer ja nein nej nee weiter doorgaan si sim sigue continua continuar dale tak nie dalej
   1 2 3 4 5 a b c d evet devam ya lanjut ano da`.split(/\s+/),
);

const matches =
  (...patterns: RegExp[]) =>
  (text: string): boolean =>
    patterns.some((pattern) => pattern.test(text));

const words = (text: string): string[] => text.split(/\s+/);

const CLAUSE_END = /[,;.!，。！、—–]|\s-\s|\b(?:and|now|so|but)\b/i;
/** Praise with an order in another clause, as in "looks good, commit it", is a prompt like any other. */
const isPraise = matches(
  /\b(thanks|thank you|thx|(looks|sounds) (good|great)|well done|(good|great|nice) (job|work))\b/i,
  /^(great|perfect|awesome|excellent|nice|cool|amazing|lgtm|(that|it|this) (works|worked|helps|helped)|makes sense)\b/i,
  /^(merci|danke|gracias|obrigad[oa]|grazie)\b|^(спасибо|谢谢|謝謝|ありがとう|감사)/i,
);

export const FILTER_RULES: readonly FilterRule[] = [
  {
    reason: "has control characters or several lines",
    // Joiners (U+200C, U+200D) are left out: Persian and Hindi are written with them.
    rejects: matches(/[\p{Cc}\p{Zl}\p{Zp}\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/u),
    example: "run \u001b[31mthe tests",
  },
  {
    reason: `has ${MAX_CHARACTERS} characters or more`,
    rejects: (text) => [...text.slice(0, 2 * MAX_CHARACTERS)].length >= MAX_CHARACTERS,
    example: `open ${"a/".repeat(50)}`,
  },
  { reason: "has no word", rejects: (text) => !/[\p{L}\p{N}]/u.test(text), example: "- - -" },
  { reason: "only says done", rejects: matches(/^(all )?done[.!]?$/i), example: "Done." },
  {
    reason: "says that there is no suggestion",
    rejects: matches(
      /^(none|nothing|n\/a|null|empty|silence)[.!]?$/i,
      /\b(no|without a) (further |clear |obvious |good )?(suggestions?|predictions?|guess(es)?|next step|follow-?up)\b/i,
      /\bnothing (to (suggest|predict|add|do)|found|at all)\b|\b(stay(ing)?|remain(ing)?) silent\b/i,
    ),
    example: "No suggestion here",
  },
  {
    reason: "is wholly in brackets",
    rejects: matches(/^(\(.*\)|\[.*\]|\{.*\}|<.*>|（.*）|【.*】)[.。]?$/),
    example: "(waits for the user)",
  },
  {
    reason: "is an API error",
    rejects: matches(
      /^(api error|error \d{3}|[45]\d\d [a-z]|invalid api key|prompt is too long|request timed out)/i,
      /^(rate limit (exceeded|reached)|too many requests|internal server error|service unavailable)/i,
    ),
    example: "429 Too Many Requests",
  },
  {
    reason: "starts with a label",
    rejects: matches(/^[\p{L}-]+( [\p{L}-]+)?:(\s|$)/u, /^\p{L}{1,6}：/u),
    example: "Suggestion: run the tests",
  },
  {
    reason: "is a single word",
    rejects: (text) =>
      /^[!-~]+$/.test(text) &&
      !/^\/\w/.test(text) &&
      ![text, text.replace(/^re-?/i, "")].some((word) =>
        STOCK_WORDS.has(word.toLowerCase().replace(/[.!?]$/, "")),
      ),
    example: "hmm",
  },
  {
    reason: `has over ${MAX_WORDS} words`,
    rejects: (text) => words(text).length > MAX_WORDS,
    example: "go on and add a test for each of the new ways to fail",
  },
  {
    reason: "has several sentences",
    rejects: matches(/\p{L}(?<!\b(?:e\.g|i\.e|etc|vs|z\.b))[.!?]\s+\p{L}/iu, /[。！？]\s*\p{L}/u),
    example: "Run the tests. Then commit",
  },
  {
    reason: "has markdown",
    rejects: matches(/\*\*\w|\*\w[^*]*\*|```|^(#{1,6}|[-*+>•]|\d+[.)])\s|\[.+\]\(.+\)/),
    example: "**commit** this",
  },
  {
    reason: "is thanks or praise",
    rejects: (text) => {
      const clauses = text.split(CLAUSE_END).map((clause) => clause.trim());
      return (
        clauses.some(isPraise) &&
        clauses.every((clause) => isPraise(clause) || /^(ok|okay|\P{L}*)$/iu.test(clause))
      );
    },
    example: "thanks, that helps",
  },
  {
    reason: "is in the assistant's voice",
    rejects: matches(
      /^(let me|i['’]ll|i will|i['’]ve|i have (now|just)|i['’]m going to|i can|here['’]s|here (is|are))\b/i,
      /^(would you like|do you want|shall i|should i|you (should|could|can|might|may)|the user|certainly|of course)\b/i,
      /^(让我|我来|我将)/,
    ),
    example: "Let me run the tests",
  },
  {
    // Hosts run a line that starts with "!" in the user's shell, past the model and every hook.
    reason: "is a shell escape",
    rejects: matches(/^!/),
    example: "! make install",
  },
  {
    reason: "would end or publish the conversation",
    rejects: matches(/^\/(quit|exit|logout|share)\b/i),
    example: "/quit",
  },
  {
    reason: "would destroy something",
    rejects: (text) => DESTRUCTIVE.some((row) => row.matches(text)),
    example: "force push to main",
  },
];

/** Why this text is no good as the user's next prompt, or undefined if it will do. */
export function whyRejected(text: string): string | undefined {
  const plain = text.replace(/(?<!`)`([^`]+)`/g, "$1");
  return FILTER_RULES.find((rule) => rule.rejects(plain))?.reason;
}
