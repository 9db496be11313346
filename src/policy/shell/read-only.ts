import { reasonOf } from "./refuse.ts";
import { accessesOf } from "./script.ts";

/**
 * Whether a bash command is sure to write nothing, start no unknown program, use no network and keep the
 * environment to itself. Anything unknown, unparseable or not known until run time is refused. It sees only
 * the text: a repository's config can still make git run a program.
 */
export function isShellCommandReadOnlyAST(command: string): boolean {
  return whyNotReadOnly(command) === undefined;
}

/** The reason, short enough for a status line, or undefined for a read-only command. */
export function whyNotReadOnly(command: string): string | undefined {
  try {
    accessesOf(command);
    return undefined;
  } catch (error) {
    return reasonOf(error);
  }
}
