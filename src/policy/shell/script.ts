import {
  type AndOr,
  type Command,
  type CompoundList,
  type For,
  type If,
  type ParsedScript,
  type PipelineNode,
  parse,
  type TestExpression,
} from "unbash";
import type { Route, RoutedAccess } from "./access.ts";
import { type Arg, type Found, known, literal } from "./arg.ts";
import { redirected, visitWord } from "./expansions.ts";
import { matchListed } from "./network.ts";
import { isSlowToParse } from "./parse-cost.ts";
import { ALLOWLIST } from "./programs/allowlist.ts";
import { checkTest } from "./programs/builtins.ts";
import { refuse, shown } from "./refuse.ts";
import { deeper, reach, type Scope, step } from "./scope.ts";

const MAX_LENGTH = 10_000;
const MAX_ROUTES = 16;

const COSMETIC_ASSIGNMENT =
  /^((LC_[A-Z]+|LANG|TZ|NO_COLOR|COLUMNS)=[\w.-]*|(GIT_)?PAGER=(cat)?|GIT_OPTIONAL_LOCKS=0)$/;

/** The routes on which the script continues if a command succeeds, and if it fails. */
interface Outcome {
  ok: readonly Route[];
  failed: readonly Route[];
  prints?: Found;
}

/** Everything that a read-only script reaches. Throws a `Boundary` for any other script. */
export function accessesOf(source: string, listed: readonly string[] = []): RoutedAccess[] {
  if (source.length > MAX_LENGTH) refuse(`the command is longer than ${MAX_LENGTH} characters`);
  // Bash joins such lines before it reads them, so the two halves could make `$(` or end a here-document.
  if (/\0|\S\\\n/.test(source)) refuse("the command has a NUL or a word split over lines");
  if (isSlowToParse(source)) refuse("the command has too many nested commands");
  const script = parse(source);
  const tally: Scope["tally"] = { steps: 0, accesses: [] };
  visitScript(script, {
    routes: [[]],
    bindings: new Map(),
    depth: 0,
    piped: false,
    listed,
    visitScript,
    tally,
  });
  if (script.commands.length === 0) refuse("the command is empty");
  return tally.accesses;
}

function visitScript(script: ParsedScript | undefined, scope: Scope): void {
  if (!script || script.errors?.length) refuse("the command cannot be parsed");
  visitList(script, scope);
}

function visitList({ commands }: Pick<CompoundList, "commands">, outer: Scope): Outcome {
  const scope = { ...deeper(outer), input: undefined };
  let outcome: Outcome = { ok: scope.routes, failed: scope.routes };
  for (const { command, background } of commands) {
    if (background) refuse("the command leaves a process in the background");
    const { ok, failed } = visit(command, { ...scope, routes: union(outcome.ok, outcome.failed) });
    outcome = { ok, failed };
  }
  return outcome;
}

function visit(node: PipelineNode | AndOr, scope: Scope): Outcome {
  step(scope);
  const unmoved = { ok: scope.routes, failed: scope.routes };
  switch (node.type) {
    case "Command":
      return visitCommand(node, scope);
    case "AndOr":
      return visitAndOr(node, scope);
    case "Pipeline": {
      let last: Outcome = unmoved;
      for (const [i, command] of node.commands.entries()) {
        last = visit(command, { ...scope, piped: scope.piped || i > 0, input: last.prints });
        if (node.operators[i] === "|&") last = unmoved;
      }
      return node.commands.length > 1 ? unmoved : either(last);
    }
    case "Subshell":
      visitList(node.body, scope);
      return unmoved;
    case "BraceGroup":
      return visitList(node.body, scope);
    case "Redirected":
      return either(unmoved, visit(node.command, redirected(node.redirects, scope)));
    case "If":
      return visitIf(node, scope);
    case "For":
      visitFor(node, scope);
      return unmoved;
    case "TestCommand":
      visitTest(node.expression, scope);
      return unmoved;
    case "While":
    case "ArithmeticFor":
    case "Select":
      return refuse("the loop may never end");
    case "Function":
      return refuse("a function can stand in for any program");
    default:
      return refuse("the command uses shell syntax that is not known to be read-only");
  }
}

function visitAndOr({ commands, operators }: AndOr, scope: Scope): Outcome {
  let outcome: Outcome = { ok: scope.routes, failed: [] };
  for (const [i, command] of commands.entries()) {
    const onFailure = operators[i - 1] === "||";
    const { ok, failed } = visit(command, { ...scope, routes: onFailure ? outcome.failed : outcome.ok });
    outcome = onFailure
      ? { ok: union(outcome.ok, ok), failed }
      : { ok, failed: union(outcome.failed, failed) };
  }
  return outcome;
}

function visitIf(node: If, scope: Scope): Outcome {
  const ends: Outcome[] = [];
  let routes = scope.routes;
  for (const branch of [node, ...node.elif]) {
    const { ok, failed } = visitList(branch.clause, { ...scope, routes });
    ends.push(visitList(branch.then, { ...scope, routes: ok }));
    routes = failed;
  }
  return either(...ends, visitList(node.else ?? { commands: [] }, { ...scope, routes }));
}

function visitFor({ name: { text: name }, wordlist, body }: For, scope: Scope): void {
  // A longer upper-case name may be one that programs read, such as PATH.
  if (!/^([a-z][a-z\d_]*|[A-Z])$/.test(name) || scope.bindings.has(name) || !wordlist?.length) {
    refuse(`the loop over ${shown(name)} is not known to be read-only`);
  }
  for (const value of wordlist.flatMap((word) => visitWord(word, scope))) {
    if (value.kind === "glob") reach({ kind: "name", path: value }, scope);
    const { ok, failed } = visitList(body, { ...scope, bindings: new Map(scope.bindings).set(name, value) });
    if (union(ok, failed).some((route) => !scope.routes.includes(route))) refuse("the loop changes folder");
  }
}

function visitTest(test: TestExpression, scope: Scope): void {
  const check = (...args: Arg[]): void => checkTest(args, (access) => reach(access, scope));
  if (test.type === "TestUnary") check(literal(test.operator), ...visitWord(test.operand, scope));
  else if (test.type === "TestNot") visitTest(test.operand, deeper(scope));
  else if (test.type === "TestLogical")
    for (const operand of test.operands) visitTest(operand, deeper(scope));
  // Between double brackets, `-eq` and its kin evaluate their operands, which can run a command.
  else if (test.type === "TestBinary" && /^(==?|!=)$/.test(test.operator)) {
    for (const word of [test.left, test.right]) visitWord(word, scope);
  } else refuse("the test is not known to be read-only");
}

function visitCommand(node: Command, outer: Scope): Outcome {
  for (const item of node.prefix) {
    if (item.type === "Assignment" && !(node.name && COSMETIC_ASSIGNMENT.test(item.text))) {
      refuse(`setting ${shown(item.name)} can change what a program does`);
    }
  }
  const scope = redirected(node.redirects, outer);
  if (!node.name) refuse("the command names no program");
  const args = [node.name, ...node.args].flatMap((word) =>
    word.type === "Word"
      ? visitWord(word, outer)
      : refuse(`setting ${shown(word.name)} can change what a program does`),
  );
  if (args[0]?.kind === "literal" && args[0].text === "cd") {
    const outcome = changeFolder(args.slice(1), scope);
    // A failed redirection keeps `cd` from running at all.
    const mayNotRun = node.redirects.some((item) => !("target" in item) || item.target?.text !== "/dev/null");
    return mayNotRun ? { ...outcome, failed: union(outcome.failed, scope.routes) } : outcome;
  }
  const prints = startsListed(args, scope) ? undefined : start(args, scope);
  const mixesErrors = node.redirects.some(({ operator }) => operator === ">&");
  return { ok: scope.routes, failed: scope.routes, prints: mixesErrors ? undefined : prints };
}

function changeFolder([to, ...more]: readonly Arg[], { routes }: Scope): Outcome {
  if (!to || more.length > 0 || /^(-|$)/.test(known(to))) refuse("cd's folder is not known until it runs");
  const after = (succeeded: boolean): Route[] => routes.map((route) => [...route, { to, succeeded }]);
  return { ok: after(true), failed: after(false) };
}

/** Only the shell itself may start a listed command: xargs and find would add what they have read. */
function startsListed(args: readonly Arg[], scope: Scope): boolean {
  const matched = matchListed(args, scope.listed);
  if (!matched || !args[0]) return false;
  const name = args[0].text;
  if (scope.piped || scope.fed) refuse(`${name} could send its input over the network`);
  reach({ kind: "network", name }, scope);
  for (const filter of matched.filters) start([literal("jq"), filter], { ...scope, piped: true });
  return true;
}

function start([first, ...args]: readonly Arg[], outer: Scope): Found | undefined {
  const scope = deeper(outer);
  const name = known(first ?? refuse("the command names no program")).replace(/^(\/usr)?\/bin\//, "");
  const program = ALLOWLIST.get(name) ?? refuse(`${shown(name)} is not known to be read-only`);
  reach({ kind: "program", name }, scope);
  return program.check({
    name,
    args,
    piped: scope.piped,
    input: scope.input,
    reach: (access) => reach(access, scope),
    // xargs gives its commands no input.
    start: (command) => void start(command, { ...scope, piped: false, input: undefined }),
  });
}

function union(...lists: (readonly Route[])[]): Route[] {
  const routes = [...new Set(lists.flat())];
  return routes.length > MAX_ROUTES ? refuse("the command changes folder too often") : routes;
}

/** Merges the routes, for a command whose exit status does not tell whether a `cd` in it succeeded. */
function either(...outcomes: Outcome[]): Outcome {
  const routes = union(...outcomes.flatMap(({ ok, failed }) => [ok, failed]));
  return { ok: routes, failed: routes };
}
