import { join } from "node:path";
import type { DeniedCheck } from "../../base/boundary.ts";
import { deniedCheck } from "../../policy/denied.ts";
import { fits } from "../kit/wildcard.ts";
import type { Facts } from "./mod/protocol.ts";
import { configFolder } from "./settings.ts";

/** The paths that a `deny` or `ask` rule keeps the model from reading. Where a rule is unclear, more is denied. */
export function deniedByRules({ root, cwd, rules = [] }: Facts): DeniedCheck {
  const patterns = rules.flatMap(({ behavior, rule, source }) => {
    const match = /^(?:Read|Grep|Glob)(?:\((.*)\))?$/s.exec(rule);
    const pattern = match?.[1] || "**";
    if (!match || behavior === "allow" || pattern.startsWith("!")) return [];
    // Two slashes start at the file system's root, and one at the folder of the settings that have the rule.
    if (pattern.startsWith("//")) return [pattern.slice(1)];
    if (pattern.startsWith("/"))
      return source === "user" ? [pattern, join(configFolder(), pattern)] : [pattern];
    if (pattern.startsWith("~/") || pattern === "**") return [pattern];
    return [pattern, join(cwd, pattern), ...(pattern.startsWith("./") ? [] : [`**/${pattern}`])];
  });
  return deniedCheck(root, patterns, []);
}

/** Whether an `allow` rule names this command, as `Bash(gh pr view:*)` does. One for all commands does not count. */
export function allowsCommand({ rules = [] }: Facts, command: string): boolean {
  return rules.some(({ behavior, rule }) => {
    const pattern = /^Bash\((\w.*)\)$/s.exec(rule)?.[1];
    return behavior === "allow" && pattern !== undefined && fits(command, pattern.replace(/:\*$/, " *"));
  });
}

/** Whether the settings have a hook of this kind that may hear the tool. */
export function isHooked({ hooks }: Facts, kind: string, tool: string): boolean {
  return (hooks[kind] ?? []).some((matcher) => {
    try {
      return matcher === "*" || matcher.split(/[|,\s]+/).includes(tool) || new RegExp(matcher).test(tool);
    } catch {
      return true;
    }
  });
}

/** What work that was done ahead depends on. A new `allow` rule, as after "don't ask again", spoils none. */
export function groundsOf({ cwd, rules, hooks, sandboxed }: Facts): string {
  return JSON.stringify([cwd, rules?.filter(({ behavior }) => behavior !== "allow"), hooks, sandboxed]);
}
