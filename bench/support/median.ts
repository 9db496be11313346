export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

/** The median of each field, rounded. */
export function medians<Key extends string>(rounds: Record<Key, number>[]): Record<Key, number> {
  const keys = Object.keys(rounds[0] ?? {}) as Key[];
  const entries = keys.map((key) => [key, Math.round(median(rounds.map((round) => round[key])))]);
  return Object.fromEntries(entries);
}
