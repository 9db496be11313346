/** How many first guesses in a band of self-ratings were shown to this user, and how many of them were submitted. */
export type Ratings = Record<string, { shown: number; hits: number }>;

/** Where each band starts. These are the history's keys. */
const BANDS = [0, 0.1, 0.2, 0.4, 0.7];
/** Fewer guesses than this say nothing. From then on the model's own rating still weighs as much as this many. */
const ENOUGH = 10;
/** Halving a band's counts here lets a new model or a new habit take over. */
const MEMORY = 100;

export function addRating(ratings: Ratings, confidence: number, hit: boolean): void {
  const band = bandOf(confidence);
  const { shown = 0, hits = 0 } = ratings[band] ?? {};
  const keep = shown >= MEMORY ? 0.5 : 1;
  ratings[band] = { shown: shown * keep + 1, hits: hits * keep + Number(hit) };
}

/** The chance that this user submits a guess with this self-rating. Undefined until they have seen enough like it. */
export function learntChance(ratings: Ratings, confidence: number): number | undefined {
  const { shown = 0, hits = 0 } = ratings[bandOf(confidence)] ?? {};
  return shown < ENOUGH ? undefined : blended({ shown, hits }, confidence);
}

/** A chance that starts at `expected`, and moves to the share of hits as these come in. */
export function blended({ shown, hits }: Ratings[string], expected: number): number {
  return (hits + ENOUGH * expected) / (shown + ENOUGH);
}

function bandOf(confidence: number): string {
  return String(BANDS.findLast((start) => confidence >= start) ?? 0);
}
