const MAX_LENGTH = 50_000;
const MAX_RESCANNED = 300_000;

/** Whether parsing could hold up the host's screen. The parser scans a substitution once more for each level. */
export function isSlowToParse(source: string): boolean {
  if (source.length > MAX_LENGTH) return true;
  const openings: number[] = [];
  let rescanned = 0;
  for (const { 0: mark, index } of source.matchAll(/[$<>][({[]|[)}\]]/g)) {
    if (mark.length > 1) openings.push(index);
    else rescanned += index - (openings.pop() ?? index);
  }
  return openings.reduce((sum, index) => sum + source.length - index, rescanned) > MAX_RESCANNED;
}
