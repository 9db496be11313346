import { basename } from "node:path/posix";
import { type Command, forEachChild, parse, type SyntaxNode } from "unbash";
import { clipped, printable } from "../../base/printable.ts";
import { isSlowToParse } from "../../policy/shell/parse-cost.ts";

export const MAX_LABEL = 22;
const MAX_DEPTH = 64;

/** How much a command can matter: it only looks, only prepares, may do anything, or is made to destroy. */
export const WEIGHT = { looks: 0, prepares: 1, acts: 2, destroys: 3 };

/** Tested on a command's words, joined by spaces. The first row that matches decides, and all else acts. */
const WEIGHTS: readonly [weight: number, pattern: RegExp][] = [
  [WEIGHT.destroys, /^(rm|rmdir|unlink|shred|truncate|dd|mv|rsync|kill|pkill|dropdb)( |$)/],
  [
    WEIGHT.destroys,
    /^git (reset|clean|restore|rm|push|checkout(?! -b)|stash (drop|clear)|branch.* -[dDfM])( |$)/,
  ],
  [WEIGHT.destroys, /^find .*-(delete|exec(dir)? rm)( |$)/],
  [WEIGHT.acts, /^(find .*-exec|sed (.* )?(-\w*i|--in-place)|sort (.* )?-o)/],
  [WEIGHT.prepares, /^(mkdir|touch|tee|git add)( |$)/],
  [
    WEIGHT.looks,
    /^(cd|pushd|popd|echo|printf|export|set|source|\.|true|false|:|exit|test|\[|read|wait|sleep)( |$)/,
  ],
  [
    WEIGHT.looks,
    /^(pwd|ls|cat|head|tail|grep|rg|find|wc|sed|sort|uniq|cut|tr|jq|seq|date|which|nl|diff)( |$)/,
  ],
  [WEIGHT.looks, /^git (status|log|diff|show|branch|rev-parse)( |$)/],
];

/** Programs that run the rest of their arguments, and those words of their own that come first. */
const WRAPPER = /^(command|env|exec|nice|nohup|sudo|time|timeout|xargs)$/;
const WRAPPERS_WORD = /^(-.*|\w+=.*|[\d.]+[smhd]?|\{\}|[A-Z]+)$/s;
const SHELL = /^(ba|da|z)?sh$/;

/** One simple command of a script. */
export interface Part {
  /** Its first words, such as `npm test`. */
  label: string;
  /** The same for the program that it starts, by which that program's exit code is found. */
  key: string;
  weight: number;
  /** Whether the script's success means that this part succeeded: nothing but `&&` hangs on its exit code. */
  decides: boolean;
}

/** The simple commands of a script, in order. Empty for one that is too long to parse. */
export function partsOf(script: string): Part[] {
  const parts: Part[] = [];

  function visit(node: SyntaxNode, decides: boolean, depth: number): void {
    if (depth > MAX_DEPTH) return;
    const children: SyntaxNode[] = [];
    forEachChild(node, (child) => void children.push(child));
    for (const child of children) visit(child, decides && passesOn(node, child), depth + 1);
    if (node.type === "Command") add(node, decides, depth);
  }

  function add(command: Command, decides: boolean, depth: number): void {
    const words = [command.name, ...command.args].flatMap((word) =>
      word?.type === "Word" ? word.value : [],
    );
    const argv = unwrapped(words);
    const inner = SHELL.test(argv[0] ?? "") && argv.find((_, at) => /^-[a-z]*c$/.test(argv[at - 1] ?? ""));
    if (inner && !isSlowToParse(inner)) {
      visit(parse(inner), decides, depth + 8);
      return;
    }
    const key = labelOf(words);
    const weight = WEIGHTS.find(([, pattern]) => pattern.test(argv.join(" ")))?.[0] ?? WEIGHT.acts;
    const target = redirection(command);
    if (target && (weight < WEIGHT.acts || !key)) {
      const label = printable(clipped(`${argv[0] ?? ""} ${target}`.trim(), MAX_LABEL));
      parts.push({ label, key, weight: WEIGHT.acts, decides });
    } else if (key) parts.push({ label: key, key, weight, decides });
  }

  if (!isSlowToParse(script)) visit(parse(script), true, 0);
  return parts;
}

/** A program's name, and its first operand if that is a plain word. */
export function labelOf(words: readonly string[]): string {
  const [program = "", ...args] = unwrapped(words);
  const operands = args.filter((word) => !word.startsWith("-") || /^(-m|--test)$/.test(word));
  const shown = operands.slice(0, /^(run|-m|stash)$/.test(operands[0] ?? "") ? 2 : 1);
  // After `git commit -m` or `node -e` comes a text, and after `tail -n` a number.
  const isPlain = shown.every((word) => /^(-m$|--test$|[\p{L}.~/][\p{L}\p{N}_:./*-]*$)/u.test(word));
  return printable(clipped([program, ...(isPlain ? shown : [])].join(" "), MAX_LABEL));
}

/** Without wrappers such as `timeout 5`, the program's folder, and git's options before its subcommand. */
function unwrapped(words: readonly string[]): string[] {
  let at = 0;
  while (WRAPPER.test(basename(words[at] ?? ""))) {
    const next = words.findIndex((word, index) => index > at && !WRAPPERS_WORD.test(word));
    if (next < 0) break;
    at = next;
  }
  const program = basename(words[at++] ?? "");
  while (program === "git" && words[at]?.startsWith("-")) at += /^-[cC]$/.test(words[at] ?? "") ? 2 : 1;
  return [program, ...words.slice(at)];
}

/** Whether the parent can only succeed if this child ran and succeeded. */
function passesOn(parent: SyntaxNode, child: SyntaxNode): boolean {
  switch (parent.type) {
    case "Script":
    case "CompoundList":
      // An earlier `exit` may have ended the script.
      return child === parent.commands.at(-1) && !parent.commands.slice(0, -1).some((each) => mayExit(each));
    case "Statement":
      return !parent.background;
    case "AndOr":
      return !parent.operators.includes("||");
    case "Pipeline":
      return child === parent.commands.at(-1) && parent.prefixes.every(({ type }) => type !== "Negation");
    case "Subshell":
    case "BraceGroup":
      return true;
    case "Redirected":
      return child === parent.command;
    default:
      return false;
  }
}

function mayExit(node: SyntaxNode, depth = 0): boolean {
  let exits = depth > MAX_DEPTH || (node.type === "Command" && /^(exit|exec)$/.test(node.name?.value ?? ""));
  if (!exits) {
    forEachChild(node, (child) => {
      exits ||= mayExit(child, depth + 1);
    });
  }
  return exits;
}

/** The first redirection into a file, such as `> notes.md`. */
function redirection({ redirects }: Command): string | undefined {
  for (const redirect of redirects) {
    const target = redirect.type === "Redirect" ? redirect.target?.value : undefined;
    if (target && /^(&?>>?|>\|)$/.test(redirect.operator) && !target.startsWith("/dev/"))
      return `${redirect.operator} ${target}`;
  }
  return undefined;
}
