import { randomBytes } from "node:crypto";
import { mkdir, readFile, rename, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as v from "valibot";
import { stateFolder } from "../../base/files/folders.ts";

const VERSION = 1;
const MAX_DAYS = 366;
const MAX_REASONS = 100;
const MAX_PROMPTS = 300;
const MAX_APPROVED = 5000;
/** Several times what the limits above allow. */
const MAX_FILE_BYTES = 1024 * 1024;

const count = v.pipe(v.number(), v.finite(), v.minValue(0));
export const StoredTally = v.record(v.string(), count);
const Schema = v.object({
  version: v.literal(VERSION),
  /** Keeps the digests of `prompts` and `approved` from being looked up in a table. */
  salt: v.string(),
  /** From a local date to its tally. */
  days: v.record(v.pipe(v.string(), v.isoDate()), StoredTally),
  /** By code. Older entries are by their words. */
  boundaries: v.record(v.string(), count),
  /** From the digest of a short prompt, oldest first. Its text is stored from the second time on. */
  prompts: v.record(v.string(), v.object({ count, text: v.optional(v.string()) })),
  /** By the band of a first guess's self-rating. Files of the first release have none. */
  ratings: v.optional(v.record(v.string(), v.object({ shown: count, hits: count })), () => ({})),
  /** Digests of a project's path with a program and subcommand that the user has said yes to, oldest first. */
  approved: v.optional(v.array(v.string()), () => []),
  /** Whether an approval prompt has told the user what forerun does there. */
  introduced: v.optional(v.boolean(), false),
});

export type HistoryData = v.InferOutput<typeof Schema>;

export type StoredHistory =
  { kind: "read"; data: HistoryData } | { kind: "damaged" | "unreadable"; reason: string };

export function historyPath(): string {
  return join(stateFolder(), "history.json");
}

export function emptyHistory(): HistoryData {
  return {
    version: VERSION,
    salt: randomBytes(12).toString("hex"),
    days: {},
    boundaries: {},
    prompts: {},
    ratings: {},
    approved: [],
    introduced: false,
  };
}

export async function readHistory(path: string): Promise<StoredHistory> {
  try {
    if ((await stat(path)).size > MAX_FILE_BYTES) return { kind: "damaged", reason: "it is over 1 MB" };
    const json: unknown = JSON.parse(new TextDecoder().decode(await readFile(path)));
    if (Object(json).version > VERSION) return { kind: "unreadable", reason: "a newer forerun wrote it" };
    const parsed = v.safeParse(Schema, json);
    if (parsed.success) return { kind: "read", data: parsed.output };
    return { kind: "damaged", reason: "it is not in the expected form" };
  } catch (error) {
    if (error instanceof SyntaxError) return { kind: "damaged", reason: "it is not JSON" };
    const { code, message } = error as NodeJS.ErrnoException;
    return code === "ENOENT"
      ? { kind: "read", data: emptyHistory() }
      : { kind: "unreadable", reason: message };
  }
}

/** Not a static import: the library installs signal handlers, which a program without a history should not get. */
export function loadLocking(): Promise<{ default: typeof import("proper-lockfile") }> {
  return import("proper-lockfile");
}

/** Reads, changes and replaces the file under a lock. A damaged file is set aside; an unreadable one is left. */
export async function updateHistory(path: string, change: (data: HistoryData) => void): Promise<HistoryData> {
  const { lock } = (await loadLocking()).default;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  const retries = { retries: 30, minTimeout: 5, maxTimeout: 100, randomize: true };
  const release = await lock(path, { realpath: false, retries, stale: 5000, onCompromised() {} });
  try {
    const stored = await readHistory(path);
    if (stored.kind === "unreadable") throw new Error(stored.reason);
    if (stored.kind === "damaged") await rename(path, `${path}.damaged`);
    const data = stored.kind === "read" ? stored.data : emptyHistory();
    change(data);
    trim(data);
    await writeFile(`${path}.new`, JSON.stringify(data), { mode: 0o600 });
    await rename(`${path}.new`, path);
    return data;
  } finally {
    await release();
  }
}

function trim(data: HistoryData): void {
  const keepLast = <Value>(
    record: Record<string, Value>,
    limit: number,
    rank: (entry: [string, Value]) => number,
  ) => {
    const entries = Object.entries(record);
    if (entries.length <= limit) return record;
    return Object.fromEntries(entries.sort((a, b) => rank(a) - rank(b)).slice(-limit));
  };
  data.days = keepLast(data.days, MAX_DAYS, ([day]) => Date.parse(day));
  data.boundaries = keepLast(data.boundaries, MAX_REASONS, ([, times]) => times);
  // By age alone, or a full table of old habits would never let a new one in.
  data.prompts = keepLast(data.prompts, MAX_PROMPTS, () => 0);
  data.approved = data.approved.slice(-MAX_APPROVED);
}
