import { globSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";

const checkout = resolve(import.meta.dirname, "../..");

export interface Block {
  /** The page's path in the checkout. */
  page: string;
  line: number;
  /** Empty where the fence names none. */
  language: string;
  code: string;
  /** From the comments `<!-- NAME: TEXT -->` right before it. */
  notes: Record<string, string>;
}

/** The fenced blocks of a Markdown text, indented ones included. */
export function blocksOf(page: string, text = readFileSync(join(checkout, page), "utf8")): Block[] {
  const fences = text.matchAll(/^[ \t>]*(`{3,}|~{3,}) *([^`\n]*)\n(.*?)^[ \t>]*\1/gms);
  return [...fences].map(({ 2: language = "", 3: code = "", index }) => ({
    page,
    line: text.slice(0, index).split("\n").length,
    language,
    code,
    notes: notesAtEndOf(text.slice(0, index)),
  }));
}

function notesAtEndOf(text: string): Block["notes"] {
  const comments = /(?:<!--.*-->\s*)*$/.exec(text)?.[0] ?? "";
  return Object.fromEntries([...comments.matchAll(/<!-- (\w+): (.*) -->/g)].map((note) => note.slice(1)));
}

export function allBlocks(): Block[] {
  return globSync(["*.md", "docs/**/*.md"], { cwd: checkout }).flatMap((page) => blocksOf(page));
}

/** A shell block's commands, without comments. */
export function commandsOf({ code }: Block): string[] {
  return code
    .split("\n")
    .map((line) => line.replace(/(^|\s)#.*/, "").trim())
    .filter(Boolean);
}
