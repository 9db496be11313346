import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { Boundary } from "../../../base/boundary.ts";
import type { Command } from "../../../base/host.ts";
import { isLikeBash, shellName } from "../../../policy/shell/shells.ts";
import type { Facts } from "../mod/protocol.ts";
import { configFolder } from "../settings.ts";

/** What a command leaves on standard error, which is otherwise unused, if it ends in another folder. */
export const MOVED = "forerun: the shell has moved";

export interface Shell {
  command: Command;
  /** False while the user's aliases and functions are not known. */
  isExact: boolean;
}

/** Starts a script as Claude Code's Bash tool does: after its snapshot of the user's shell, in an `eval`, on one stream. */
export function shellFor(script: string, { cwd, sessionId }: Facts): Shell {
  const { CLAUDE_CODE_SHELL, CLAUDE_CODE_SHELL_PREFIX, SHELL, ZDOTDIR, AI_AGENT } = process.env;
  const shell = CLAUDE_CODE_SHELL || SHELL;
  if (!isLikeBash(shell ?? "sh") || CLAUDE_CODE_SHELL_PREFIX)
    throw new Boundary("forerun cannot tell how Claude Code starts its shell");
  const name = shellName(shell);
  const snapshot = snapshotOf(name);
  // Hooks leave variables for the shell in these files.
  const fromHooks = [process.env.CLAUDE_ENV_FILE ?? [], filesIn(join("session-env", sessionId))].flat();
  const prefix = [
    "exec 9>&2 2>&1",
    ...[snapshot?.path ?? [], fromHooks].flat().map((file) => `source ${quoted(file)} 2>/dev/null`),
    name === "zsh" ? "setopt no_extended_glob" : "shopt -u extglob failglob",
    "forerun_from=$PWD",
  ].join("; ");
  // In Claude Code the `eval` is a condition, which voids the script's own `set -e`. The sandbox's must still hold.
  const ending = /\bset\s+-/.test(script)
    ? " || exit"
    : "; forerun_code=$?; [ $forerun_code = 0 ] || exit $forerun_code";
  const wrap = (text: string): string =>
    `eval ${quoted(text)} 9>&-${ending}; [ "$PWD" = "$forerun_from" ] || echo ${quoted(MOVED)} >&9`;
  const env = {
    ...process.env,
    PWD: cwd,
    GIT_EDITOR: "true",
    CLAUDECODE: "1",
    CLAUDE_CODE_CHILD_SESSION: "1",
    CLAUDE_CODE_SESSION_ID: sessionId,
    // The snapshot's grep, find and rg are Claude Code's own program.
    CLAUDE_CODE_EXECPATH: /^ *if \[\[ -x '?(\/.+?)'? \]\]/m.exec(snapshot?.text ?? "")?.[1],
    AI_AGENT: AI_AGENT?.replace(/_harness$/, "_agent"),
  };
  const startFiles = [".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile"];
  const hasOwnSetup = Boolean(ZDOTDIR) || startFiles.some((file) => existsSync(join(homedir(), file)));
  const isPlain = !hasOwnSetup && !/\b(grep|find|rg|pkill)\b/.test(script);
  return { command: { script, shell, prefix, wrap, cwd, env }, isExact: snapshot !== undefined || isPlain };
}

/** Claude Code makes one for a session's first command. Another session's will do if it had the same PATH. */
function snapshotOf(shell: string): { path: string; text: string } | undefined {
  const age = (path: string): number => -(statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0);
  const paths = filesIn("shell-snapshots").filter((path) => path.includes(`snapshot-${shell}-`));
  for (const path of paths.sort((a, b) => age(a) - age(b)).slice(0, 8)) {
    const text = readFileSync(path, "utf8");
    const exported = /^export PATH=(.*)$/m.exec(text.slice(text.lastIndexOf("export PATH=")))?.[1];
    const bare = (path = ""): string => path.replace(/['"\\]/g, "");
    if (exported && bare(exported).includes(bare(process.env.PATH))) return { path, text };
  }
  return undefined;
}

function filesIn(name: string): string[] {
  const folder = join(configFolder(), name);
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  return names.filter((each) => each.endsWith(".sh")).map((each) => join(folder, each));
}

function quoted(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
