import { readdirSync, readFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import * as v from "valibot";
import { isPresent } from "../../base/files/node.ts";
import { WRITERS } from "../losses/writer.ts";
import { ENTRY_FILE, type EntryRecord, STEP_FILE, type StepRecord, UNDO_VERSION } from "./store.ts";

export type StoredStep = StepRecord & { folder: string };

const path = v.pipe(v.string(), v.check(isAbsolute));
const text = v.optional(v.string());
const file = { kind: v.literal("file"), mode: v.number() };
const others = [
  v.object({ kind: v.literal("absent") }),
  v.object({
    kind: v.literal("dir"),
    mode: v.number(),
    mtimeNs: v.optional(v.pipe(v.string(), v.regex(/^-?\d+$/))),
  }),
  v.object({ kind: v.literal("symlink"), target: v.string() }),
] as const;
const hashed = v.variant("kind", [...others, v.object({ ...file, digest: v.string(), staged: text })]);
const saved = v.variant("kind", [...others, v.object({ ...file, copy: text, sameAs: text })]);

const step = v.object({
  paths: v.array(v.object({ path, before: saved, after: hashed, writer: v.optional(v.picklist(WRITERS)) })),
  heads: v.array(v.object({ path, state: hashed })),
});
const entry = v.object({
  version: v.literal(UNDO_VERSION),
  root: path,
  label: v.string(),
  owner: text,
  live: v.array(v.string()),
  bytes: v.number(),
});
const newer = v.object({ version: v.pipe(v.number(), v.gtValue(UNDO_VERSION)) });

export function readEntry(folder: string): EntryRecord {
  return read(join(folder, ENTRY_FILE), entry);
}

/** Oldest first. A step writes its record before it changes anything, so one without a record changed nothing. */
export function readSteps(entryFolder: string): StoredStep[] {
  return readdirSync(entryFolder)
    .filter((name) => isPresent(join(entryFolder, name, STEP_FILE)))
    .sort((a, b) => Number(a) - Number(b))
    .map((name) => join(entryFolder, name))
    .map((folder) => ({ folder, ...read(join(folder, STEP_FILE), step) }));
}

function read<Schema extends v.GenericSchema>(file: string, schema: Schema): v.InferOutput<Schema> {
  const { output } = v.safeParse(v.pipe(v.string(), v.parseJson()), readFileSync(file, "utf8"));
  const record = v.safeParse(schema, output);
  if (record.success) return record.output;
  throw new Error(v.is(newer, output) ? "a newer forerun wrote its record" : "its record is damaged");
}
