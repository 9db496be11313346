import { known } from "../arg.ts";
import { has, type Parsed, valuesOf } from "../flags.ts";
import { refuse } from "../refuse.ts";
import { type Call, type Program, readsContent, withFlags } from "./program.ts";
import { isPrintingSedScript } from "./sed-script.ts";

/** The first operand is the program, and the rest are its input. */
function takeProgram(parsed: Parsed, call: Call): string {
  const [program, ...operands] = parsed.operands;
  readsContent({ ...parsed, operands }, call);
  return known(program ?? refuse(`${call.name} has no program`));
}

const sed = withFlags({
  flags: "-Enrsuz -e= --quiet --silent --regexp-extended --expression=",
  operands(parsed, call) {
    const scripts = valuesOf(parsed, "-e", "--expression");
    // BSD sed would run the first operand as the script.
    if (scripts.length > 0 && parsed.late.length > 0) refuse("sed has flags after its files");
    if (scripts.length > 0) readsContent(parsed, call);
    else scripts.push(takeProgram(parsed, call));
    if (!scripts.every(isPrintingSedScript)) refuse("the sed script may do more than print");
  },
  allows: ["sed -n '10,40p;/^def w/,+3{s|a|b|gp}' a", "sed -e 1d -e 's/[a-z]\\/w/x/' src/*.ts"],
  refuses: [
    "sed -i.bak s/a/b/ a",
    "sed s/a/b/ a -i",
    "sed --in-pl s/a/b/ a",
    "sed -n '1{p;w out\n}' a",
    "sed 's/a/b/gw out' a",
    "sed 's/[/]/x/w out' a",
    "sed '1e date' a",
    "sed 'r .env' a",
    "sed ':a;ba' a",
    "sed 'w out' -e p",
  ],
});

type Hazard = readonly [pattern: RegExp, does: string];

/**
 * Telling a string or a pattern from code needs a full awk parser, so these look at the whole text: they
 * refuse some harmless programs, so as to miss no harmful program.
 */
const AWK_HAZARDS: readonly Hazard[] = [
  [/system|extension|@|\\\r?\n/, "run a program"],
  [/getline|ARGV|ARGC/, "read other files"],
  [/ENVIRON|PROCINFO|SYMTAB/, "print the environment"],
  [/while|func|for\s*\((?!\s*\w+\s+in\s+\w+\s*\))/, "never end"],
];

const JQ_HAZARDS: readonly Hazard[] = [
  [/(?<![.\w"])env\b|\bENV\b/, "print the environment"],
  [/(?<![.\w"])(import|include|modulemeta)\b/, "read other files"],
  [/(?<![.\w"])(def|repeat|while|until|range|recurse)\b/, "never end"],
];

function refuseHazards(name: string, program: string, hazards: readonly Hazard[]): void {
  for (const [pattern, does] of hazards) if (pattern.test(program)) refuse(`the ${name} program may ${does}`);
}

const awk = withFlags({
  flags: "-Fv=",
  operands(parsed, call) {
    const program = takeProgram(parsed, call);
    refuseHazards("awk", [program, ...valuesOf(parsed, "-v")].join("\n"), AWK_HAZARDS);
    // Before the first print, `>` can only compare and `|` only be part of a pattern.
    const printing = program.includes("print") ? program.slice(program.indexOf("print")) : "";
    if (/[>|]/.test(printing.replace(/\|\||>=/g, ""))) refuse("the awk program may redirect its output");
  },
  allows: ["awk -F: 'NR>=10 && /a|b/ {print NR\": \"$1}' a", "awk '{n[$1]++} END {for (k in n) print k}' a"],
  refuses: [
    'awk \'{printf "x" >> "out"}\' a',
    "awk '{print | \"sh\"}' a",
    "awk 'BEGIN {\"date\" | getline}'",
    "awk 'BEGIN {print ENVIRON[\"KEY\"]}'",
    "awk 'BEGIN {for (;;) n++}'",
    "awk -f program a",
    "awk -i inplace 1 a",
    "awk 1 /inet/tcp/0/127.0.0.1/9",
  ],
});

const jq = withFlags({
  flags: `-acCejMnrRsS --arg== --argjson== --compact-output --exit-status --indent= --join-output --null-input
    --raw-input --raw-output --slurp --sort-keys --tab`,
  operands(parsed, call) {
    if (parsed.operands.length === 0 && !has(parsed, "-n", "--null-input")) return;
    refuseHazards("jq", takeProgram({ ...parsed, late: [] }, call), JQ_HAZARDS);
  },
  allows: ["jq -r --arg k v '.env[$k] | keys' a.json"],
  refuses: [
    "jq -n env",
    "jq -n '$ENV.KEY'",
    "jq -n 'repeat(1)'",
    "jq -f filter a",
    "jq --rawfile k .env -n '$k'",
  ],
});

/** Programs that take a script, which is checked too. */
export const LANGUAGE_PROGRAMS: Readonly<Record<string, Program>> = { sed, awk, gawk: awk, mawk: awk, jq };
