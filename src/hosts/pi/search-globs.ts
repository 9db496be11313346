import { Boundary } from "../../base/boundary.ts";

/** The corners in which rg and fd read a glob otherwise than the view does, or than their other versions. */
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

/** For searches through the view, where the program itself cannot be asked. */
export function requirePlainGlob(glob: string): void {
  const unsure = UNSURE_GLOBS.find(({ form }) => form.test(glob));
  if (unsure) throw new Boundary(`the glob is matched live, as ${unsure.because}`);
}
