import { basename } from "node:path";

/** The checks of a command's text read bash. Even dash differs: to dash, `ls &>/dev/null rm x` is two commands. */
const SHELLS_LIKE_BASH = ["bash", "zsh"];

/** The name of a shell that is given by its path. */
export function shellName(shell = "bash"): string {
  return basename(shell, ".exe");
}

export function isLikeBash(shell: string | undefined): boolean {
  return SHELLS_LIKE_BASH.includes(shellName(shell));
}

/** Programs that run a program which they are given, in a file or in their arguments. */
export const INTERPRETER =
  /^((ba|da|z|k|fi)?sh|python[\d.]*|pypy\d*|node(js)?|deno|tsx|ts-node|ruby|perl|php|lua(jit)?|Rscript|julia|java|pwsh)$/;
