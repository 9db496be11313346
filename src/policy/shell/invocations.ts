import { basename } from "node:path/posix";
import { forEachChild, parse, type SyntaxNode } from "unbash";
import type { Arg } from "./arg.ts";
import { isSlowToParse } from "./parse-cost.ts";
import { expandWord } from "./word.ts";

const MAX_DEPTH = 64;
const MAX_NODES = 3_000;
const UNKNOWN: Arg = { kind: "unknown", text: "" };

export interface Invocation {
  /** The program's name, without its folder. */
  program: string;
  args: Arg[];
  /** The arguments of the `cd` commands before it, each taken to succeed. */
  folders: readonly Arg[];
}

/** Programs that run the rest of their arguments, each with its flags that take a value. */
const WRAPPERS: ReadonlyMap<string, RegExp | undefined> = new Map([
  ["command", undefined],
  ["env", /^-[uC]$/],
  ["exec", /^-a$/],
  ["gtimeout", /^-[ks]$/],
  ["nice", /^-n$/],
  ["nohup", undefined],
  ["rtk", undefined],
  ["stdbuf", /^-[ioe]$/],
  ["time", /^-[fo]$/],
  ["timeout", /^-[ks]$/],
  ["xargs", /^-[adEILnPs]$/],
]);

/**
 * The programs that any script names, in the order that they would start, through wrappers and `bash -c`.
 * Best effort: it cannot see into other files, and finds nothing past its limits.
 */
export function invocationsOf(script: string): Invocation[] {
  const found: Invocation[] = [];
  let nodes = 0;
  let folders: readonly Arg[] = [];

  function visitSource(source: string, depth: number): void {
    if (!isSlowToParse(source)) visit(parse(source), depth);
  }

  function visit(node: SyntaxNode, depth: number): void {
    if (depth > MAX_DEPTH || ++nodes > MAX_NODES) return;
    const before = folders;
    forEachChild(node, (child) => visit(child, depth + 1));
    if (node.type === "Subshell" || node.type === "Script") folders = before;
    if (node.type !== "Command" || !node.name || nodes > MAX_NODES) return;
    const words = [node.name, ...node.args].filter((word) => word.type === "Word");
    add(
      words.flatMap((word) => expandWord(word, new Map())),
      depth,
    );
  }

  function add([first, ...args]: Arg[], depth: number): void {
    if (first?.kind !== "literal" || depth > MAX_DEPTH) return;
    const program = basename(first.text);
    found.push({ program, args, folders });
    if (program === "cd" || program === "pushd")
      folders = [...folders, args.at(-1) ?? UNKNOWN].slice(-MAX_DEPTH);
    else if (WRAPPERS.has(program)) add(wrapped(program, args), depth + 8);
    else if (program === "eval") visitSource(args.map(({ text }) => text).join(" "), depth + 8);
    else if (/^(ba|da|z)?sh$/.test(program)) {
      const source = args.find((_, i) => /^-[a-z]*c$/.test(args[i - 1]?.text ?? ""));
      if (source?.kind === "literal") visitSource(source.text, depth + 8);
    } else if (program === "find") {
      const at = args.findIndex(({ text }) => text === "-exec");
      if (at >= 0) add([...args.slice(at + 1), UNKNOWN], depth + 8);
    }
  }

  visitSource(script, 0);
  return found;
}

function wrapped(wrapper: string, args: Arg[]): Arg[] {
  if (wrapper === "command" && /^-[vV]$/.test(args[0]?.text ?? "")) return [];
  const valued = WRAPPERS.get(wrapper);
  const at = args.findIndex(
    ({ text }, i) => !/^(-|\w+=|[\d.]+[smhd]?$)/.test(text) && !valued?.test(args[i - 1]?.text ?? ""),
  );
  if (at < 0) return [];
  return wrapper === "xargs" ? [...args.slice(at), UNKNOWN] : args.slice(at);
}

/** Git's arguments from its subcommand on, and the values of `-C` before it. */
export function splitGitOptions(args: readonly Arg[]): { folders: Arg[]; rest: Arg[] } {
  const folders: Arg[] = [];
  let at = 0;
  for (let arg = args[0]; arg?.text.startsWith("-"); arg = args[at]) {
    const value = args[at + 1];
    if (arg.text === "-C" && value) folders.push(value);
    at += /^(-[cC]|--git-dir|--work-tree|--namespace)$/.test(arg.text) ? 2 : 1;
  }
  return { folders, rest: args.slice(at) };
}
