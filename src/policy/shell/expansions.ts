import type { Redirection, Word, WordPart } from "unbash";
import { type Arg, refuseUnknown } from "./arg.ts";
import { refuse, shown } from "./refuse.ts";
import { reach, type Scope } from "./scope.ts";
import { SUBSTITUTED_FILE } from "./system-paths.ts";
import { expandWord, variableName } from "./word.ts";

/** Any other variable may hold a secret. */
const PUBLIC_VARIABLES = [
  "?",
  "HOME",
  "LANG",
  "OLDPWD",
  "OSTYPE",
  "PATH",
  "PWD",
  "SHELL",
  "TERM",
  "TMPDIR",
  "USER",
];

/** Checks the redirections, and gives the scope of the command that has them. */
export function redirected(redirects: readonly Redirection[], scope: Scope): Scope {
  for (const redirect of redirects) {
    if (redirect.descriptor?.type === "FileDescriptorVariable") refuse("the redirection sets a variable");
    if (redirect.type === "HereDoc") {
      // Older versions of bash end a nested here-document at a different place.
      if (!redirect.closing || scope.depth > 1 || redirect.body.text.includes("\\\n")) {
        refuse("the here-document's end is unclear");
      }
      visitParts(redirect.body.parts ?? [], scope);
      continue;
    }
    const { operator } = redirect;
    for (const path of visitWord(redirect.target ?? refuse("the command cannot be parsed"), scope)) {
      if (operator === "<<<") continue;
      // A folder opened as input can be searched through /dev/stdin.
      if (operator === "<") reach({ kind: "tree", path, followsLinks: true }, scope);
      else if (path.kind !== "literal") refuseUnknown(path);
      else if (path.text !== "/dev/null" && !(operator.endsWith("&") && /^[012-]$/.test(path.text))) {
        refuse(`the command writes to ${shown(path.text)}`);
      }
    }
  }
  const changesInput = redirects.some(
    ({ operator, descriptor }) =>
      operator.startsWith("<") || (descriptor && "value" in descriptor && descriptor.value === 0),
  );
  return changesInput ? { ...scope, piped: false, fed: true, input: undefined } : scope;
}

/** Checks what a word runs and reads as it expands, and gives the arguments that it becomes. */
export function visitWord(word: Word, scope: Scope): Arg[] {
  const { parts = [] } = word;
  visitParts(parts, scope);
  if (parts.length === 1 && parts[0]?.type === "ProcessSubstitution") return [SUBSTITUTED_FILE];
  const args = expandWord(word, scope.bindings);
  const expands = parts.some(({ type }) => /Expansion$|Quoted$/.test(type));
  if (!expands && args[0]?.kind === "unknown") refuseUnknown(args[0]);
  return args;
}

function visitParts(parts: readonly WordPart[], scope: Scope): void {
  for (const part of parts) {
    switch (part.type) {
      case "Literal":
      case "SingleQuoted":
      case "AnsiCQuoted":
        break;
      case "DoubleQuoted":
        visitParts(part.parts, scope);
        break;
      case "Glob":
      case "BraceExpansion":
        if (/[$`(]/.test(part.text)) refuseUnknown(part);
        break;
      case "CommandExpansion":
      case "ProcessSubstitution":
        // `${ ...; }` runs in this very shell, and a backslash between backquotes is read twice.
        if (!/^([$<]\(|`[^\\]*$)/.test(part.text)) refuse(`${shown(part.text)} is not known to be read-only`);
        scope.visitScript(part.script, scope);
        break;
      default: {
        const name = variableName(part) ?? refuseUnknown(part);
        if (!scope.bindings.has(name) && !PUBLIC_VARIABLES.includes(name)) {
          refuse(`$${shown(name)} is not known until the command runs, and may hold a secret`);
        }
      }
    }
  }
}
