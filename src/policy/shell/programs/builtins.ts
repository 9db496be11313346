import { type Arg, isOneWord, known, literal, mayHideFlag, refuseUnknown } from "../arg.ts";
import { has, type Parsed } from "../flags.ts";
import { refuse, shown } from "../refuse.ts";
import { type Call, type Program, readsNothing, withFlags } from "./program.ts";

const FILE_TEST = /^-[defhLprsSwx]$/;
const COMPARISON = /^(==?|!=|-eq|-ne|-lt|-le|-gt|-ge)$/;

/** Allows a single test, and never `-v`, which evaluates an array index and so can run a command. */
export function checkTest(args: readonly Arg[], reach: Call["reach"]): void {
  const [first, second, third, ...more] = args[0]?.text === "!" ? args.slice(1) : args;
  for (const arg of args) {
    const isQuoted = arg.kind === "unknown" && /^"[^"]*"$/.test(arg.text);
    if (!isQuoted && !isOneWord(arg)) refuseUnknown(arg);
  }
  if (!first || !second) return;
  if (third) {
    if (more.length === 0 && COMPARISON.test(known(second))) return;
  } else if (FILE_TEST.test(known(first))) {
    reach({ kind: "name", path: second });
    return;
  } else if (/^-[nz]$/.test(first.text)) return;
  refuse("only a single test of a file or a string is known to be read-only");
}

function printsArguments(allowed: string, refused: string): Program {
  return {
    check: (call) => void readsNothing({ operands: [...call.args] }, call),
    allows: [allowed],
    refuses: [refused],
  };
}

function takesNoOperand({ operands: [operand] }: Parsed, call: Call): void {
  if (operand) refuse(`${call.name} ${shown(operand.text)} is not known to be read-only`);
}

function reports(flags: string, allowed: string, refused: string): Program {
  return withFlags({ flags, operands: takesNoOperand, allows: [allowed], refuses: [refused] });
}

function namesPrograms({ operands }: Parsed): void {
  if (operands.some((arg) => known(arg).includes("/"))) refuse("only a program's bare name may be looked up");
}

/** The shell's builtins, and small programs that read no file. */
export const BUILTIN_PROGRAMS: Readonly<Record<string, Program>> = {
  echo: printsArguments('echo "--- $PWD" $(ls) *', "echo $API_KEY"),
  true: printsArguments("true", "true > out"),
  false: printsArguments("false || ls", "false || rm a"),
  ":": printsArguments(":", ": > out"),
  basename: printsArguments('basename "$PWD"', "basename $(rm a)"),
  dirname: printsArguments("dirname src/a", "dirname $TOKEN"),
  printf: {
    check(call) {
      const [format, ...operands] = call.args[0]?.text === "--" ? call.args.slice(1) : call.args;
      if (format && /^-v|%[^a-zA-Z%]*[hjlLtz]*n/.test(known(format))) refuse("printf would set a variable");
      readsNothing({ operands }, call);
    },
    allows: ["printf '%s\\n' a \"$(ls)\""],
    refuses: ["printf -vPATH .", "printf %n PATH", 'printf "$(cat a)" PATH'],
  },
  test: {
    check: (call) => void checkTest(call.args, call.reach),
    allows: ["test -f a", 'test -z "$(git status -s)"'],
    refuses: ["test -v 'a[$(touch out)]'", "test $(cat a)", "test -f *"],
  },
  "[": {
    check({ args, reach }) {
      if (known(args.at(-1) ?? literal("")) !== "]") refuse("the test has no end");
      checkTest(args.slice(0, -1), reach);
    },
    allows: ["[ ! -d src ]", '[ "$(cat a)" = b ]'],
    refuses: ["[ -f a -o -v 'a[$(touch out)]' ]", '[ "$(cat a)" b ]', "[ -v $(cat a)"],
  },
  set: {
    check({ args }) {
      const options = args.map(known).join(" ");
      if (!/^(-[eux]+ ?)*(-[eux]*o pipefail)?$/.test(options) || !options) {
        refuse("set may print the environment or change how commands are read");
      }
    },
    allows: ["set -euo pipefail; ls"],
    refuses: ["set", "set -k", "set -- a"],
  },
  pwd: reports("-LP", "pwd -P", "pwd > out"),
  whoami: reports("", "whoami", "whoami --x"),
  id: reports("-gGnu", "id -un", "id someone"),
  uname: reports("-amnoprsv", "uname -sm", "uname -S x"),
  nproc: reports("--all", "nproc", "nproc x"),
  date: withFlags({
    flags: "-uR -I? --utc --iso-8601? --rfc-3339=",
    operands({ operands }) {
      if (!operands.every((arg) => known(arg).startsWith("+"))) refuse("date would set the clock");
    },
    allows: ["date -u +%F"],
    refuses: ["date -s tomorrow", "date 01010000"],
  }),
  seq: withFlags({
    flags: "-w -s=",
    operands({ operands }) {
      const counts = operands.map(known);
      if (!counts.every((text) => /^\d{1,6}$/.test(text)) || (counts.length > 2 && !Number(counts[1]))) {
        refuse("seq may never end");
      }
    },
    allows: ["seq 1 10"],
    refuses: ["seq inf", "seq 1 0 2"],
  }),
  which: withFlags({ flags: "-as", operands: namesPrograms, allows: ["which node"], refuses: ["which $X"] }),
  type: withFlags({
    flags: "-apPt",
    operands: namesPrograms,
    allows: ["type -p node"],
    refuses: ["type $X"],
  }),
  command: withFlags({
    flags: "-vV",
    operands(parsed) {
      if (!has(parsed, "-v", "-V") || parsed.late.length > 0)
        refuse("only command -v is known to be read-only");
      namesPrograms(parsed);
    },
    allows: ["command -v node"],
    refuses: ["command rm a", "command rm -v a"],
  }),
  timeout: {
    check({ args: [limit, ...command], start }) {
      if (!limit || mayHideFlag(limit) || !/^[\d.]+[smh]?$/.test(limit.text))
        refuse("timeout's limit is unclear");
      start(command);
    },
    allows: ["timeout 5 grep -r a src"],
    refuses: ["timeout 5 rm a", "timeout -s KILL 5 ls"],
  },
};
