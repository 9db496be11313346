// The read-only network commands that the user has listed. What a listed command is given leaves the
// machine, so every word of it must be spelled out and must fit the entry.
import { type Arg, literal } from "./arg.ts";
import { flagTable, parseFlags, valuesOf } from "./flags.ts";
import { refuse, shown } from "./refuse.ts";

/** An entry of the list: a program's bare name and plain words. A word that is `*` or ends in `/*` is a wildcard. */
export const NETWORK_ENTRY = /^\w[\w.-]*( +([^\s*"'`$;|<>()\\]+|([^\s*"'`$;|<>()\\]*\/)?\*))*$/;

/** A number, a branch or `owner/repo`: no flag, no URL, no `@file`. */
const NAME = /^(?!.*\.\.)[\w#][\w./#-]*$/;
/** gh fills in `{owner}` and its like. */
const REST_OF_PATH = /^(?!.*(\.\.|%2e))([\w./=&?,+%-]|\{(owner|repo|branch)\})*$/i;

interface KnownProgram {
  /** The entries after which `flags` may follow. For `gh pr`, another word could be `merge`. */
  entries: RegExp;
  /** Those that neither write, send a file, open a browser, wait, nor choose another host or method. */
  flags: string;
  /** Whether names may follow the entry's words. */
  takesNames: boolean;
}

const KNOWN_PROGRAMS: readonly KnownProgram[] = [
  {
    entries: /^gh (pr|issue|run|repo|release|workflow) (view|list|diff|checks|status)( |$)/,
    flags: `-qtRLsbAalSj= --jq= --template= --repo= --json= --limit= --state= --status= --branch= --base= --head=
      --author= --assignee= --label= --search= --workflow= --job= --commit= --color= -c --comments --name-only
      --patch --log --log-failed --required --exit-status`,
    takesNames: true,
  },
  {
    entries: /^gh api \S/,
    flags: "-qt= --jq= --template= -i --include --paginate --slurp",
    takesNames: false,
  },
  {
    entries: /^curl https?:\S+$/,
    flags: "-sSfiI --silent --show-error --fail --include --head --compressed -m= --max-time=",
    takesNames: false,
  },
];

/**
 * Undefined unless the command is one of `listed`. Otherwise the jq filters in it, which can print the
 * environment and so must be checked too. Refuses a listed command with a flag that is not known.
 */
export function matchListed(args: readonly Arg[], listed: readonly string[]): { filters: Arg[] } | undefined {
  if (listed.length === 0 || args.some((arg) => arg.kind !== "literal" || arg.home)) return undefined;
  const [program = "", ...words] = args.map(({ text }) => text);
  const entries = listed.map((entry) => entry.split(/ +/)).filter(([name]) => name === program);
  if (entries.some(([, ...wanted]) => wanted.length === words.length && startsWith(words, wanted)))
    return { filters: [] };
  for (const entry of entries) {
    const known = KNOWN_PROGRAMS.find((row) => row.entries.test(entry.join(" ")));
    const wanted = entry.slice(1);
    // gh's subcommand comes first, since which flags take a value depends on it.
    const subcommand = program === "gh" ? wanted.slice(0, wanted[0] === "api" ? 1 : 2) : [];
    if (!known || !startsWith(words, subcommand)) continue;
    const parsed = parseFlags(program, flagTable(known.flags), args.slice(1));
    const operands = parsed.operands.map(({ text }) => text);
    const more = operands.slice(wanted.length);
    if (!startsWith(operands, wanted) || !more.every((word) => known.takesNames && NAME.test(word))) continue;
    const odd = [
      ...parsed.flags.flatMap(({ value }) => (value?.startsWith("-") ? value : [])),
      // With a third part, the first is a host.
      ...valuesOf(parsed, "-R", "--repo").filter((repo) => !/^[\w-]+\/[\w.-]+$/.test(repo)),
      ...more.filter((word) => wanted[0] === "repo" && word.split("/").length > 2),
    ];
    if (odd[0] !== undefined) refuse(`${program} may not be given ${shown(odd[0])} ahead of you`);
    return { filters: valuesOf(parsed, "-q", "--jq").map(literal) };
  }
  return undefined;
}

/** Whether the entry names one of the reads whose flags are known. */
export function isKnownRead(entry: string): boolean {
  return KNOWN_PROGRAMS.some((row) => row.entries.test(entry));
}

function startsWith(words: readonly string[], wanted: readonly string[]): boolean {
  return wanted.every((pattern, at) => {
    const word = words[at];
    if (word === undefined || !pattern.endsWith("*")) return word === pattern;
    if (pattern === "*") return NAME.test(word);
    return word.startsWith(pattern.slice(0, -1)) && REST_OF_PATH.test(word.slice(pattern.length - 1));
  });
}
