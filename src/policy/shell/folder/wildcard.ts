/**
 * True for every name that a shell or `fnmatch` pattern matches, and for a few more: `?`, brackets and
 * escapes, which vary with the locale and the program, count as `*`.
 */
export function mayMatch(pattern: string, name: string): boolean {
  return matchesStars(widen(pattern).normalize().toLowerCase(), name.normalize().toLowerCase());
}

/** True only for names that the pattern matches everywhere. */
export function surelyMatches(pattern: string, name: string): boolean {
  return !/[?[\\]/.test(pattern) && matchesStars(pattern, name);
}

/** A pattern that has only `*`, and matches at least as much. */
export function widen(pattern: string): string {
  return pattern.replace(/\[[^/]*\]|\\.|\?/g, "*");
}

function matchesStars(pattern: string, name: string): boolean {
  const [first = "", ...pieces] = pattern.split("*");
  const last = pieces.pop();
  if (last === undefined) return name === first;
  let at = name.startsWith(first) ? first.length : -1;
  for (const piece of pieces) {
    const found = at < 0 ? -1 : name.indexOf(piece, at);
    at = found < 0 ? -1 : found + piece.length;
  }
  return at >= 0 && name.length - last.length >= at && name.endsWith(last);
}
