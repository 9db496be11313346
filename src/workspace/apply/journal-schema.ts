import { isAbsolute } from "node:path";
import * as v from "valibot";
import { JOURNAL_VERSION, type JournalRecord } from "./journal.ts";

const path = v.pipe(v.string(), v.check(isAbsolute));
const json = v.pipe(v.string(), v.parseJson());

const newer = v.object({ version: v.pipe(v.number(), v.gtValue(JOURNAL_VERSION)) });

const patch = v.object({
  path,
  mode: v.object({ from: v.number(), to: v.number() }),
  mtime: v.pipe(v.string(), v.regex(/^-?\d+$/)),
  bytes: v.optional(v.object({ offset: v.number(), head: v.string(), from: v.string(), to: v.string() })),
});

const known = v.object({
  version: v.picklist([1, 2, JOURNAL_VERSION]),
  id: v.pipe(v.string(), v.hexadecimal()),
  root: path,
  patches: v.optional(v.array(patch), []),
  moves: v.array(
    v.object({
      path,
      displaces: v.boolean(),
      places: v.boolean(),
      overwrites: v.boolean(),
      fingerprint: v.optional(v.string()),
      isGitObject: v.boolean(),
      staging: v.optional(v.pipe(path, v.regex(/\.forerun-[\da-f]+$/))),
      subfolder: v.optional(v.pipe(v.string(), v.digits())),
      keepAs: v.optional(path),
    }),
  ),
  modes: v.array(v.object({ path, from: v.number(), to: v.number() })),
  locks: v.array(path),
  undoFolder: v.optional(path),
});

export function parseJournal(text: string): JournalRecord {
  const { output } = v.safeParse(json, text);
  const record = v.safeParse(known, output);
  if (record.success) return record.output;
  throw new Error(v.is(newer, output) ? "a newer forerun wrote it" : "it is damaged");
}
