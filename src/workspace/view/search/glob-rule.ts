/** One line of an ignore file, or one `--glob` argument: ripgrep reads both the same way. */
export interface GlobRule {
  negated: boolean;
  /** `path` is relative to the rule's folder, with forward slashes. */
  matches(path: string, isFolder: boolean): boolean;
  /** False if nothing under this folder can match. */
  reaches(folder: string): boolean;
}

const TOKEN = /\\.?|\[[!^]?\]?[^\]]*\]|(?<=^|[/{,])\*\*(?:\/|$)|\*+|./gs;
const WILDCARD = /[*?[{\\]/;

/** Throws a SyntaxError if the line is malformed. */
export function parseGlobRule(line: string): GlobRule {
  const negated = line.startsWith("!");
  const foldersOnly = line.endsWith("/");
  const body = line.slice(negated ? 1 : 0, foldersOnly ? -1 : undefined);
  const anchored = body.includes("/");
  const glob = body.replace(/^\//, "");
  const expression = new RegExp(`${anchored ? "^" : "(?:^|/)"}${translate(glob)}$`, "s");
  const parts = anchored ? glob.split("/") : ["**"];
  const firstWild = parts.findIndex((part) => WILDCARD.test(part));
  const fixed = firstWild < 0 ? parts : parts.slice(0, firstWild);
  const maxDepth = !anchored || /\*\*|\[/.test(glob) ? Number.POSITIVE_INFINITY : parts.length - 1;
  return {
    negated,
    matches: (path, isFolder) => (isFolder || !foldersOnly) && expression.test(path),
    reaches(folder) {
      const names = folder.split("/");
      return names.length <= maxDepth && names.every((name, index) => name === (fixed[index] ?? name));
    },
  };
}

/** Glob libraries read `(`, `|` and `+` as syntax, and names such as `app/(admin)` are common. */
function translate(glob: string): string {
  let openBraces = 0;
  return glob.replace(TOKEN, (token, offset: number) => {
    if (token === "**/") return "(?:.*/)?";
    if (token === "**" && offset + 2 === glob.length && (offset === 0 || glob[offset - 1] === "/"))
      return ".+";
    if (token.startsWith("*")) return "[^/]*";
    if (token === "?") return "[^/]";
    if (token === "\\") throw new SyntaxError("dangling backslash");
    if (token.startsWith("[") && token.length > 2) return translateClass(token.slice(1, -1));
    if (token === "{") {
      openBraces++;
      return "(?:";
    }
    if (token === "}") {
      openBraces--;
      return ")";
    }
    if (token === "," && openBraces > 0) return "|";
    return token.slice(-1).replace(/[$()*+.?[\\\]^{|}]/, "\\$&");
  });
}

function translateClass(members: string): string {
  return `[${members.replace(/[\\\]]/g, "\\$&").replace(/^!/, "^")}]`;
}
