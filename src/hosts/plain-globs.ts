import { Boundary } from "../index.ts";

/** Glob forms that rg or fd read differently from the view, or differently from one version to the next. */
export const UNSURE_GLOBS: readonly { form: RegExp; because: string; example: string }[] = [
  { form: /\?/, because: "a ? matches one byte of a name", example: "caf?.txt" },
  { form: /[\\\p{Cc}]/u, because: "it has an escape", example: "a\\*.ts" },
  { form: /^!?#|\s$|^!?\/*$|\/\//, because: "part of it may be dropped", example: "#*" },
  { form: /[^/!]\*\*|.!\*\*|\*\*[^/]/, because: "its ** is not a whole name", example: "src/**.ts" },
  {
    form: /\[(?!(?:[a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d|[\w.])+\])/,
    because: "it has an unusual [",
    example: "[!a]*",
  },
  {
    form: /\{[^}]*(?:\{|\*\*|,,|$)|\{[,}]|,\}|(?:^|\})[^{]*\}/,
    because: "it has unusual braces",
    example: "a{,.test}.ts",
  },
];

const WILDCARDS: Record<string, string> = {
  "**/": "(?:.*/)?",
  "**": ".+",
  "*": "[^/]*",
  "{": "(?:",
  "}": ")",
};

/** Throws a boundary for a glob that the view, which stands in for rg and fd, may match differently. */
export function requirePlainGlob(glob: string): void {
  const unsure = UNSURE_GLOBS.find(({ form }) => form.test(glob));
  if (unsure) throw new Boundary(`the glob is matched live, as ${unsure.because}`);
}

/** Matches a whole path that has no leading slash. Glob libraries would read `(`, `|` and `+` as syntax. */
export function plainGlobPattern(glob: string): RegExp {
  requirePlainGlob(glob);
  const source = glob
    .replace(/^\//, "")
    .replace(/\*\*\/?|\[.*?\]|./gs, (token, at: number, whole: string) => {
      if (token === ",") return /^[^{]*\}/.test(whole.slice(at)) ? "|" : token;
      if (token.startsWith("[")) return token;
      return WILDCARDS[token] ?? token.replace(/[$()+.\]^|]/, "\\$&");
    });
  return new RegExp(`^${source}$`, "s");
}
