import type { Access } from "../access.ts";
import type { Arg, Found } from "../arg.ts";
import { flagTable, type Parsed, parseFlags } from "../flags.ts";

/** One run of a program, as its rule sees it. */
export interface Call {
  name: string;
  args: readonly Arg[];
  /** Whether its input is another command's output. */
  piped: boolean;
  /** The paths on its input, if a `find` prints them. */
  input: Found | undefined;
  reach(access: Access): void;
  /** Checks a command that this program starts, as `xargs` and `timeout` do. */
  start(args: readonly Arg[]): void;
}

/** A row of the allowlist. A test checks its examples. */
export interface Program {
  /** Refuses, or reports all that the call reaches. Returns the paths that it prints, if it is a `find`. */
  check(call: Call): Found | undefined;
  allows: readonly string[];
  refuses: readonly string[];
}

export interface FlagRule extends Pick<Program, "allows" | "refuses"> {
  /** In the notation of `flagTable`. */
  flags: string;
  /** No flag of the program, listed or not, writes, starts a program or waits. */
  harmless?: boolean;
  operands(parsed: Parsed, call: Call): void;
}

/** The row of a program that takes ordinary flags. */
export function withFlags({ flags, harmless, operands, allows, refuses }: FlagRule): Program {
  const table = flagTable(flags);
  return {
    check(call) {
      operands(parseFlags(call.name, table, call.args, harmless), call);
    },
    allows,
    refuses,
  };
}

export function readsContent({ operands, late }: Parsed, call: Call): void {
  for (const path of [...operands, ...late]) call.reach({ kind: "content", path });
}

export function readsNames({ operands }: Parsed, call: Call): void {
  for (const path of operands) call.reach({ kind: "name", path });
}

/** For operands that are only text. A glob among them still lists a folder. */
export function readsNothing({ operands }: Pick<Parsed, "operands">, call: Call): void {
  for (const path of operands) if (path.kind === "glob") call.reach({ kind: "name", path });
}
