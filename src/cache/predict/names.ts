import { stripVTControlCharacters } from "node:util";

/** Only the two ends of a long text are searched: a listing's useful names come first, and a log's last. */
const HEAD = 16 * 1024;
const TAIL = 4 * 1024;
const MAX_NAME = 512;

interface Rule {
  pattern: RegExp;
  /** A text, and the name that only this rule finds in it. */
  example: readonly [string, string];
}

/** Where a path may stand in text. */
export const FORMS: readonly Rule[] = [
  {
    pattern: /(?:\b[A-Za-z]:(?=\\))?[^\s`"'<>|:;,*?={}#()[\]]+/g,
    example: ["at run (src/a.ts:3:14)", "src/a.ts"],
  },
  // Several web frameworks put brackets in the names of routes.
  { pattern: /[^\s`"'<>|:;,*?={}#]+/g, example: ["in app/(shop)/[id].tsx now", "app/(shop)/[id].tsx"] },
  // Only quotes or the start of a line delimit a name with spaces.
  { pattern: /(?<=[`"'])[^\s`"'][^`"':\n]{0,200}(?=[`"':])/g, example: ["see `my notes.md`", "my notes.md"] },
  { pattern: /^[^\s`"':][^`"':\r\n]{0,200}(?=:|$)/gm, example: ["my notes.md:3: found", "my notes.md"] },
];

/** Text that is often attached to a path. The untrimmed word is tried too, as it may be the real name. */
export const TRIMS: readonly Rule[] = [
  { pattern: /[.!]{1,3}$/, example: ["I changed a.ts.", "a.ts"] },
  { pattern: /^@/, example: ["explain @src/a.ts", "src/a.ts"] },
  { pattern: /^[ab]\//, example: ["+++ b/src/a.ts", "src/a.ts"] },
  { pattern: /(?<=\.\w{1,10})-\d+-.*/, example: ["src/a.ts-12-context", "src/a.ts"] },
];

/** As much of a text as is worth searching. */
export function excerpt(text: string): string {
  return text.length <= HEAD + TAIL + 1 ? text : `${text.slice(0, HEAD)}\n${text.slice(-TAIL)}`;
}

/** Every part of `text` that could be a path, in order, each once. Most are not: only the disk can tell. */
export function namesIn(text: string): string[] {
  const plain = stripVTControlCharacters(excerpt(text));
  const firstAt = new Map<string, number>();
  for (const { pattern } of FORMS) {
    for (const { 0: word, index } of plain.matchAll(pattern)) {
      if (word.length <= MAX_NAME && !firstAt.has(word)) firstAt.set(word, index);
    }
  }
  const names = new Set<string>();
  for (const [word] of [...firstAt].sort((a, b) => a[1] - b[1])) {
    names.add(word).add(TRIMS.reduce((name, { pattern }) => name.replace(pattern, ""), word));
  }
  names.delete("");
  return [...names];
}
