const MAX_LENGTH = 50_000;
const MAX_SCANNED = 500_000;

/** Whether parsing could hold up the host's screen. At worst, the parser scans the rest for each substitution. */
export function isSlowToParse(source: string): boolean {
  return source.length > MAX_LENGTH || source.split(/[$<>]\(/).length * source.length > MAX_SCANNED;
}
