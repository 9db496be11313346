import { relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isInside } from "../../../base/files/inside.ts";
import { fits } from "../../kit/wildcard.ts";
import type { Rule, ServerApi } from "../api.ts";

/** Every agent's rules begin with these. OpenCode puts the user's after them, and does not say which are whose. */
const ALLOW_ALL: Rule = { action: "*", resource: "*", effect: "allow" };
const DEFAULTS: readonly Rule[] = [
  ALLOW_ALL,
  { action: "read", resource: "*.env", effect: "ask" },
  { action: "read", resource: "*.env.*", effect: "ask" },
  { action: "read", resource: "*.env.example", effect: "allow" },
];

/** The rules less OpenCode's own about `.env` files. The same rule stays where the user has written it too. */
export function withoutEnvDefaults(rules: readonly Rule[]): readonly Rule[] {
  const hasDefaults = isDeepStrictEqual(rules.slice(0, DEFAULTS.length), DEFAULTS);
  return hasDefaults ? [ALLOW_ALL, ...rules.slice(DEFAULTS.length)] : rules;
}

/** How OpenCode's rules name a file of the project. */
export function resourceOf(directory: string, path: string): string {
  return relative(directory, path).replaceAll("\\", "/") || ".";
}

/**
 * Why the rules keep a file from the model, if they do. A command can read thousands of files, too many to put to
 * OpenCode one by one, so its matching is repeated here: the last rule that fits wins, and with none it asks.
 */
export function whyUnreadable(
  rules: readonly Rule[],
  location: ServerApi["location"],
  path: string,
): string | undefined {
  const effects = !isExternal(location, path)
    ? [effectOn(rules, "read", resourceOf(location.directory, path)) ?? "ask"]
    : // A rule for everything is not about the system's files, which every command reads.
      ["read", "external_directory"].map((action) =>
        effectOn(
          rules.filter(({ resource }) => resource !== "*"),
          action,
          path,
        ),
      );
  if (effects.includes("deny")) return "OpenCode's rules deny reading it";
  return effects.includes("ask") ? "OpenCode asks before it is read" : undefined;
}

/** Whether OpenCode's tools need the `external_directory` permission for a path. */
export function isExternal({ directory, project }: ServerApi["location"], path: string): boolean {
  return ![directory, project.directory].some((folder) => folder !== "/" && isInside(folder, path));
}

/** Whether a rule allows the action by its name, or a command by its words. OpenCode's default allows everything. */
export function allowsByName(rules: readonly Rule[], action: string, resource: string): boolean {
  const naming = rules.filter((rule) => (action === "shell" ? rule.resource : rule.action) !== "*");
  return [naming, rules].every((some) => effectOn(some, action, resource) === "allow");
}

function effectOn(rules: readonly Rule[], action: string, resource: string): Rule["effect"] | undefined {
  return rules.findLast((rule) => fits(action, rule.action) && fits(resource, rule.resource))?.effect;
}
