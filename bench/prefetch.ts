// Replays recorded conversations through the shipped predictor.
//
// Each conversation of `--data DIR` starts with an empty cache. Nothing expires, a prefetch takes no time, and
// only earlier steps help a read. `recall` is the share of first reads that found the file prefetched, and
// `precision` is those reads over all prefetches of files not yet read. The heuristics were chosen on the same
// conversations: there is no held-out set.
import { basename, dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { BackOff } from "../src/cache/predict/back-off.ts";
import type { Files } from "../src/cache/predict/files.ts";
import { docs, neighbors } from "../src/cache/predict/nearby.ts";
import { Predictor } from "../src/cache/predict/predictor.ts";
import { testPairs } from "../src/cache/predict/test-pairs.ts";
import { type Conversation, projectPath, readConversations } from "./data.ts";

const ROOT = resolve("/project");

/** A repository's file names, with no contents. */
class Tree implements Files {
  readonly #folders = new Map<string, Map<string, boolean>>();

  add(path: string, isFolder = false): void {
    const folder = dirname(path);
    if (!this.#folders.has(folder) && folder !== ROOT) this.add(folder, true);
    this.#folders.set(folder, (this.#folders.get(folder) ?? new Map()).set(basename(path), isFolder));
  }

  async isFile(path: string) {
    return this.#folders.get(dirname(path))?.get(basename(path)) === false;
  }

  async list(folder: string) {
    return Array.from(this.#folders.get(folder) ?? [], ([name, isFolder]) => ({ name, isFolder }));
  }

  async head() {
    return "";
  }
}

type Policy = (files: Files) => {
  afterRead(path: string): Promise<string[]>;
  namedIn(text: string): AsyncIterable<string> | string[];
};

const shipped: Policy = (files) => new Predictor(ROOT, files);

const nearbyOnly: Policy = (files) => ({
  afterRead: async (path) =>
    (await Promise.all([testPairs, neighbors, docs].map((f) => f(path, files)))).flat(),
  namedIn: () => [],
});

function emptyCounts() {
  return { firstReads: 0, foreseen: 0, guesses: 0, reads: 0, hits: 0, prefetches: 0, used: 0 };
}
type Counts = ReturnType<typeof emptyCounts>;

async function replay({ files, turns }: Conversation, policy: Policy): Promise<Counts> {
  const tree = new Tree();
  for (const file of files) tree.add(join(ROOT, file));
  const predictor = policy(tree);
  const counts = emptyCounts();
  const backOff = new BackOff();
  const read = new Set<string>();
  const cached = new Map<string, "ahead" | "read">();

  const prefetch = (path: string): void => {
    if (cached.has(path)) return;
    cached.set(path, "ahead");
    counts.prefetches++;
    if (!read.has(path)) counts.guesses++;
  };
  const mention = async (paths: string[] = []): Promise<void> => {
    if (!backOff.allows(counts.used)) return;
    for await (const path of predictor.namedIn(paths.join("\n"))) prefetch(path);
  };
  const countRead = (path: string, hasFailed = false): void => {
    const held = hasFailed ? undefined : cached.get(path);
    counts.reads++;
    if (held) counts.hits++;
    if (held === "ahead") counts.used++;
    if (!read.has(path)) counts.firstReads++;
    if (!read.has(path) && held) counts.foreseen++;
    read.add(path);
  };

  for (const turn of turns) {
    await mention(turn.prompt_paths);
    for (const step of turn.steps) {
      const opened: string[] = [];
      for (const call of step.calls) {
        const name = projectPath(call);
        if (!name) continue;
        const path = join(ROOT, name);
        if (call.tool === "read") countRead(path, call.error);
        if (call.error) continue;
        if (call.tool === "read") {
          cached.set(path, "read");
          opened.push(path);
        } else if (call.tool === "edit" || call.tool === "write") {
          cached.delete(path);
          tree.add(path);
        }
      }
      // A step's calls start as its text ends, and together: nothing in it helps any of its own reads.
      await mention(step.text_paths);
      for (const call of step.calls) await mention(call.out_paths);
      for (const path of opened)
        if (backOff.allows(counts.used)) (await predictor.afterRead(path)).forEach(prefetch);
    }
  }
  return counts;
}

async function score(conversations: Conversation[], policy: Policy): Promise<Counts[]> {
  const all: Counts[] = [];
  for (const conversation of conversations) all.push(await replay(conversation, policy));
  return all;
}

function figures(all: Counts[]) {
  const sum = (key: keyof Counts): number => all.reduce((total, counts) => total + counts[key], 0);
  const share = (part: keyof Counts, whole: keyof Counts): number =>
    sum(whole) ? sum(part) / sum(whole) : 0;
  return {
    recall: share("foreseen", "firstReads"),
    precision: share("foreseen", "guesses"),
    firstReads: sum("firstReads"),
    foreseen: sum("foreseen"),
    guesses: sum("guesses"),
    allReads: { hitRate: share("hits", "reads"), precision: share("used", "prefetches") },
  };
}

const { values } = parseArgs({ options: { data: { type: "string" }, json: { type: "boolean" } } });
if (values.data === undefined) {
  console.error("prefetch: skipped; it needs --data DIR, a folder of recorded conversations");
} else {
  const conversations = readConversations(values.data);
  const counts = await score(conversations, shipped);
  const bySource = Map.groupBy(counts, (_, index) => conversations[index]?.source ?? "");
  const total = figures(counts);
  const sources = Object.fromEntries(Array.from(bySource, ([source, own]) => [source, figures(own)]));
  const nearby = figures(await score(conversations, nearbyOnly));
  if (values.json) {
    console.log(
      JSON.stringify({ ...total, conversations: conversations.length, sources, nearbyOnly: nearby }),
    );
  } else {
    const percent = (fraction: number): string => `${(fraction * 100).toFixed(1)}%`;
    const rows = Object.entries({
      all: total,
      ...sources,
      "all, by test pairs, neighbours and docs": nearby,
    });
    const cells = (row: typeof total) => ({
      "first reads": row.firstReads,
      recall: percent(row.recall),
      precision: percent(row.precision),
      "all reads: hit rate": percent(row.allReads.hitRate),
      "all reads: precision": percent(row.allReads.precision),
    });
    console.table(Object.fromEntries(rows.map(([name, row]) => [name, cells(row)])));
  }
}
