import type { ParsedScript } from "unbash";
import type { Access, Route, RoutedAccess } from "./access.ts";
import type { Found } from "./arg.ts";
import { refuse } from "./refuse.ts";
import { checkPaths } from "./system-paths.ts";
import type { Bindings } from "./word.ts";

const MAX_DEPTH = 16;
/** Commands and paths, counted once for each turn of a loop and each way through the `cd` commands. */
const MAX_STEPS = 2_000;

/** What is known at one point of a script. */
export interface Scope {
  /** Each sequence of `cd` outcomes by which the shell can have reached this point. */
  routes: readonly Route[];
  bindings: Bindings;
  depth: number;
  piped: boolean;
  /** Whether its input is a file or a here-document. */
  fed?: boolean;
  input?: Found;
  /** The user's `networkCommands`. */
  listed: readonly string[];
  /** Checks the commands of a substitution. */
  visitScript(script: ParsedScript | undefined, scope: Scope): void;
  /** Shared by the whole script. */
  tally: { steps: number; accesses: RoutedAccess[] };
}

export function reach(access: Access, scope: Scope): void {
  for (const route of scope.routes) {
    step(scope);
    checkPaths(access, route);
    scope.tally.accesses.push({ access, route });
  }
}

export function step({ tally }: Scope): void {
  if (++tally.steps > MAX_STEPS) refuse("the command has too many parts to check");
}

export function deeper(scope: Scope): Scope {
  if (scope.depth >= MAX_DEPTH) refuse("the command is nested too deeply");
  return { ...scope, depth: scope.depth + 1 };
}
