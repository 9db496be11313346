import { basename } from "node:path/posix";
import { type Assignment, type Command, forEachChild, parse, type SyntaxNode } from "unbash";
import type { Arg } from "./arg.ts";
import { isSlowToParse } from "./parse-cost.ts";
import { whyNotReadOnly } from "./read-only.ts";
import { INTERPRETER } from "./shells.ts";
import { expandWord } from "./word.ts";

/** What a yes to a command says of later commands. */
export interface Signatures {
  /** The program and subcommand of each part that does work, such as `npm test`. */
  programs: string[];
  /**
   * Whether those say all that the command does. They do not where a part only prints, carries its own
   * program, or is not known until it runs.
   */
  complete: boolean;
}

/** These need no earlier yes: they print only names, and what the model itself wrote. */
export const ALWAYS_APPROVED: readonly string[] = ["git add", "git commit", "git status"];

/** Stands for `cat >file <<END` and its kind, which print nothing and do what an edit does. */
const WRITES_TEXT = "cat >";
const MAX_NODES = 3_000;
const names = (list: string): ReadonlySet<string> => new Set(list.split(/\s+/));

/** With literal arguments, these print nothing that the model does not know. */
const SILENT = names("cd pushd popd echo printf true false : exit pwd test [");
/** Beside what the read-only check knows, programs that show a file or the environment, or run a query. */
const PRINTS =
  names(`env printenv set export declare typeset alias history base64 xxd od hexdump strings less more
  bat zcat dd tee awk gawk sed jq yq sqlite3 psql mysql redis-cli mongosh openssl gpg eval source . exec xargs find
  cat head tail grep rg sort uniq cut tr wc diff ls tar unzip gzip gunzip bzip2 xz zstd`);
/** With no file named, these only pass on part of what the command before them printed. */
const FILTERS = names("cat head tail sort uniq wc grep");
/** Their operands are files to work on, not subcommands. */
const TAKES_FILES =
  names(`mkdir rmdir rm cp mv touch chmod ln pytest vitest jest mocha tsc eslint prettier black mypy
  pyright rspec rubocop phpunit gofmt shellcheck`);
/** After these words comes the name of what really runs. */
const RUNS = names("run run-script exec x dlx tool stash");
/** Their `run` takes a program, where that of other tools takes the name of a task. */
const RUNS_PROGRAMS = names("uv poetry pipenv pdm hatch pipx conda pixi yarn pnpm");
const QUIET_FLAGS = names("-s -q -y --silent --quiet --yes --no-pager");
const KERNEL_FILE = /(^|[=/])(dev|proc)\/(?!null$)/;

export function signaturesOf(script: string): Signatures {
  const programs = new Set<string>();
  let complete = !isSlowToParse(script);
  let nodes = 0;
  const visit = (node: SyntaxNode): void => {
    if (++nodes > MAX_NODES || bringsUnknown(node)) complete = false;
    if (nodes > MAX_NODES) return;
    if (node.type === "Command") {
      const signature = signatureOf(node);
      if (signature === undefined) complete = false;
      else if (signature) programs.add(signature);
    }
    forEachChild(node, visit);
  };
  if (complete) visit(parse(script));
  // A file that the command writes from its own text may be the program that another part runs.
  const carriesProgram = programs.has(WRITES_TEXT) && programs.size > 1;
  if (carriesProgram) programs.delete(WRITES_TEXT);
  return { programs: [...programs], complete: complete && !carriesProgram && programs.size > 0 };
}

/** Whether a piece of syntax brings in a file's content, a variable's value or a program of the script's own. */
function bringsUnknown(node: SyntaxNode): boolean {
  switch (node.type) {
    case "Script":
      return Boolean(node.errors?.length);
    case "Redirect":
      return (
        !/^(\d|-|\/dev\/null)$/.test(node.target?.text ?? "") &&
        (node.operator.includes("<") || KERNEL_FILE.test(node.target?.text ?? ""))
      );
    case "SimpleExpansion":
      return node.text !== "$?";
    case "Assignment":
      return !isPlainSetting(node);
    default:
      return /^(ParameterExpansion|Arithmetic.*|ProcessSubstitution|Function|Coproc|HereString)$/.test(
        node.type,
      );
  }
}

/** `CI=1` is one. `PATH=.` and `NODE_OPTIONS=--require=x` choose what runs. */
function isPlainSetting({ text }: Assignment | Arg): boolean {
  return /^(?!PATH=|\w*ENV=(?!test$|development$)|LD_|GIT_)\w+=[\w,:]*$/.test(text);
}

/** Empty for a part that needs no approval of its own, and undefined for one that no approval can cover. */
function signatureOf(command: Command): string | undefined {
  const all = [command.name ?? [], command.args]
    .flat()
    .flatMap((word): Arg[] =>
      word.type === "Word" ? expandWord(word, new Map()) : [{ kind: "unknown", text: word.text }],
    );
  const [name, ...args] = unwrapped(all);
  if (!name) return "";
  const words = args.map(({ text }) => text);
  const writesFile = command.redirects.some(
    (redirect) => redirect.type === "Redirect" && !/^(\d|-|\/dev\/null)$/.test(redirect.target?.text ?? ""),
  );
  const ownText = writesFile ? WRITES_TEXT : "";
  if (SILENT.has(name.text)) return args.some(({ kind }) => kind === "glob") ? undefined : ownText;
  if (FILTERS.has(name.text)) return namesFile(name.text, words) ? undefined : ownText;
  if (name.kind !== "literal" || words.some((word) => KERNEL_FILE.test(word))) return undefined;
  if (name.text === "git") return gitSignature(words);
  const takesInput = command.redirects.some(({ type }) => type === "HereDoc");
  const isOpaque = takesInput || args.some(({ kind, text }) => kind === "unknown" || /[\s(;]/.test(text));
  return isOpaque ? undefined : programSignature(name.text, words);
}

function unwrapped(words: Arg[]): Arg[] {
  const [first, second] = words;
  if (first?.text === "timeout" && /^[\d.]+[smh]?$/.test(second?.text ?? ""))
    return unwrapped(words.slice(2));
  const command = words.findIndex((word, at) => at > 0 && !isPlainSetting(word));
  const wraps = /^(env|time|nice|command)$/.test(first?.text ?? "") && command > 0;
  return wraps ? unwrapped(words.slice(command)) : words;
}

function namesFile(filter: string, words: readonly string[]): boolean {
  const isCount = (at: number): boolean =>
    /^-[ncABCmk]$/.test(words[at - 1] ?? "") && /^(head|tail)$/.test(filter);
  const isContext = (at: number): boolean => /^-[ABCm]$/.test(words[at - 1] ?? "") && filter === "grep";
  const operands = words.filter((word, at) => !word.startsWith("-") && !isCount(at) && !isContext(at));
  const searchesFiles = words.some((word) => /^-[a-zA-Z]*[rRfde]|^--(?!color|line-buffered)/.test(word));
  if (filter === "grep") return operands.length > 1 || searchesFiles;
  return operands.length > 0 || words.some((word) => word.startsWith("--"));
}

function gitSignature(given: readonly string[]): string | undefined {
  const words = given.filter((word) => !QUIET_FLAGS.has(word));
  const [subcommand = "", next = ""] = words;
  if (!/^[a-z][a-z-]*$/.test(subcommand)) return undefined;
  // These flags print a diff, or take the message that a commit prints from a file.
  const showsContent = words.some(
    (word, at) =>
      /^(-[a-z]*[pv]|-[a-zA-Z]*F\S*|--(patch|verbose|file|pathspec-from)\S*)$/.test(word) &&
      words[at + 1] !== "-",
  );
  if (ALWAYS_APPROVED.includes(`git ${subcommand}`)) return showsContent ? undefined : `git ${subcommand}`;
  const prints = /^(diff.*|show.*|log|grep|blame|cat-file|config|archive|format-patch)$/.test(subcommand);
  if (prints || next === "show" || whyNotReadOnly(`git ${subcommand} ${next}`) === undefined)
    return undefined;
  return RUNS.has(subcommand) ? `git ${subcommand} ${next}`.trim() : `git ${subcommand}`;
}

function programSignature(name: string, given: readonly string[]): string | undefined {
  const program = basename(name);
  if (PRINTS.has(program) || name.startsWith("-")) return undefined;
  if (TAKES_FILES.has(program)) return name;
  const words = given.filter((word) => !QUIET_FLAGS.has(word));
  const [first, ...rest] = words;
  const then = (count: number): string | undefined => {
    const [inner, ...args] = words.slice(count);
    const signature = inner === undefined ? "" : programSignature(inner, args);
    return signature === undefined ? undefined : [name, ...words.slice(0, count), signature].join(" ").trim();
  };
  if (INTERPRETER.test(program)) {
    if (first === "-m") return then(1);
    if (first === "--test") return `${name} ${first}`;
    if (first === undefined || first === "eval" || first.startsWith("-")) return undefined;
    // The script is the program, and may have subcommands, as in `python manage.py test`.
    if (!RUNS.has(first) && /^\w[\w:-]*$/.test(rest[0] ?? "")) return `${name} ${first} ${rest[0]}`;
  }
  if (/^(npx|pnpx|bunx|uvx)$/.test(program)) return then(0);
  if (first === undefined) return whyNotReadOnly(program) === undefined ? undefined : name;
  const namesTask = first.startsWith("run") && (!RUNS_PROGRAMS.has(program) || rest[0] === "test");
  if (namesTask && RUNS.has(first) && /^\w/.test(rest[0] ?? "")) return `${name} ${first} ${rest[0]}`;
  if (RUNS.has(first) && !rest[0]?.startsWith("-")) return then(1);
  if (whyNotReadOnly(`${program} ${first}`) === undefined) return undefined;
  // Only the program knows which of its flags take a value, or which of its operands are targets.
  const isPlain =
    !first.startsWith("-") && !RUNS.has(first) && !/^(make|just|rake|gradlew?|mvnw?)$/.test(program);
  return [name, ...(isPlain ? [first] : words)].join(" ");
}
