import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test, vi } from "vitest";
import { folderWith, skipAhead, watchOpens } from "../../test/support/cache-folder.ts";
import { Prefetcher, ReadCache, readAndCache, testPairHeuristic } from "./index.ts";

function setUp(files, options = {}) {
  const cache = new ReadCache();
  return { ...folderWith(files), cache, prefetcher: new Prefetcher(cache, options) };
}

test("it reads each path once, outside the hit rate, and counts a use once", async () => {
  const { at, cache, prefetcher } = setUp(["a", "b", "read"]);
  skipAhead(5000);
  await readAndCache(cache, at("read"));
  const opened = watchOpens();
  prefetcher.start();
  prefetcher.start();
  prefetcher.enqueueAll(["a", "a", "b", "read"].map(at));
  await prefetcher.drain();
  expect(opened.sort()).toEqual([at("a"), at("b")]);
  expect(cache.stats().totalReads).toBe(0);
  await cache.get(at("a"));
  await cache.get(at("a"));
  expect(cache.stats()).toMatchObject({ hits: 2, prefetches: { issued: 2, used: 1, dropped: 0 } });
});

test("it works with nobody waiting for it", async () => {
  const { at, cache, prefetcher } = setUp(["a", "b", "c"]);
  prefetcher.enqueueAll(["a", "b", "c"].map(at));
  prefetcher.start();
  await vi.waitFor(() => expect(cache.stats().entries).toBe(3), 30_000);
});

test("the queue holds 64 and drops the rest", () => {
  const { at, cache, prefetcher } = setUp([]);
  expect(prefetcher.enqueueAll(Array.from({ length: 70 }, (_, i) => at(`${i}`)))).toBe(64);
  expect(prefetcher.enqueue(at("more"))).toBe(false);
  expect(cache.stats().prefetches.dropped).toBe(7);
});

test("it opens no folder, FIFO, device, huge file or missing file", async () => {
  const { root, at, prefetcher } = setUp({ huge: Buffer.alloc(2 ** 20 + 1), small: "x" });
  execFileSync("mkfifo", [at("fifo")]);
  const opened = watchOpens();
  prefetcher.start();
  prefetcher.enqueueAll([root, at("fifo"), "/dev/null", at("huge"), at("gone"), at("a\0b"), at("small")]);
  await prefetcher.drain();
  expect(opened).toEqual([at("small")]);
});

test("two reads run at once; drain, stop and get wait for them, and an abort ends only the wait", async () => {
  const { at, cache, prefetcher } = setUp(["a", "b", "c"]);
  const disk = Promise.withResolvers<void>();
  const opened = watchOpens(() => disk.promise);
  prefetcher.start();
  prefetcher.enqueueAll(["a", "b", "c"].map(at));
  await vi.waitFor(() => expect(opened).toHaveLength(2), 30_000);
  const isOver = vi.fn();
  const waits = [cache.get(at("a")), prefetcher.drain(), prefetcher.stop(), prefetcher.stop()];
  for (const wait of waits) void wait.then(isOver);
  await expect(prefetcher.drain(AbortSignal.timeout(10))).rejects.toMatchObject({ name: "TimeoutError" });
  expect(isOver).not.toHaveBeenCalled();
  disk.resolve();
  expect(`${(await Promise.all(waits))[0]}`).toBe("a");
  expect(cache.stats()).toMatchObject({ entries: 2, prefetches: { issued: 2, used: 1, dropped: 1 } });
});

test("once stopped it refuses paths, until started again", async () => {
  const { at, cache, prefetcher } = setUp(["a"]);
  await prefetcher.stop();
  expect(prefetcher.enqueue(at("a"))).toBe(false);
  prefetcher.start();
  expect(prefetcher.enqueue(at("a"))).toBe(true);
  await prefetcher.drain();
  expect(cache.stats().entries).toBe(1);
});

test.each([
  [undefined, 0],
  [testPairHeuristic, 1],
  [() => Promise.reject(new Error("broken")), 0],
])("afterRead follows only the heuristic it was given (%#)", async (heuristic, entries) => {
  const { at, cache, prefetcher } = setUp(["a.go", "a_test.go"], { heuristic });
  prefetcher.start();
  prefetcher.afterRead(at("a.go"));
  await prefetcher.drain();
  expect(cache.stats().entries).toBe(entries);
});

test("a backlog does not keep the process alive, but a drain does", () => {
  const names = Array.from({ length: 60 }, (_, i) => `f${i}`);
  const { root, at } = folderWith(names);
  const issuedAtExit = (ending) => {
    fs.writeFileSync(
      at("main.mjs"),
      `import { Prefetcher, ReadCache } from ${JSON.stringify(new URL("./index.ts", import.meta.url))};
      const cache = new ReadCache(), prefetcher = new Prefetcher(cache);
      process.on("exit", () => process.stdout.write(String(cache.stats().prefetches.issued)));
      prefetcher.start();
      prefetcher.enqueueAll(${JSON.stringify(names)});
      ${ending}`,
    );
    return Number(
      execFileSync(process.execPath, ["--no-warnings", "main.mjs"], { cwd: root, timeout: 50_000 }),
    );
  };
  expect(issuedAtExit("")).toBeLessThan(60);
  expect(issuedAtExit("await prefetcher.drain();")).toBe(60);
});

test("bad options get an error that names them", () => {
  expect(() => new Prefetcher({})).toThrow(/ReadCache/);
  for (const options of [{ workers: 0 }, { workers: 1.5 }, { queueDepth: Infinity }, { heuristic: [] }]) {
    expect(() => new Prefetcher(new ReadCache(), options)).toThrow(Object.keys(options)[0]);
  }
});
