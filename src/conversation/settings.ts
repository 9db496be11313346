import * as v from "valibot";
import { ForerunError } from "../base/error.ts";
import { clipped, printable } from "../base/printable.ts";
import { DEFAULT_EXPIRY_MS, DEFAULT_MAX_TOKENS } from "../engine/limits.ts";
import { NETWORK_ENTRY } from "../policy/shell/network.ts";
import { APPROVAL_MODES, type ApprovalMode } from "../policy/verdict.ts";

/** docs/settings.md describes each. */
export interface Settings {
  suggestions: boolean;
  speculation: boolean;
  approvals: boolean;
  approvalMode: ApprovalMode;
  fastModel: string;
  speculateOn: "main" | "fast";
  acceptOnEnter: boolean;
  looseMatch: boolean;
  deniedPaths: readonly string[];
  safeTools: readonly string[];
  fixedAnswers: readonly FixedAnswer[];
  networkCommands: readonly string[];
  sandbox: boolean;
  minConfidence: number;
  maxWasteShare: number;
  maxTokens: number;
  longRuns: boolean;
  expiryMinutes: number;
  readCache: boolean;
  history: boolean;
}

/** What a tool will answer. `{name}` in `answer` stands for the call's argument of that name. */
export interface FixedAnswer {
  tool: string;
  /** Only for calls that have these arguments. */
  when?: Readonly<Record<string, string | number | boolean>>;
  answer: string;
}

interface Rule<Value> {
  fallback: Value;
  schema: v.GenericSchema<unknown, Value>;
  wants: string;
  /** For safety settings: the stricter of the user's value and a project's. */
  stricter?(user: Value, project: Value): Value;
  /** For lists that let more run ahead, in which a project has no say. */
  userOnly?: true;
}

const SETTINGS_VERSION = 1;
const SOUNDS_LIKE_A_LIMIT = /^version$|path|deny|denied|exclu|ignore|secret|approv|mode$|enable|max|budget/i;

const flag = (fallback: boolean, stricter?: Rule<boolean>["stricter"]): Rule<boolean> => ({
  fallback,
  schema: v.boolean(),
  wants: "true or false",
  stricter,
});
const both = (user: boolean, project: boolean): boolean => user && project;
const number = (
  fallback: number,
  min: number,
  max: number,
  stricter: Rule<number>["stricter"],
): Rule<number> => ({
  fallback,
  schema: v.pipe(v.number(), v.minValue(min), v.maxValue(max)),
  wants: `a number from ${min} to ${max}`,
  stricter,
});
const oneOf = <const Name extends string>(fallback: NoInfer<Name>, names: readonly Name[]): Rule<Name> => ({
  fallback,
  schema: v.pipe(v.string(), v.trim(), v.picklist(names)),
  wants: `one of ${names.map((name) => `"${name}"`).join(", ")}`,
});

const optIn = <Item>(item: v.GenericSchema<unknown, Item>, wants: string): Rule<readonly Item[]> => ({
  fallback: [],
  schema: v.array(item),
  wants,
  userOnly: true,
});
const toolName = v.pipe(v.string(), v.trim(), v.nonEmpty());

const RULES: { [Key in keyof Settings]: Rule<Settings[Key]> } = {
  suggestions: flag(true, both),
  speculation: flag(true, both),
  approvals: flag(true, both),
  approvalMode: {
    ...oneOf("default", APPROVAL_MODES),
    stricter: (user, project) => APPROVAL_MODES.find((mode) => mode === user || mode === project) ?? user,
  },
  fastModel: { fallback: "", schema: v.pipe(v.string(), v.trim()), wants: "a model's name" },
  speculateOn: oneOf("main", ["main", "fast"]),
  acceptOnEnter: flag(false, both),
  looseMatch: flag(true, both),
  deniedPaths: {
    fallback: [],
    schema: v.array(v.pipe(v.string(), v.trim(), v.nonEmpty(), v.maxLength(1000), v.regex(/^[^!]/))),
    wants: 'a list of patterns, none empty or starting with "!"',
    stricter: (user, project) => [...new Set([...user, ...project])],
  },
  safeTools: optIn(toolName, "a list of tools' names"),
  fixedAnswers: optIn(
    v.strictObject({
      tool: toolName,
      when: v.optional(v.record(v.string(), v.union([v.string(), v.number(), v.boolean()]))),
      answer: v.string(),
    }),
    'a list of { "tool": NAME, "answer": TEXT }, each with an optional "when": { ARGUMENT: VALUE }',
  ),
  networkCommands: optIn(
    v.pipe(v.string(), v.trim(), v.regex(NETWORK_ENTRY)),
    'a list of commands in plain words, such as "gh pr view" or "curl https://ci.example.com/api/*"',
  ),
  sandbox: flag(true, both),
  minConfidence: number(0.2, 0, 1, Math.max),
  maxWasteShare: number(0.25, 0, 10, Math.min),
  maxTokens: number(DEFAULT_MAX_TOKENS, 1, 100_000_000, Math.min),
  longRuns: flag(false, both),
  expiryMinutes: number(DEFAULT_EXPIRY_MS / 60_000, 0.01, 1440, Math.min),
  readCache: flag(true),
  history: flag(true, both),
};

const KEYS = Object.keys(RULES) as (keyof Settings)[];

export const DEFAULT_SETTINGS = Object.fromEntries(
  KEYS.map((key) => [key, RULES[key].fallback]),
) as unknown as Settings;

export interface CheckedSettings {
  values: Partial<Settings>;
  /** Each names the key and the cause. */
  problems: string[];
}

/** Keeps every good key. A fault that may have cost a limit on what runs ahead turns speculation off. */
export function checkSettings(raw: unknown): CheckedSettings {
  if (raw === undefined) return { values: {}, problems: [] };
  if (typeof raw !== "object" || raw === null || Array.isArray(raw)) {
    return unsafe({}, [`forerun must be an object, not ${shown(raw)}`]);
  }
  const values: Record<string, unknown> = {};
  const problems: string[] = [];
  let safe = true;
  for (const [key, value] of Object.entries(raw)) {
    if (value === undefined || (key === "version" && value === SETTINGS_VERSION)) continue;
    const rule = Object.hasOwn(RULES, key) ? RULES[key as keyof Settings] : undefined;
    const parsed = rule && v.safeParse(rule.schema, value);
    if (parsed?.success) {
      values[key] = parsed.output;
      continue;
    }
    const meant = rule ? (key as keyof Settings) : meantBy(key);
    if (rule) problems.push(`forerun.${key} must be ${rule.wants}, not ${shown(value)}`);
    else if (key === "version")
      problems.push(`forerun.version must be ${SETTINGS_VERSION}, not ${shown(value)}`);
    else
      problems.push(
        `forerun.${printable(clipped(key, 40))} is not a setting${meant ? ` (did you mean ${meant}?)` : ""}`,
      );
    if (meant === "history") values.history = false;
    else safe &&= meant ? !RULES[meant].stricter : !SOUNDS_LIKE_A_LIMIT.test(key);
  }
  return safe ? { values, problems } : unsafe(values, problems);
}

/** A program's settings, laid over `base`. A fault in them is the program's, so it throws. */
export function settingsFrom(given: Partial<Settings> | undefined, base = DEFAULT_SETTINGS): Settings {
  const { values, problems } = checkSettings(given);
  if (problems.length > 0) throw new ForerunError("invalid-argument", problems.join("; "));
  return { ...base, ...values };
}

/** A project comes with a checkout, so it can only tighten the safety settings. */
export function withProjectSettings(
  user: Settings,
  project: Partial<Settings>,
): { settings: Settings; problems: string[] } {
  const settings = { ...user };
  const problems: string[] = [];
  const merge = <Key extends keyof Settings>(key: Key): void => {
    const asked = project[key];
    if (asked === undefined) return;
    if (RULES[key].userOnly)
      return void problems.push(`forerun.${key} is ignored: only your own settings can list these`);
    settings[key] = RULES[key].stricter?.(user[key], asked) ?? asked;
    if (!Array.isArray(asked) && settings[key] !== asked) {
      problems.push(
        `forerun.${key} is ignored: a project can only tighten it, and yours is ${shown(user[key])}`,
      );
    }
  };
  KEYS.forEach(merge);
  return { settings, problems };
}

function unsafe(values: Partial<Settings>, problems: string[]): CheckedSettings {
  return {
    values: { ...values, speculation: false },
    problems: [
      ...problems.slice(0, -1),
      `${problems.at(-1)}. Speculation is off until the settings are mended`,
    ],
  };
}

/** Several settings can share a stem. The one that is nearest in length is taken. */
function meantBy(key: string): keyof Settings | undefined {
  const off = (known: string): number => Math.abs(known.length - key.length);
  return KEYS.filter((known) => stem(known) === stem(key)).sort((a, b) => off(a) - off(b))[0];
}

/** Enough of a name to recognise it in another case, spelling or number. */
function stem(key: string): string {
  return (
    key
      .toLowerCase()
      .replace(/[^a-z]/g, "")
      .replace(/^deny/, "denied")
      .slice(0, 6) + (/^speculate[^a-z]*on/i.test(key) ? "on" : "")
  );
}

function shown(value: unknown): string {
  return printable(clipped(JSON.stringify(value) ?? String(value), 40));
}
