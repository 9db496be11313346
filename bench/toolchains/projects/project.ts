/** A small project. Its scripts are bash, and run in the project folder. */
export interface Project {
  title: string;
  /** Programs that must be on the machine. */
  needs: string[];
  files: Record<string, string>;
  /** Fetches tools and dependencies into the project's own home folder, and leaves no build cache. */
  install?: string;
  /** The uncommitted work that each turn starts from. */
  edit: string;
  /** The turn's commands before its commit. */
  checks: string[];
  /** How often the turn has run live before the one that is measured. If unset, the first two are measured. */
  earlierRuns?: number;
  /** Shows whether things are up to date after the turn. Defaults to the checks again. */
  following?: string;
  /** Output that differs between two live runs, other than plain times. It is left out. */
  varyingOutput?: RegExp[];
  /** Whether lines come in the order in which parallel tests end. */
  varyingOrder?: boolean;
  /** Files whose bytes differ between two live runs. Only their kind, mode and number of links are compared. */
  varyingContent?: RegExp;
  /** The part of a path that differs between two live runs. */
  varyingNames?: RegExp;
}

/** Makes the greeting in a file one character longer, so that a stale build shows. */
export function editGreeting(file: string): string {
  return `sed -i s/hello/helloo/ ${file}`;
}
