import { type Arg, type Found, known, literal, mayHideFlag, refuseUnknown } from "../arg.ts";
import { flagTable, has, parseFlags, pathValue, valuesOf } from "../flags.ts";
import { refuse, shown } from "../refuse.ts";
import type { Call, Program } from "./program.ts";

const words = (list: string): ReadonlySet<string> => new Set(list.split(/\s+/));
const BARE =
  words(`( ) ! , -a -and -o -or -not -depth -empty -executable -false -ls -mount -print -print0 -prune
  -quit -readable -true -writable -xdev`);
const VALUED =
  words(`-amin -atime -cmin -ctime -group -iname -ipath -iregex -iwholename -links -lname -maxdepth
  -mindepth -mmin -mtime -name -newer -newermt -path -perm -printf -regex -regextype -size -type -user -wholename`);
/** After one of these, a `-name` or `-type` may no longer hold for every path. */
const BRANCHING = words("( , -o -or");

function checkFind(call: Call): Found | undefined {
  const count = call.args.findIndex((arg) => arg.kind === "literal" && /^(-|[(!]$)/.test(arg.text));
  const given = count < 0 ? call.args : call.args.slice(0, count);
  for (const path of given) {
    if (mayHideFlag(path)) refuseUnknown(path);
    call.reach({ kind: "name", path });
  }
  const expression = call.args.slice(given.length).map(known);
  const roots = given.length > 0 ? given : [literal(".")];
  const found: Found = { kind: "found", text: "{}", roots, name: undefined, filesOnly: false, split: false };
  let narrows = !expression.some((word) => BRANCHING.has(word));
  let printsPaths = true;

  for (let at = 0; at < expression.length; at++) {
    const word = expression[at] ?? "";
    if (word === "-exec") {
      const end = expression.findIndex(
        (text, i) => i > at && (text === ";" || (text === "+" && expression[i - 1] === "{}")),
      );
      if (end < 0) refuse("find -exec has no end");
      const command = call.args.slice(given.length + at + 1, given.length + end);
      call.start(substitute(command, "{}", { ...found }));
      printsPaths = false;
      at = end;
    } else if (VALUED.has(word)) {
      const holds = narrows && expression[at - 1] !== "!" && expression[at - 1] !== "-not";
      const value = expression[++at] ?? refuse(`find ${word} lacks its value`);
      if (word === "-name" && holds) found.name = value;
      if (word === "-type" && holds) found.filesOnly = value === "f";
      if (word === "-newer") call.reach({ kind: "name", path: pathValue(value) });
      if (word === "-printf") printsPaths = false;
    } else if (!BARE.has(word)) refuse(`find ${shown(word)} is not known to be read-only`);
    if (word === "-ls") printsPaths = false;
    if (word.startsWith("-print")) narrows = false;
  }
  return printsPaths ? { ...found, split: !expression.includes("-print0") } : undefined;
}

function substitute(command: readonly Arg[], mark: string, value: Arg): Arg[] {
  return command.map((arg) => {
    if (!known(arg).includes(mark)) return arg;
    return arg.text === mark ? value : { kind: "unknown", text: arg.text };
  });
}

const XARGS_FLAGS = flagTable("-0rt -ILnP= --null --no-run-if-empty --max-args=");

function checkXargs(call: Call): undefined {
  let count = 0;
  for (let arg = call.args[0]; arg?.text.startsWith("-"); arg = call.args[count]) {
    count += /^(-[0rt]*[ILnP]|--max-args)$/.test(arg.text) ? 2 : 1;
  }
  const parsed = parseFlags("xargs", XARGS_FLAGS, call.args.slice(0, count));
  if (parsed.operands.length > 0) refuse("xargs's flags are unclear");
  if (!call.input) refuse("what xargs reads is not known until the command runs");
  const paths = { ...call.input, split: call.input.split || !has(parsed, "-0", "--null") };
  const command = count < call.args.length ? call.args.slice(count) : [literal("echo")];
  const mark = valuesOf(parsed, "-I").at(-1);
  if (mark === undefined) call.start([...command, paths]);
  else if (has(parsed, "-L", "-n", "--max-args")) refuse("xargs's flags are unclear");
  else call.start(substitute(command, mark, paths));
}

export const FIND_PROGRAMS: Readonly<Record<string, Program>> = {
  find: {
    check: checkFind,
    allows: [
      "find src \\( -name '*.ts' -o -name -delete \\) -newer a",
      "find . -name '*.py' -exec grep -l TODO {} +",
    ],
    refuses: [
      "find . -delete",
      "find . -fls out",
      "find . -exec rm {} \\;",
      "find . -exec uniq {} +",
      "find . -exec {} \\;",
      "find . -exec sed -n {} a \\;",
      "find . -execdir cat {} +",
      "find . -name *.ts",
      "find *",
    ],
  },
  xargs: {
    check: checkXargs,
    allows: ["find . -name '*.go' | xargs wc -l", "find . -print0 | xargs -0 -I % tail -1 %"],
    refuses: [
      "find . | xargs rm",
      "find . | xargs sort",
      "cat list | xargs cat",
      "find . | xargs -a list cat",
    ],
  },
};
