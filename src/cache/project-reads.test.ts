import fs from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { folderWith, skipAhead, watchOpens } from "../../test/support/cache-folder.ts";
import { ProjectReads } from "./project-reads.ts";

afterEach(() => void vi.restoreAllMocks());

const allowAll = () => false;

test("a named file, and then its test, are hits", async () => {
  const { root, at } = folderWith(["src/a.ts", "src/a.test.ts"]);
  const reads = new ProjectReads({ root, isDenied: allowAll });
  reads.mention("Look at `src/a.ts`.");
  for (const name of ["src/a.ts", "src/a.test.ts"]) {
    await reads.drain();
    expect(`${await reads.read(at(name))}`).toBe(name);
  }
  await reads.stop();
  expect(reads.stats()).toMatchObject({ hits: 2, misses: 0, prefetches: { issued: 2, used: 2 } });
});

test("predicts seldom while nothing that it fetched is read, and fully again after a hit", async () => {
  const names = Array.from({ length: 200 }, (_, n) => `notes/n${n}.txt`);
  const { root, at } = folderWith(names);
  const reads = new ProjectReads({ root, isDenied: allowAll });
  const issuedFor = async (some) => {
    const before = reads.stats().prefetches.issued;
    for (const name of some) {
      reads.mention(`See ${name}`);
      await reads.drain();
    }
    return reads.stats().prefetches.issued - before;
  };
  expect([await issuedFor(names.slice(0, 50)), await issuedFor(names.slice(50, 150))]).toEqual([50, 5]);
  await reads.read(at(names[0]));
  await reads.drain();
  expect(await issuedFor(names.slice(150, 160))).toBe(10);
  await reads.stop();
});

test.each(["gone", "dir", "dir/a/b", "dir/a/", "gone/../dir/a", "loop", "a\0b", "x".repeat(300)])(
  "reading fails exactly as readFile does (%#)",
  async (name) => {
    const { root, at } = folderWith(["dir/a"]);
    fs.symlinkSync("loop", at("loop"));
    const reads = new ProjectReads({ root, isDenied: allowAll });
    await reads.read(at("dir/a"));
    const failure = (read) => read.catch((error) => ({ ...error, message: error.message }));
    const expected = await failure(fs.promises.readFile(`${root}/${name}`));
    expect(expected.code).toBeDefined();
    expect(await failure(reads.read(`${root}/${name}`))).toEqual(expected);
    await reads.stop();
  },
);

test.each(["project", "alias"])(
  "nothing denied or outside is opened or listed, from root %s",
  async (name) => {
    const inside = ["a.go", "ok.ts", ".env", "secret/key.pem"].map((file) => `project/${file}`);
    const { at } = folderWith([...inside, "out/b.ts", "out/a.test.ts", "project/a.ts", "project-2/c.ts"]);
    fs.symlinkSync("project", at("alias"));
    const links = { "a_test.go": ".env", "link.ts": "../out/b.ts", tests: "../out", open: "secret" };
    for (const [link, target] of Object.entries(links)) fs.symlinkSync(target, at(`project/${link}`));
    const root = at(name);
    const isDenied = (path) => path === `${root}/.env` || path.startsWith(`${root}/secret`);
    const reads = new ProjectReads({ root, isDenied });
    const opened = watchOpens();
    const readdir = vi.spyOn(fs.promises, "readdir");
    const asked = [`${root}/a.go`, `${root}/a.ts`, at("out/a.test.ts")];
    for (const path of asked) await reads.read(path);
    reads.mention(
      `.env key.pem secret/key.pem open/key.pem link.ts tests/b.ts ../out/b.ts ${at("project-2/c.ts")} ok.ts`,
    );
    await reads.drain();
    expect(opened).toEqual([...asked, `${root}/ok.ts`]);
    expect(new Set(readdir.mock.calls.map(([folder]) => folder))).toEqual(new Set([root]));
  },
);

test("a rule that throws denies", async () => {
  const { root } = folderWith(["a.ts"]);
  const reads = new ProjectReads({ root, isDenied: (path) => path !== root && JSON.parse("{") });
  reads.mention("a.ts");
  await reads.drain();
  expect(reads.stats().entries).toBe(0);
});

test("a huge text costs a bounded number of calls, none synchronous", async () => {
  const { root, at } = folderWith(["src/a.ts", "src/a.test.ts"]);
  const reads = new ProjectReads({ root, isDenied: allowAll });
  const spies = Object.keys(fs).flatMap((name) =>
    name.endsWith("Sync") && fs[name] ? vi.spyOn(fs, name) : [],
  );
  const realpath = vi.spyOn(fs.promises, "realpath");
  await reads.read(at("src/a.ts"));
  reads.mention(undefined);
  reads.mention(Array.from({ length: 200_000 }, (_, i) => `src/${i}.ts`).join(" "));
  await reads.drain();
  expect(reads.stats().prefetches.issued).toBe(1);
  expect(realpath.mock.calls.length).toBeLessThan(100);
  expect(spies.flatMap((spy) => spy.mock.calls)).toEqual([]);
});

test("a file made later is found by its name once the index is renewed", async () => {
  const { root, at } = folderWith(["src/a.ts"]);
  skipAhead(0);
  const reads = new ProjectReads({ root, isDenied: allowAll });
  reads.mention("b.ts");
  await reads.drain();
  fs.writeFileSync(at("src/b.ts"), "b");
  skipAhead(301_000);
  reads.mention("b.ts");
  await reads.drain();
  expect(reads.stats().entries).toBe(1);
});

test("after stop it reads but does not prefetch", async () => {
  const { root, at } = folderWith(["a.go", "a_test.go", "b.go"]);
  const reads = new ProjectReads({ root, isDenied: allowAll });
  reads.mention("b.go");
  await reads.stop();
  reads.mention("b.go");
  expect(`${await reads.read(at("a.go"))}`).toBe("a.go");
  await reads.drain();
  expect(reads.stats().entries).toBe(1);
});
