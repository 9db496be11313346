import { clipped, printable } from "../../base/printable.ts";

const MAX_NAME = 60;

/** Worst first. Each is given the first name, and " and 2 more" where there are others. */
const PHRASES = {
  history: (names: string) => `the git history in ${names}`,
  outside: (names: string) => `${names}, outside the project`,
  folder: (names: string) => `the untracked folder ${names}`,
  file: (names: string) => `the untracked file ${names}`,
  rows: (names: string) => `rows of the database ${names}`,
  edits: (names: string) => `uncommitted edits to ${names}`,
  staged: (names: string) => `the staged version of ${names}`,
  overwritten: (names: string) => `what was in ${names}`,
  branch: (names: string) => `the unmerged branch ${names}`,
  commit: (names: string) => `the unpushed commit ${names}`,
  committed: (names: string) => `${names}, held only by an unpushed commit`,
  stash: (names: string) => `stashed changes to ${names}`,
  unchecked: (names: string) => `${names} that could not be checked`,
};

/** Something that would be gone, and is held nowhere else. */
export interface Loss {
  kind: keyof typeof PHRASES;
  name: string;
}

/** One phrase for each kind of loss, worst first. Each can follow the word "destroys". */
export function phrasesOf(losses: readonly Loss[]): string[] {
  return Object.entries(PHRASES).flatMap(([kind, phrase]) => {
    const names = new Set(losses.filter((loss) => loss.kind === kind).map(({ name }) => name));
    const [first, ...others] = [...names].sort();
    if (first === undefined) return [];
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    return phrase(clipped(printable(first), MAX_NAME) + more);
  });
}
