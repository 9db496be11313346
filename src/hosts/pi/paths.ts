import { homedir } from "node:os";
import { resolve } from "node:path";
import type { ToolCall } from "../../index.ts";

/** A word of a command, with its quotes. The value in `--file=NAME` counts as a word. */
const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s;&|<>()=`"'\\])+/g;

/** The absolute paths that a call may name: a file tool's `path`, or every word of a command but its flags. */
export function namedPaths({ name, args }: ToolCall, cwd: string): string[] {
  const words =
    name === "bash"
      ? (String(args.command).match(WORD) ?? []).map((word) => word.replace(/\\(.)|["']/g, "$1"))
      : [args.path].filter((path) => typeof path === "string");
  return words
    .filter((word) => name !== "bash" || !word.startsWith("-"))
    .map((word) => resolve(cwd, word.replace(/^@/, "").replace(/^(~|\$HOME)(?=\/|$)/, homedir)));
}
