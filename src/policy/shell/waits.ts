import { type Invocation, invocationsOf } from "./invocations.ts";
import { INTERPRETER } from "./shells.ts";

/** A program, and what its arguments must hold for the rule to apply. */
type Use = readonly [program: RegExp, args?: RegExp];

const WAITS: readonly Use[] = [
  [/^([ug]?sleep|watch|inotifywait|fswatch|pidwait|pwait|wait-on|wait-port|wait-for-it(\.sh)?)$/],
  [/^tail$/, /(^| )(-[a-z\d]*[fF]|--follow)/],
  [/^read$/, /(^| )-[a-z]*t/],
  [/^(npx|pnpx|bunx)$/, /(^| )wait-(on|port)\b/],
];
const WAITS_INLINE = /\b(u?sleep|setTimeout|setInterval|Atomics\.wait)\s*[(\d]/;
/** A loop over its input ends by itself. Any other `while` or `until` may be waiting for another program. */
const POLLS =
  /(^|[;&|({\n]|\b(do|then|else)) *(until\s|while\s+(?!(\w+=\S*\s+)*read\b)).{0,300}?[;\n] *do\s/s;

const CLOCKS: readonly Use[] = [
  [/^(date|gdate|uptime|cal|timedatectl)$/],
  [/^find$/, /(^| )-([acm](min|time)|newer[acm]t)\b/],
  [/^git$/, /--(since|until|after|before|relative-date|date=(relative|human))|%[ac]r/],
  [/^(sqlite3|jq|g?awk)$/, /\b(now|current_(date|time|timestamp)|systime|strftime)\b/i],
  [/^printf$/, /%\(.*\)T/],
];
const CLOCK_VARIABLE = /\$\{?EPOCH(SECONDS|REALTIME)/;
const CLOCKS_INLINE = /\b(Date|[Tt]ime|datetime|localtime|gmtime|strftime)\b/;

/**
 * Whether the command's own text waits for the world, which goes on without it while it runs ahead. A pause
 * inside a test or a script is part of that program's work, and does not count.
 */
export function waits(script: string): boolean {
  const invocations = invocationsOf(script);
  return (
    POLLS.test(script) || uses(invocations, WAITS) || (carriesCode(invocations) && WAITS_INLINE.test(script))
  );
}

/** Whether the command's own text asks what time it is. */
export function tellsTime(script: string): boolean {
  const invocations = invocationsOf(script);
  return (
    CLOCK_VARIABLE.test(script) ||
    uses(invocations, CLOCKS) ||
    (carriesCode(invocations) && CLOCKS_INLINE.test(script))
  );
}

function uses(invocations: readonly Invocation[], table: readonly Use[]): boolean {
  return invocations.some(({ program, args }) => {
    const words = args.map(({ text }) => text).join(" ");
    return table.some(([name, needed]) => name.test(program) && (!needed || needed.test(words)));
  });
}

/** Whether an interpreter gets its program from its arguments or its input, and not from a file. */
function carriesCode(invocations: readonly Invocation[]): boolean {
  return invocations.some(({ program, args }) => {
    const words = [program, ...args.map(({ text }) => text)];
    const at = words.findIndex((word) => INTERPRETER.test(word) || word === "bun");
    const rest = words.slice(at + 1);
    const isInline = (word: string): boolean => /^(-[a-z]*[ceEpr]|--eval|--print|eval|-)$/.test(word);
    return at >= 0 && (rest.every((word) => word.startsWith("-")) || rest.some(isInline));
  });
}
