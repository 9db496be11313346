import { isAbsolute, relative } from "node:path";
import type { Rule, ServerApi } from "../api.ts";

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
  const inside = [location.directory, location.project.directory].some((folder) => {
    const way = relative(folder, path);
    return folder !== "/" && !/^\.\.($|[\\/])/.test(way) && !isAbsolute(way);
  });
  const effects = inside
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

function effectOn(rules: readonly Rule[], action: string, resource: string): Rule["effect"] | undefined {
  return rules.findLast((rule) => fits(action, rule.action) && fits(resource, rule.resource))?.effect;
}

/** `*` crosses folders, and a final ` *` also fits nothing. */
function fits(text: string, pattern: string): boolean {
  if (pattern === "*") return true;
  if (!/[*?\\]/.test(pattern)) return text === pattern;
  const source = pattern
    .replaceAll("\\", "/")
    .replace(/ \*$|[^\w/]/g, (token) => ({ " *": "( .*)?", "*": ".*", "?": "." })[token] ?? `\\${token}`);
  return new RegExp(`^${source}$`, "s").test(text.replaceAll("\\", "/"));
}
