// When typed text asks for just what a guess asks for. In doubt it does not: a miss only costs the wait.

/** Each says yes and adds nothing. "continue" is not one: after "Shall I stop?" it means no. */
const AGREEMENTS =
  `y, yes, yeah, yep, yup, ok, okay, sure, go ahead, go for it, do it, do that, please do, proceed,
  approved, agreed, let's do it, let's do that, sounds good`.split(/,\s+/);
const AGREED = `(?:${AGREEMENTS.join("|")})`;
const PLAIN_AGREEMENT = new RegExp(`^(?:please,? )?${AGREED}(?:[,.!]? (?:${AGREED}|please)){0,3}[.!]?$`);

/** A prompt made of these words alone names nothing, so its case means nothing. */
const EVERYDAY = new Set(
  `a an the this that these it them all both and then now again too no yes ok okay please go on ahead do commit push
   merge rebase run rerun fix create open update review continue test tests lint build changes pr ci`.split(
    /\s+/,
  ),
);
/** A first word that one of these follows is being talked about, so it may be a name. */
const AFTER_A_NAME =
  /^(is|isn't|are|was|has|does|doesn't|should|must|needs|works|looks|sounds|instead|not|or)\b/i;
/** After these, "please" is the thing meant. */
const BEFORE_A_QUOTE = /\b(say|says|word|add|remove|write|print|type|to|with|as|for|of|the|a)$/i;
/** Quoted text, code and a host's own commands count to the letter. */
const LITERAL = /["`“”「\n]|(^|\s)['‘]|^[/!]/;

/** Whether the two differ at most in case, spacing, a final full stop or a "please", or are both a plain yes. */
export function meansTheSame(typed: string, guess: string): boolean {
  if (typed.trim() === guess.trim()) return true;
  if (LITERAL.test(typed.trim()) || LITERAL.test(guess.trim())) return false;
  return (isAgreement(typed) && isAgreement(guess)) || essence(typed) === essence(guess);
}

/** Whether a few more keys could make the typed text mean the same as the guess. */
export function mayComeToMean(typed: string, guess: string): boolean {
  const start = spaced(typed).toLowerCase();
  const words = essence(guess).toLowerCase();
  if ([`please ${words}`, `${words} please`, `${words}, please`].some((form) => form.startsWith(start)))
    return true;
  if (!isAgreement(guess)) return false;
  const endings = [...AGREEMENTS, "please"].flatMap((phrase) =>
    Array.from(phrase, (_, at) => phrase.slice(at)),
  );
  return endings.some((ending) => isAgreement(start + ending) || isAgreement(`${start} ${ending}`));
}

function isAgreement(text: string): boolean {
  return PLAIN_AGREEMENT.test(spaced(text).toLowerCase());
}

function spaced(text: string): string {
  return text.normalize("NFC").replaceAll("’", "'").trim().replace(/\s+/g, " ");
}

function essence(text: string): string {
  // The stop must end a word: in "git add ." it is a path.
  const bare = spaced(text)
    .replace(/(?<=[\p{L}\p{M}\p{N}])[.。]$/u, "")
    .replace(/^((?:yes|ok|okay|now),? )?please,? /i, "$1");
  const unasked = /^(.+?),? please$/i.exec(bare)?.[1];
  const words = (unasked && !BEFORE_A_QUOTE.test(unasked) ? unasked : bare).split(" ");
  if (words.every((word) => EVERYDAY.has(word.toLowerCase().replace(/,$/, ""))))
    return words.join(" ").toLowerCase();
  const [first = "", ...rest] = words;
  const opensSentence = /^\p{L}[\p{Ll}\p{M}'-]*,?$/u.test(first) && !AFTER_A_NAME.test(rest[0] ?? "");
  return [opensSentence ? first.toLowerCase() : first, ...rest]
    .join(" ")
    .replace(/\b(a|the|this) (PR|CI)(?= |$)/g, (phrase) => phrase.toLowerCase());
}
