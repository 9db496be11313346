import type { GitCall } from "../access.ts";
import { type Arg, isOneWord, known, mayHideFlag, refuseUnknown } from "../arg.ts";
import { flagTable, has, parseFlags, valuesOf } from "../flags.ts";
import { refuse, shown } from "../refuse.ts";
import { SUBCOMMANDS } from "./subcommands.ts";

const RULES = new Map(
  Object.entries(SUBCOMMANDS).map(([name, rule]) => [name, { ...rule, table: flagTable(rule.flags) }]),
);
const QUIET_OPTIONS = /^(--no-pager|-P|--no-optional-locks)$/;
const COSMETIC_SETTING = /^(color\.\w+=\w+|core\.quotepath=\w+|core\.pager=(cat)?)$/i;

/** Placeholders that make git run gpg. */
export const SIGNATURE_FORMAT = /%[-+ ]?G|(^|[(*-])signature\b/;

/** Reads the arguments of a read-only git command, and refuses any other. */
export function parseGitCall(args: readonly Arg[]): GitCall {
  const rest = [...args];
  const folders: Arg[] = [];
  const take = (): Arg => rest.shift() ?? refuse("git has no subcommand");
  let subcommand = known(take());
  for (; subcommand.startsWith("-") && subcommand !== "--version"; subcommand = known(take())) {
    if (subcommand === "-C") folders.push(take());
    else if (subcommand === "-c" ? !COSMETIC_SETTING.test(known(take())) : !QUIET_OPTIONS.test(subcommand)) {
      refuse(`git ${shown(subcommand)} can change what git runs`);
    }
  }
  folders.forEach(known);
  if (rest[0]?.kind === "literal" && RULES.has(`${subcommand} ${rest[0].text}`))
    subcommand += ` ${take().text}`;

  const rule = RULES.get(subcommand) ?? refuse(`git ${shown(subcommand)} is not known to be read-only`);
  const call = { ...parseFlags(`git ${subcommand}`, rule.table, rest), folders, subcommand };
  for (const arg of call.operands) if (arg.kind === "unknown" || arg.kind === "found") refuseUnknown(arg);
  if (mayBeMisread(call, rest)) refuse(`git ${subcommand} may take a value or a path for a flag`);
  if (valuesOf(call, "--format", "--pretty", "--sort").some((format) => SIGNATURE_FORMAT.test(format))) {
    refuse(`git ${subcommand} would run gpg to check signatures`);
  }
  if (rule.readsWith !== undefined && mayWrite(call, rule.readsWith.split(" "), rule.bareOperands ?? 0)) {
    refuse(`git ${subcommand} ${shown(call.operands[0]?.text ?? "")} may change the repository`);
  }
  return call;
}

/** Some subcommands look for a flag before they parse, or drop the `--` and hand the rest to `git log`. */
function mayBeMisread({ subcommand, flags, operands }: GitCall, args: readonly Arg[]): boolean {
  const words = new Set(args.map(({ text }) => text));
  if (flags.some(({ value }) => value?.startsWith("-") && words.has(value))) return true;
  const keepsSeparator = /^(diff|log|show|status|grep|ls-files)$/.test(subcommand);
  return !keepsSeparator && operands.some((arg) => arg.text.startsWith("-") || mayHideFlag(arg));
}

function mayWrite(call: GitCall, readingFlags: string[], bareOperands: number): boolean {
  const { operands, subcommand, late } = call;
  // git config stops reading flags at its first operand, and newer ones have subcommands such as `edit`.
  if (subcommand === "config" && late.length > 0) return true;
  if (has(call, ...readingFlags)) return false;
  if (subcommand === "config" && !operands[0]?.text.includes(".")) return true;
  return operands.length > bareOperands || !operands.every(isOneWord);
}
