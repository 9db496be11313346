const RECOMMENDED = /(?<!not )\brecommended\b/i;

/** The option that a question recommends, or else its first. */
export function likeliestOption<Option extends { label: string }>(
  options: readonly Option[],
): Option | undefined {
  return options.find(({ label }) => RECOMMENDED.test(label)) ?? options[0];
}
