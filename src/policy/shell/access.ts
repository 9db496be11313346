import type { Arg } from "./arg.ts";
import type { Parsed } from "./flags.ts";

/** Something that a read-only command reaches, which only a look at the folder can judge. */
export type Access =
  | { kind: "program"; name: string }
  /** A network command that the user has listed. */
  | { kind: "network"; name: string }
  | { kind: "name"; path: Arg }
  | { kind: "content"; path: Arg }
  | TreeAccess
  | { kind: "ripgrep"; paths: readonly Arg[]; flags: readonly string[] }
  | { kind: "git"; call: GitCall };

/** The content of a file, or of every file under a folder. */
export interface TreeAccess {
  kind: "tree";
  path: Arg;
  followsLinks: boolean;
  /** Patterns for names. An empty `include` admits every file. */
  include?: readonly string[];
  exclude?: readonly string[];
  excludeFolders?: readonly string[];
}

export interface GitCall extends Parsed {
  /** The values of `-C`. */
  folders: readonly Arg[];
  /** Two words for `stash show` and its like. */
  subcommand: string;
}

/** The `cd` commands that came before, each with the outcome that this way through the script assumes. */
export type Route = readonly { to: Arg; succeeded: boolean }[];

export interface RoutedAccess {
  access: Access;
  route: Route;
}
