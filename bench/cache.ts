// Times the read cache against fs.promises.readFile.
//
// First it alternates hits on a 30 kB file with readFile, and gives the median ratio. With `--data DIR` it then
// replays five conversations, from the 10th to the 90th percentile by number of reads, and totals the time spent
// waiting. Each file call is given 20 ms, so a hit pays 20 ms and readFile 80. Prefetching gets the model's
// recorded time, up to a second a step. A real mount differs: it caches some of these calls.
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { ReadCache, readAndCache } from "../src/cache/index.ts";
import { ProjectReads } from "../src/cache/project-reads.ts";
import { type Conversation, projectPath, readConversations } from "./data.ts";

const FILE = Buffer.alloc(30_000, "forerun\n");
const LATENCY_MS = 20;
/** Shorter than the recording's waits for the model, to keep the run short. This leaves prefetching less time. */
const MAX_PAUSE_MS = 1000;
/** Long enough for a new file to be trusted by its metadata, as the files of a checkout are. */
const SETTLE_MS = 3100;

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

async function timeHit(folder: string) {
  const path = join(folder, "file.txt");
  fs.writeFileSync(path, FILE);
  await sleep(SETTLE_MS);
  const cache = new ReadCache();
  await readAndCache(cache, path);
  const microseconds = async (read: () => Promise<Buffer | undefined>): Promise<number> => {
    const start = performance.now();
    for (let i = 0; i < 500; i++) if ((await read())?.length !== FILE.length) throw new Error("not a hit");
    return ((performance.now() - start) / 500) * 1000;
  };
  const rounds: { plain: number; hit: number }[] = [];
  for (let round = 0; round < 21; round++) {
    const plain = await microseconds(() => fs.promises.readFile(path));
    rounds.push({ plain, hit: await microseconds(() => cache.get(path)) });
  }
  return {
    readFileUs: median(rounds.map(({ plain }) => plain)),
    hitUs: median(rounds.map(({ hit }) => hit)),
    speedup: median(rounds.map(({ plain, hit }) => plain / hit)),
  };
}

/**
 * Delays every call that Node makes to look at or read a file, by wrapping the binding under `node:fs`.
 * `readFile` and the cache therefore pay by the same rule, for the calls that they really make.
 */
function addLatency(): { calls: number; remove(): void } {
  type Method = (...args: unknown[]) => unknown;
  const binding = (process as unknown as { binding(name: string): Record<string, unknown> }).binding("fs");
  const meter = { calls: 0, remove: () => void Object.assign(binding, originals) };
  const delay = (): Promise<void> => {
    meter.calls++;
    return sleep(LATENCY_MS);
  };
  const names = ["openFileHandle", "stat", "lstat", "fstat", "read", "readdir", "realpath", "statfs"];
  const originals = Object.fromEntries(names.map((name) => [name, binding[name] as Method]));
  for (const [name, original] of Object.entries(originals)) {
    binding[name] = (...args: unknown[]) => {
      const call = (): unknown => original.apply(binding, args);
      const isAsync = args.some((arg) => arg === binding.kUsePromises || Object(arg).oncomplete);
      if (!isAsync) {
        meter.calls++;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LATENCY_MS);
        return call();
      }
      const result = delay().then(call);
      return name === "openFileHandle" ? result.then(delayClose) : result;
    };
  }
  function delayClose(handle: unknown): unknown {
    const file = handle as { close(): Promise<void> };
    const close = file.close.bind(file);
    file.close = () => delay().then(close);
    return file;
  }
  return meter;
}

type Reader = Pick<ProjectReads, "read" | "mention">;

/** The time spent waiting for reads. */
async function replay({ turns }: Conversation, root: string, reader: Reader): Promise<number> {
  const mention = (paths: string[] = []): void => reader.mention(paths.join("\n"));
  let waitedMs = 0;
  for (const turn of turns) {
    mention(turn.prompt_paths);
    for (const step of turn.steps) {
      // Without prefetching nothing happens in a pause.
      if (reader instanceof ProjectReads) {
        await Promise.race([sleep(Math.min(step.model_ms, MAX_PAUSE_MS)), reader.drain()]);
      }
      mention(step.text_paths);
      for (const call of step.calls) {
        const name = projectPath(call);
        if (name && call.tool === "read") {
          const start = performance.now();
          await reader.read(join(root, name)).catch(() => {});
          waitedMs += performance.now() - start;
        } else if (name && !call.error && ["edit", "write"].includes(call.tool)) create(join(root, name));
        mention(call.out_paths);
      }
    }
  }
  return waitedMs;
}

function create(path: string): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, FILE);
}

function readsOf({ turns }: Conversation): string[] {
  const calls = turns.flatMap(({ steps }) => steps.flatMap(({ calls }) => calls));
  return calls.flatMap((call) => (call.tool === "read" && !call.error && projectPath(call)) || []);
}

/** Five conversations, evenly spaced among those with reads once sorted by how many they have. */
function sample(conversations: Conversation[]): Conversation[] {
  const sorted = conversations
    .filter((conversation) => readsOf(conversation).length > 0)
    .sort((a, b) => readsOf(a).length - readsOf(b).length);
  return [
    ...new Set([0.1, 0.3, 0.5, 0.7, 0.9].flatMap((at) => sorted[Math.floor(at * sorted.length)] ?? [])),
  ];
}

async function timeSlowMount(folder: string, conversations: Conversation[]) {
  const roots = conversations.map((conversation, index) => {
    const root = join(folder, String(index));
    for (const path of [...conversation.files, ...readsOf(conversation)]) {
      if (projectPath({ tool: "read", path })) create(join(root, path));
    }
    return { root, conversation };
  });
  await sleep(SETTLE_MS);
  const total = { reads: 0, hits: 0, readFileMs: 0, cachedMs: 0, readFileCalls: 0, cachedCalls: 0 };
  for (const { root, conversation } of roots) {
    const meter = addLatency();
    const reads = new ProjectReads({ root, isDenied: () => false });
    total.cachedMs += await replay(conversation, root, reads);
    await reads.stop();
    total.cachedCalls += meter.calls;
    meter.calls = 0;
    total.readFileMs += await replay(conversation, root, { read: fs.promises.readFile, mention() {} });
    total.readFileCalls += meter.calls;
    meter.remove();
    total.reads += reads.stats().totalReads;
    total.hits += reads.stats().hits;
  }
  if (total.readFileCalls < total.reads) throw new Error("this version of Node escapes the added latency");
  return {
    latencyMs: LATENCY_MS,
    conversations: roots.length,
    ...total,
    speedup: total.readFileMs / total.cachedMs,
  };
}

const { values } = parseArgs({ options: { data: { type: "string" }, json: { type: "boolean" } } });
const folder = fs.mkdtempSync(join(tmpdir(), "forerun-bench-"));
try {
  const hit = await timeHit(folder);
  const slowMount =
    values.data === undefined
      ? undefined
      : await timeSlowMount(folder, sample(readConversations(values.data)));
  if (!slowMount) console.error("cache: the slow mount is skipped; it needs --data DIR");
  if (values.json) console.log(JSON.stringify({ hit, slowMount }));
  else {
    const { hitUs, readFileUs, speedup } = hit;
    console.log(
      `30 kB hit: ${hitUs.toFixed(0)} µs, readFile ${readFileUs.toFixed(0)} µs (${speedup.toFixed(1)}×)`,
    );
    if (slowMount) {
      const { reads, hits, cachedMs, readFileMs, cachedCalls, readFileCalls, speedup } = slowMount;
      console.log(
        `${LATENCY_MS} ms per call: ${reads} reads (${hits} hits) waited ${cachedMs.toFixed(0)} ms,`,
        `readFile ${readFileMs.toFixed(0)} ms (${speedup.toFixed(1)}×);`,
        `${cachedCalls} calls with the background ones, readFile ${readFileCalls}`,
      );
    }
  }
} finally {
  fs.rmSync(folder, { recursive: true });
}
