import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { folderWith, skipAhead, watchOpens } from "../../test/support/cache-folder.ts";
import { ReadCache, readAndCache } from "./index.ts";

afterEach(() => void vi.restoreAllMocks());

const text = async (cache, path) => (await cache.get(path))?.toString();

/** Waits until a write would get a later change time than `path` has, then ages the file. */
async function age(path) {
  const probe = `${path}.probe`;
  await vi.waitFor(() => {
    fs.writeFileSync(probe, "x");
    expect(fs.statSync(probe).ctimeMs).toBeGreaterThan(fs.statSync(path).ctimeMs);
  });
  skipAhead(5000);
}

test("a file just written and read is a hit, byte for byte, with its mtime", async () => {
  const bytes = Buffer.from([0xef, 0xbb, 0xbf, 0, 0xff, 13, 10]);
  const { at } = folderWith({ "é a": bytes, empty: "" });
  const cache = new ReadCache();
  expect(await cache.get(at("é a"))).toBeUndefined();
  expect(await readAndCache(cache, at("é a"))).toEqual({ bytes, mtime: fs.statSync(at("é a")).mtime });
  await readAndCache(cache, at("empty"));
  expect(await cache.get(at("é a"))).toEqual(bytes);
  expect(await text(cache, at("empty"))).toBe("");
  expect(cache.stats()).toMatchObject({
    hits: 2,
    misses: 1,
    totalReads: 3,
    hitRate: 2 / 3,
    bytes: 7,
    entries: 2,
  });
  cache.invalidate(at("é a"));
  expect(cache.stats()).toMatchObject({ bytes: 0, entries: 1 });
  cache.clear();
  expect(cache.stats()).toMatchObject({ hits: 2, misses: 1, entries: 0 });
});

test("a hit on an old file does not open it", async () => {
  const { at } = folderWith(["a"]);
  skipAhead(5000);
  const cache = new ReadCache();
  const opened = watchOpens();
  await readAndCache(cache, at("a"));
  expect(await text(cache, at("a"))).toBe("a");
  expect(opened).toHaveLength(1);
});

describe.each(["young", "old"])("a file that is %s is a miss after", (kind) => {
  const changes = {
    "a rewrite that keeps size and mtime": (path) => {
      fs.writeFileSync(path, "new");
      fs.utimesSync(path, 1000, 1000);
    },
    "a replace by rename": (path) => {
      fs.writeFileSync(`${path}~`, "new");
      fs.utimesSync(`${path}~`, 1000, 1000);
      fs.renameSync(`${path}~`, path);
    },
    "a deletion": (path) => fs.rmSync(path),
    "a folder takes its place": (path) => {
      fs.rmSync(path);
      fs.mkdirSync(path);
    },
  };
  const setUp = async () => {
    const path = folderWith({ a: "old" }).at("a");
    fs.utimesSync(path, 1000, 1000);
    if (kind === "old") await age(path);
    return { path, cache: new ReadCache() };
  };

  test.each(Object.entries(changes))("%s", async (_, change) => {
    const { path, cache } = await setUp();
    await readAndCache(cache, path);
    for (let i = 0; i < 3; i++) expect(await text(cache, path)).toBe("old");
    change(path);
    expect(await cache.get(path)).toBeUndefined();
  });

  test("a write during the read", async () => {
    const { path, cache } = await setUp();
    const opened = watchOpens(() => opened.length === 1 && fs.writeFileSync(path, "new"));
    await readAndCache(cache, path);
    expect(await cache.get(path)).toBeUndefined();
  });
});

test("a write within one tick of the file clock, which changes no metadata, is a miss", async () => {
  const path = folderWith({ a: "old" }).at("a");
  skipAhead(0);
  const frozen = fs.statSync(path, { bigint: true });
  const open = fs.promises.open;
  vi.spyOn(fs.promises, "stat").mockResolvedValue(frozen);
  vi.spyOn(fs.promises, "open").mockImplementation(async (...args) =>
    Object.assign(await open(...args), { stat: async () => frozen }),
  );
  vi.setSystemTime(frozen.ctime);
  const cache = new ReadCache();
  await readAndCache(cache, path);
  expect(await text(cache, path)).toBe("old");
  fs.writeFileSync(path, "new");
  expect(await cache.get(path)).toBeUndefined();
});

test("a file dated in the future stops being read again once watched for a tick", async () => {
  const path = folderWith(["a"]).at("a");
  fs.utimesSync(path, 4e9, 4e9);
  skipAhead(0);
  const cache = new ReadCache();
  const opened = watchOpens();
  await readAndCache(cache, path);
  skipAhead(3000);
  for (let i = 0; i < 3; i++) expect(await text(cache, path)).toBe("a");
  expect(opened).toHaveLength(2);
});

test("a symlink that is pointed elsewhere is a miss", async () => {
  const { at } = folderWith(["a", "b"]);
  fs.symlinkSync("a", at("link"));
  skipAhead(5000);
  const cache = new ReadCache();
  await readAndCache(cache, at("link"));
  fs.rmSync(at("link"));
  fs.symlinkSync("b", at("link"));
  expect(await cache.get(at("link"))).toBeUndefined();
});

test("put is served only if it agrees with the file", async () => {
  const path = folderWith({ a: "new" }).at("a");
  skipAhead(5000);
  const { mtime, mtimeMs } = fs.statSync(path);
  const afterPut = (content, time?) => {
    const cache = new ReadCache();
    cache.put(path, Buffer.from(content), time);
    return text(cache, path);
  };
  for (const time of [undefined, mtime, mtimeMs]) {
    expect(await afterPut("new", time)).toBe("new");
    expect(await afterPut("old", time)).toBeUndefined();
  }
  expect(await afterPut("new", new Date(0))).toBeUndefined();
});

test("mutating bytes given or returned corrupts nothing", async () => {
  const { at } = folderWith(["a", "b"]);
  skipAhead(5000);
  const cache = new ReadCache();
  const [first, second] = await Promise.all([readAndCache(cache, at("a")), readAndCache(cache, at("a"))]);
  first.bytes.fill(0);
  new Uint8Array((await cache.get(at("a"))).buffer).fill(0);
  const given = Buffer.from("b");
  cache.put(at("b"), given);
  given.fill(0);
  expect([`${second.bytes}`, await text(cache, at("a")), await text(cache, at("b"))]).toEqual([
    "a",
    "a",
    "b",
  ]);
});

test("the least recently used go first, and an oversized file evicts nothing", async () => {
  const { at } = folderWith({ a: "aaaa", b: "bbbb", c: "cccc", big: "123456789" });
  const cache = new ReadCache({ maxBytes: 8 });
  await readAndCache(cache, at("a"));
  await readAndCache(cache, at("b"));
  await cache.get(at("a"));
  await readAndCache(cache, at("c"));
  expect(`${(await readAndCache(cache, at("big"))).bytes}`).toBe("123456789");
  cache.put(at("big"), Buffer.from("123456789"));
  const held = await Promise.all(["a", "b", "c", "big"].map((name) => text(cache, at(name))));
  expect(held).toEqual(["aaaa", undefined, "cccc", undefined]);
  expect(cache.stats()).toMatchObject({ bytes: 8, entries: 2 });
});

test("entries expire after five minutes, hit or not, unless ttlMs is 0", async () => {
  const path = folderWith(["a"]).at("a");
  skipAhead(0);
  const caches = [new ReadCache(), new ReadCache({ ttlMs: 0 })];
  for (const cache of caches) await readAndCache(cache, path);
  skipAhead(299_000);
  expect(await Promise.all(caches.map((cache) => text(cache, path)))).toEqual(["a", "a"]);
  skipAhead(2000);
  expect(await Promise.all(caches.map((cache) => text(cache, path)))).toEqual([undefined, "a"]);
});

test("concurrent reads share one disk read", async () => {
  const path = folderWith(["a"]).at("a");
  const cache = new ReadCache();
  const opened = watchOpens();
  await Promise.all(Array.from({ length: 20 }, () => readAndCache(cache, path)));
  expect(opened).toHaveLength(1);
});

test.each([
  ["unchanged", "old", 1],
  ["rewritten", "new", 2],
])("a read that joins late sees the %s file", async (_, content, opens) => {
  const path = folderWith({ a: "old" }).at("a");
  await age(path);
  const cache = new ReadCache();
  let late: ReturnType<typeof readAndCache> | undefined;
  const opened = watchOpens(() => {
    if (!late && content === "new") fs.writeFileSync(path, content);
    late ??= readAndCache(cache, path);
  });
  await readAndCache(cache, path);
  expect(`${(await late).bytes}`).toBe(content);
  expect(opened).toHaveLength(opens);
});

test("clear also discards a read in flight", async () => {
  const cache = new ReadCache();
  watchOpens(() => cache.clear());
  await readAndCache(cache, folderWith(["a"]).at("a"));
  expect(cache.stats().entries).toBe(0);
});

test.runIf(process.platform === "linux")(
  "a file that misstates its size is read whole and not kept",
  async () => {
    const cache = new ReadCache();
    expect((await readAndCache(cache, "/proc/self/cmdline")).bytes).toEqual(
      fs.readFileSync("/proc/self/cmdline"),
    );
    expect(cache.stats().entries).toBe(0);
  },
);

test("a loop of hits lets timers fire", async () => {
  const path = folderWith(["a"]).at("a");
  skipAhead(5000);
  const cache = new ReadCache();
  await readAndCache(cache, path);
  await cache.get(path);
  let hasFired = false;
  void sleep(1).then(() => {
    hasFired = true;
  });
  for (let i = 0; i < 100_000 && !hasFired; i++) await cache.get(path);
  expect(hasFired).toBe(true);
});

test.each(["network", "slow"])("a hit on a %s mount makes no synchronous call", async (kind) => {
  const path = folderWith(["a"]).at("a");
  skipAhead(5000);
  const cache = new ReadCache();
  await readAndCache(cache, path);
  const stat = fs.promises.stat;
  const nfs = { ...fs.statfsSync(path), type: 0x6969 };
  if (kind === "network") vi.spyOn(fs.promises, "statfs").mockResolvedValue(nfs);
  else
    vi.spyOn(fs.promises, "stat").mockImplementation((...args) => stat(...args).finally(() => skipAhead(20)));
  const statSync = vi.spyOn(fs, "statSync");
  for (let i = 0; i < 5; i++) expect(await text(cache, path)).toBe("a");
  expect(statSync).not.toHaveBeenCalled();
});

test("whatever the order of writes, puts and reads, a hit is the file and the size holds", async () => {
  const { at } = folderWith();
  const step = fc.record({
    action: fc.constantFrom("write", "put", "read", "get", "invalidate"),
    name: fc.constantFrom("a", "b", "c"),
    content: fc.constantFrom("", "x", "y", "xxx", "yyy", "too long"),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 40 }), async (steps) => {
    const cache = new ReadCache({ maxBytes: 5 });
    for (const name of "abc") fs.writeFileSync(at(name), "x");
    for (const { action, name, content } of steps) {
      const path = at(name);
      if (action === "write") fs.writeFileSync(path, content);
      if (action === "put") cache.put(path, Buffer.from(content));
      if (action === "invalidate") cache.invalidate(path);
      if (action === "read") expect((await readAndCache(cache, path)).bytes).toEqual(fs.readFileSync(path));
      if (action === "get")
        expect([undefined, fs.readFileSync(path, "utf8")]).toContain(await text(cache, path));
      expect(cache.stats().bytes).toBeLessThanOrEqual(5);
    }
    cache.clear();
    expect(cache.stats().bytes).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("bad input gets an error that names it", () => {
  for (const maxBytes of [0, -1, Number.NaN, "1", null])
    expect(() => new ReadCache({ maxBytes })).toThrow(/maxBytes/);
  expect(() => new ReadCache({ ttlMs: -1 })).toThrow("ttlMs must be a number of at least 0, not -1");
  expect(() => new ReadCache().put("/a", "text")).toThrow(/bytes must be/);
  expect(() => new ReadCache().put("/a", Buffer.alloc(1), new Date("never"))).toThrow(/mtime must be/);
});
