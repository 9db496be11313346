import { dirname, resolve } from "node:path";
import { textOf } from "../text-of.ts";
import type { Places } from "./places.ts";

const FILES =
  "$HOME/.gitconfig $XDG_CONFIG_HOME/git/config $GIT_CONFIG_GLOBAL /etc/gitconfig $GIT_CONFIG_SYSTEM";
const NAMES_PATH =
  /(?:^|\])\s*(path|excludesfile|attributesfile|hookspath|template|templatedir)\s*=\s*"?([^"#;\r\n]*[^"#;\s])/gim;
/** Through a symlink, a file could include itself under ever longer names. */
const MOST_FILES = 100;

export interface GitSettings {
  /** The user's and the system's files, and those that they include, each with its text. */
  files: Map<string, string>;
  /** What else they tell git to read, such as a list of files to ignore. */
  named: string[];
}

export function gitSettings(places: Places): GitSettings {
  const files = new Map(places.spell(FILES).map((file) => [file, textOf(file)]));
  const named: string[] = [];
  for (const [file, text] of files) {
    for (const [, key = "", value = ""] of text.matchAll(NAMES_PATH)) {
      const spelled = value.replace(/^~(?=\/)/, () => places.pathOf("$HOME"));
      const path = resolve(dirname(file), spelled);
      if (key.toLowerCase() !== "path") named.push(...(spelled.startsWith("/") ? [path] : []));
      else if (files.size < MOST_FILES && !files.has(path)) files.set(path, textOf(path));
    }
  }
  return { files, named };
}

/** Whether git is set to ask a program outside which files have changed. */
export function hasFileMonitor({
  places,
  gitFolders,
}: {
  places: Places;
  gitFolders: readonly string[];
}): boolean {
  const own = gitFolders
    .flatMap((folder) => [`${folder}/config`, `${folder}/config.worktree`])
    .map((file) => textOf(file));
  return [...gitSettings(places).files.values(), ...own].some((text) => /^\s*fsmonitor\b/im.test(text));
}
