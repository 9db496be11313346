// When typed text asks for what a guess asks for, and then for a further step. In doubt it does not.
import { meansTheSame } from "./wording.ts";

const JOINERS = ["and then", "and also", "and", "then", "also", "after that", "afterwards"];
const JOINER = `(?:${JOINERS.join("|")}),? +`;
/** What parts two steps. With only a space between, the words belong to the first: "commit this to main". */
const BREAK = new RegExp(`[,.;!]? +${JOINER}|[,.;!] +`, "gi");

/** Each keeps what follows a guess from being sent as a prompt of its own. */
export const NO_STEP: readonly { why: string; pattern: RegExp; example: string }[] = [
  {
    why: "it may limit or put off the first step",
    pattern:
      /\b(but|if|only|unless|except|excluding|without|instead|before|first|until|once|when|provided|assuming|however|though|although|as long as|not|never|wait)\b|\b(do|won|can)n?['’]?t\b/i,
    example: "but not the lockfile",
  },
  {
    why: "it goes on with the first step's own words",
    pattern: /^(the|this|that|these|those|my|your|its|all|with|to|in|into|on|for|from|as|using|after|no)\b/i,
    example: "the lockfile",
  },
  {
    why: "it asks for nothing yet",
    pattern: new RegExp(`^(${JOINERS.join("|")}|please|thanks|thank you)?[,.!]?$`, "i"),
    example: "thanks",
  },
  { why: "a host would run it as a command of its own", pattern: /^[/!]/, example: "!rm notes.txt" },
  {
    why: "a host keeps an attachment or a paste apart from the text that stands for it",
    pattern: /[@[\p{Cc}]/u,
    example: "look at @notes.txt",
  },
];

/** The further step that the typed text adds to the guess, such as "push it" in "commit this and push it". */
export function additionTo(guess: string, typed: string): string | undefined {
  for (const { index, 0: between } of typed.matchAll(BREAK)) {
    const rest = typed.slice(index + between.length).trim();
    if (meansTheSame(typed.slice(0, index), guess))
      return NO_STEP.some(({ pattern }) => pattern.test(rest)) ? undefined : rest;
  }
  return undefined;
}

/** Whether the typed text adds a step to the guess, or stops where one may be about to follow. */
export function mayAddTo(guess: string, typed: string): boolean {
  const endings = JOINERS.flatMap((joiner) => Array.from(joiner, (_, at) => joiner.slice(at)));
  return ["", ...endings].some((ending) => additionTo(guess, `${typed}${ending} push`) !== undefined);
}
