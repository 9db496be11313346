import { type Arg, known, literal, mayHideFlag, refuseUnknown } from "./arg.ts";
import { refuse, shown } from "./refuse.ts";

type Takes = "nothing" | "value" | "attached" | "pair";
export type FlagTable = ReadonlyMap<string, Takes>;

export interface Flag {
  name: string;
  value?: string;
}

export interface Parsed {
  flags: Flag[];
  operands: Arg[];
  /** How many operands came before `--`, if there was one. */
  separator?: number;
  /** Flags and their values after the first operand. BSD programs take these for operands. */
  late: Arg[];
}

const SUFFIXES: Readonly<Record<string, Takes>> = {
  "": "nothing",
  "=": "value",
  "?": "attached",
  "==": "pair",
};
/** The name of a count written as a flag, as in `head -20`. */
const COUNT = "-#";

/**
 * Parses a list of flags. `-ab` is two flags and `--all` is one. A trailing `=` means that each takes a
 * value, `==` two values, and `?` an optional value in the same word. `-#` admits a count.
 */
export function flagTable(spec: string): FlagTable {
  const table = new Map<string, Takes>();
  for (const entry of spec.split(/\s+/).filter(Boolean)) {
    const stem = entry.replace(/[=?]+$/, "");
    const names = stem.startsWith("--") ? [stem] : [...stem.slice(1)].map((letter) => `-${letter}`);
    for (const name of names) table.set(name, SUFFIXES[entry.slice(stem.length)] ?? "nothing");
  }
  return table;
}

/**
 * Refuses any flag that is not in the table, abbreviations included. `harmless` says that no flag of the
 * program, listed or not, can do harm, so that an operand may be a glob that could expand to one.
 */
export function parseFlags(
  program: string,
  table: FlagTable,
  args: readonly Arg[],
  harmless = false,
): Parsed {
  const parsed: Parsed = { flags: [], operands: [], late: [] };
  const rest = args.toReversed();
  const next = (): Arg | undefined => {
    const arg = rest.pop();
    if (arg && parsed.operands.length > 0) parsed.late.push(arg);
    return arg;
  };
  const unlisted = (name: string): never => refuse(`${program} ${shown(name)} is not known to be read-only`);
  const add = (name: string, attached: string | undefined): void => {
    const takes = table.get(name) ?? unlisted(name);
    if (takes === "nothing" && attached !== undefined) unlisted(`${name}=${attached}`);
    const value = (): string => known(next() ?? refuse(`${program} ${name} lacks its value`));
    if (takes === "pair") value();
    parsed.flags.push({
      name,
      value: takes === "value" || takes === "pair" ? (attached ?? value()) : attached,
    });
  };

  for (let arg = rest.at(-1); arg; arg = rest.at(-1)) {
    if (parsed.separator !== undefined || !isFlag(arg)) {
      if (parsed.separator === undefined && !harmless && mayHideFlag(arg)) refuseUnknown(arg);
      parsed.operands.push(arg);
      rest.pop();
      continue;
    }
    next();
    const { text } = arg;
    if (text === "--") parsed.separator = parsed.operands.length;
    else if (text.startsWith("--")) {
      const equals = text.indexOf("=");
      if (equals < 0) add(text, undefined);
      else add(text.slice(0, equals), text.slice(equals + 1));
    } else if (table.has(COUNT) && /^-\d+$/.test(text))
      parsed.flags.push({ name: COUNT, value: text.slice(1) });
    else {
      for (let at = 1; at < text.length; at++) {
        const name = `-${text[at]}`;
        const takesRest = table.get(name) !== "nothing";
        add(name, (takesRest && text.slice(at + 1)) || undefined);
        if (takesRest) break;
      }
    }
  }
  return parsed;
}

/** `--include=*.ts` is a glob to the shell, but whatever it matches is still that flag. */
function isFlag(arg: Arg): boolean {
  if (arg.kind === "glob") return /^--(include|exclude|exclude-dir|glob)=/.test(arg.prefix);
  return arg.kind === "literal" && arg.text.length > 1 && arg.text.startsWith("-");
}

export function has({ flags }: Pick<Parsed, "flags">, ...names: string[]): boolean {
  return flags.some(({ name }) => names.includes(name));
}

export function valuesOf({ flags }: Pick<Parsed, "flags">, ...names: string[]): string[] {
  return flags.flatMap(({ name, value }) => (names.includes(name) && value !== undefined ? [value] : []));
}

/** A flag's value as a path. The shell may or may not have expanded its `~`, so it is taken as expanded. */
export function pathValue(text: string): Arg {
  return text.startsWith("~") ? { kind: "literal", text, home: true } : literal(text);
}

/** Flags as arguments for the same program. */
export function spell(flags: readonly Flag[]): string[] {
  return flags.flatMap(({ name, value }) => {
    if (value === undefined) return [name];
    if (name === COUNT) return [`-${value}`];
    if (name.startsWith("--")) return [`${name}=${value}`];
    return value === "" ? [name, value] : [name + value];
  });
}
