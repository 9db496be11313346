import { resolve } from "node:path";
import type { DeniedCheck } from "../base/boundary.ts";

/** The two lines that name a file in a unified diff, with or without colour, just before its first hunk. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour code ends the name
const FILE_HEADER = /--- "?([^\t\n"\x1b]{1,4096}).*\n.{0,9}\+\+\+ "?([^\t\n"\x1b]{1,4096}).*\n.{0,9}@@/g;

/**
 * Why an output must not reach the model, if it has a diff of a denied file. Git takes such content from its object
 * store, where the sandbox sees no open of the file, and a script may run git where no check of the text finds it.
 */
export function whyPatchReveals(output: string, root: string, denied: DeniedCheck): string | undefined {
  for (const [, ...names] of output.matchAll(FILE_HEADER)) {
    for (const name of names) {
      const why = denied(resolve(root, name.replace(/^[a-z]\//, "")));
      if (why) return why;
    }
  }
  return undefined;
}
