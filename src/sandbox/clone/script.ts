import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { forEachChild, parse, type SyntaxNode, type Word } from "unbash";
import type { Boundary } from "../../base/boundary.ts";
import type { Command } from "../../base/host.ts";
import { argvOf } from "../../base/process.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { invocationsOf } from "../../policy/shell/invocations.ts";
import { isSlowToParse } from "../../policy/shell/parse-cost.ts";
import { refusal } from "../causes.ts";
import type { Place } from "../isolation.ts";
import type { Clone } from "./clone.ts";
import type { Confiner } from "./confinement.ts";
import type { Mirror } from "./mirror.ts";

/** Code that asks where it is could do anything with the answer, such as count or hash it. */
const ASKS_PLACE =
  /\b(pwd|(OLD)?PWD|realpath|readlink +-\w*[efm]|getcwd|cwd ?\()(?!\w)|--(show-toplevel|absolute)/;
/** Most programs use these only to find their files, so they count only in the command's own text. */
const MAY_ASK_PLACE = /\b(TMPDIR|abspath|__dirname|__file__)(?!\w)|~\+/;
/** A file that the command runs: by an interpreter's name, or by its own. */
const RUN_FILE =
  /(?:\b(?:(?:ba|da|z)?sh|source|python[\d.]*|node|ruby|perl) +(?:-\S+ +)*|(?:^|[\s;&|(])(?=\.\/))["']?([^\s;&|()<>"']+)/g;
const NAMES_HOME = /(^|[\s=<])~(\/|\s|$)|\$\{?HOME\b/;
/** A path into a folder that lies beside another. Seatbelt notices a use of that folder only by its own name. */
const INTO_SIBLING = /(^|\/)\.\.\/[^/]+\/./;
const MOST_SCRIPT_BYTES = 1 << 20;
/**
 * Where a path is sure to be a place, and not text to seek, print or measure. Each is tested on the words that
 * come before the path, from the program's name on.
 */
const BEFORE_PLACE: readonly RegExp[] = [
  /^$|^(git|make) -C$/,
  /^(cd|pushd|cat|rm|rmdir|mv|cp|mkdir|touch|chmod|tee|git( -C \S+)? (add|rm|mv|diff|restore|checkout))( |$)/,
  /^(pytest|vitest|jest|mocha|tsc|eslint|prettier|biome|ruff|black|mypy|gofmt|(node|tsx) --test)( |$)/,
  /^((npm|pnpm|yarn|bun) (test|run|--prefix)|(go|cargo) (test|vet|check|clippy|fmt))( |$)/,
  // A script's own arguments could be anything to it, as could the first operand of `sed`.
  /^(source|\.|(ba|z)?sh|node|tsx|python[\d.]*|ruby|perl)$/,
  /^sed( -\w+)* [^-].*(?<! -[\w-]+)$/s,
];
const LAUNCHERS = /^((npx|bunx|pnpm exec|(uv|poetry) run|python[\d.]* -m) )*/;

/** With these options, a plain script exits with 0 only if each of its parts has. */
const STOP_AT_FAILURE = "set -e -o pipefail; ";
const PLAIN_SYNTAX =
  /^(Command|Pipeline|Assignment|Word|Literal|Glob|\w+Quoted|SimpleExpansion|BraceExpansion|Redirect|FileDescriptor|Here\w+)$/;
/** These could undo the options, or run a script without them. */
const HIDES_FAILURE = /^(set|trap|eval|source|\.|(ba|da|z)?sh)$/;

export interface Moved {
  argv: readonly string[];
  /** Whether a failure in the clone is the one that the command would have live, as far as can be told. */
  showsFailure: boolean;
}

/** The command's arguments, moved to the clone. Doubts a command whose text rules out serving it. */
export function argvIn(clone: Clone, command: Command, place: Place, reports: Confiner["reports"]): Moved {
  const { mirror, relocation } = clone;
  const { overlay } = place.recorder;
  let moved = command;
  let showsFailure = reports !== "nothing";
  if ("script" in command) {
    const cwd = resolve(overlay.root, command.cwd ?? ".");
    const showsPlace = whyShowsPlace(command.script, cwd, overlay);
    if (showsPlace) place.doubt(showsPlace);
    const stopsAtFailure = reports === "refusals" && isPlain(command.script);
    if (reports === "refusals" && !stopsAtFailure) place.doubt(refusal("may-hide-failure"));
    // Untraced, nothing says which program opened a file such as `~/.npmrc`, which only its own tool may read.
    if (reports !== "paths" && NAMES_HOME.test(command.script)) throw refusal("outside-read", "~");
    const beside = reports !== "paths" && pathBeside(command.script, cwd, mirror);
    if (beside) throw refusal("outside-read", beside);
    // Live, the rest of the script would have run.
    showsFailure &&= !stopsAtFailure || invocationsOf(command.script).length === 1;
    const mayMove = !/[^\w./-]/.test(mirror.prefix) && !isSlowToParse(command.script);
    const script = mayMove ? withPlacesMoved(command.script, clone) : command.script;
    moved = { ...command, script: stopsAtFailure ? STOP_AT_FAILURE + script : script };
  }
  const argv = argvOf(moved);
  if (argv.some((arg) => relocation.inward(arg) !== arg)) throw refusal("real-path");
  return { argv, showsFailure };
}

/** All that could be a path in a script, also inside quotes and code. */
export function roughWords(script: string): string[] {
  return script.split(/[\s"'`;|&<>()=]+/);
}

function pathBeside(script: string, cwd: string, mirror: Mirror): string | undefined {
  return roughWords(script).find((word) => INTO_SIBLING.test(word) && !mirror.holds(resolve(cwd, word)));
}

function withPlacesMoved(script: string, { mirror, relocation }: Clone): string {
  let moved = script;
  for (const { text, value, pos, end } of placesIn(parse(script)).sort((a, b) => b.pos - a.pos)) {
    // Positions inside backticks count from there.
    if (mirror.holds(value.replace(/^--[\w-]+=/, "")) && script.slice(pos, end) === text)
      moved = moved.slice(0, pos) + relocation.inward(text) + moved.slice(end);
  }
  return moved;
}

/** The words of a script that would be places if they were paths. */
function placesIn(node: SyntaxNode): Word[] {
  const places = node.type === "Redirect" && node.target ? [node.target] : [];
  if (node.type === "Command" && node.name) {
    let before = "";
    for (const word of [node.name, ...node.args].filter((word) => word.type === "Word")) {
      const start = before.replace(LAUNCHERS, "").trimEnd();
      if (word.text.includes("/") && BEFORE_PLACE.some((pattern) => pattern.test(start))) places.push(word);
      before += `${word === node.name ? basename(word.value) || "/" : word.value} `;
    }
  }
  forEachChild(node, (child) => void places.push(...placesIn(child)));
  return places;
}

function whyShowsPlace(script: string, cwd: string, overlay: Overlay): Boundary | undefined {
  const [asks] = ASKS_PLACE.exec(script) ?? MAY_ASK_PLACE.exec(script) ?? [];
  if (asks) return refusal("shows-path", asks);
  for (const [, name = ""] of script.matchAll(RUN_FILE)) {
    if (asksPlace(resolve(cwd, name), overlay)) return refusal("shows-path", name);
  }
  for (const { program, args } of invocationsOf(script)) {
    const words = args.map(({ text }) => text);
    if (describesCopies(program, words)) return refusal("shows-copies", program);
  }
  return undefined;
}

/** Inode numbers, disk use, and the times and link counts of the folders above are the clone's own. */
function describesCopies(program: string, args: readonly string[]): boolean {
  if (program !== "ls") return /^(stat|du|df)$/.test(program);
  const flags = args.filter((arg) => /^-\w+$/.test(arg)).join("");
  return /i|[ad].*l|l.*[ad]/.test(flags) || args.some((arg) => /(^|\/)\.\.\/?$/.test(arg));
}

/** Whether the script in a file asks where it is. */
export function asksPlace(path: string, overlay: Overlay): boolean {
  try {
    const node = overlay.lookup(path);
    const isSmall = node.kind === "file" && node.stats.size <= MOST_SCRIPT_BYTES;
    const text = isSmall ? readFileSync(node.source, "latin1") : "";
    return !text.includes("\0") && ASKS_PLACE.test(text);
  } catch {
    // The word need not be a path at all.
    return false;
  }
}

/** Whether `set -e -o pipefail` ends the script at any failure, and changes nothing else about it. */
function isPlain(script: string): boolean {
  if (isSlowToParse(script)) return false;
  const parsed = parse(script);
  const isPlainNode = (node: SyntaxNode): boolean => {
    // An agent's usual commit takes its message from a here-document.
    if (node.type === "CommandExpansion")
      return /^\$\(\s*cat\s*<<-?\s*(['"])(\w+)\1\n(?:(?!\n\2\n).)*\n\2\n\s*\)$/s.test(node.text);
    if (node.type === "Statement") {
      // `set -e` carries on after a failure that is followed by `&&`.
      const carriesOn = node.command.type === "AndOr" && node !== parsed.commands.at(-1);
      if (node.background || carriesOn) return false;
    } else if (node.type === "AndOr") {
      if (node.operators.includes("||")) return false;
    } else if (!PLAIN_SYNTAX.test(node.type)) return false;
    const children: SyntaxNode[] = [];
    forEachChild(node, (child) => void children.push(child));
    return children.every(isPlainNode);
  };
  if (parsed.errors?.length || !parsed.commands.every(isPlainNode)) return false;
  return !invocationsOf(script).some(({ program }) => HIDES_FAILURE.test(program));
}
