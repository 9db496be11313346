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

/** For a script that is read-only but for the user's listed network commands. Undefined for any other. */
export function asListed(command: string, listed: readonly string[]): { readsProject: boolean } | undefined {
  try {
    const kinds = new Set(accessesOf(command, listed).map(({ access }) => access.kind));
    kinds.delete("program");
    return kinds.has("network") ? { readsProject: kinds.size > 1 } : undefined;
  } catch {
    return undefined;
  }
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
