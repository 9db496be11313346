import { homedir } from "node:os";
import { resolve } from "node:path";
import type { ToolCall } from "../../index.ts";

/** A word of a command, with its quotes. The value in `--file=NAME` counts as a word. */
const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s;&|<>()=`"'\\])+/g;

/** The absolute paths that a call may name: a file tool's `path`, or every word of a command but its flags. */
export function namedPaths({ name, args }: ToolCall, cwd: string): string[] {
  const words = name === "bash" ? wordsOf(String(args.command)) : spellingsOf(args.path);
  return [...new Set(words)].map((word) => resolve(cwd, word.replace(/^(~|\$HOME)(?=\/|$)/, homedir)));
}

function wordsOf(command: string): string[] {
  const words = (command.match(WORD) ?? []).map((word) => word.replace(/\\(.)|["']/g, "$1"));
  // curl and its like read the file that follows an `@`.
  return words.filter((word) => !word.startsWith("-")).flatMap((word) => [word, word.replace(/^@/, "")]);
}

/** pi 1.10 drops a leading `@`, and pi also looks for the names that macOS gives to files. */
function spellingsOf(path: unknown): string[] {
  if (typeof path !== "string") return [];
  return [path, path.replace(/^@/, ""), path.replaceAll("'", "\u2019"), path.normalize("NFD")];
}
