import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { type Files, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import { nextTurn } from "../../base/clock.ts";
import type { Entry } from "../../base/files/change.ts";
import { Scratch } from "../../overlay/scratch.ts";
import { leastLiveMs } from "./cost.ts";
import { Prepared } from "./prepared.ts";

const dir = (mode = 0o755) => ({ kind: "dir", mode }) as const;

function setUp(files: Files = {}) {
  const made = project(files);
  const { root, base, file, step, changes, overlay } = made;
  /** As many files as make building ahead worth while. */
  const many = (folder: string, count = 60) =>
    Object.fromEntries(Array.from({ length: count }, (_, at) => [join(folder, `f${at}`), file(`${at}`)]));
  const prepare = (entries: Record<string, Entry>, liveMs = 0, scratch = overlay.scratch) => {
    const { recorder } = step();
    for (const { path, entry } of changes(entries)) recorder.change(path, entry);
    const prepared = new Prepared(recorder.effects(), liveMs, { root, scratch });
    onTestFinished(() => prepared.discard());
    return prepared;
  };
  const scratchInodes = () =>
    fs
      .readdirSync(join(base, "scratch"), { recursive: true })
      .map((name) => fs.lstatSync(join(base, "scratch", name)).ino);
  /** Applies, and says whether `name` is a file that was there in the scratch folder beforehand. */
  const isRenamed = async (prepared: Prepared, name: string) => {
    await prepared.settled;
    const inodes = scratchInodes();
    expect(await prepared.apply()).toEqual({ kind: "applied" });
    return inodes.includes(fs.lstatSync(made.at(name)).ino);
  };
  return { ...made, many, prepare, isRenamed, scratchInodes };
}

describe("a step that is built ahead", () => {
  it("leaves the project untouched until it is applied, and is then renamed into place", async () => {
    const { root, at, file, many, prepare, isRenamed } = setUp({ old: "1", link: "-> old", edited: "1" });
    const [before, times] = [snapshot(root), fs.statSync(root, { bigint: true }).ctimeNs];
    const twin = file("twin");
    const prepared = prepare({
      out: dir(0o555),
      ...many("out"),
      "out/in": dir(0o500),
      "out/in/run": file("#!", 0o755),
      "out/link": { kind: "symlink", target: "../edited" },
      "out/twin": twin,
      twin,
      old: file("2", 0o600),
      link: dir(),
      "link/a": file("3"),
      edited: { ...file("4"), origin: { path: at("edited"), real: at("edited") } },
    });
    await prepared.settled;
    expect([snapshot(root), fs.statSync(root, { bigint: true }).ctimeNs]).toEqual([before, times]);
    expect(await isRenamed(prepared, "out/f7")).toBe(true);
    const after = Object.entries(snapshot(root));
    expect(after.filter(([name]) => name.startsWith("out/f"))).toHaveLength(60);
    expect(Object.fromEntries(after.filter(([name]) => !name.startsWith("out/f")))).toEqual({
      out: "555 folder",
      "out/in": "500 folder",
      "out/in/run": "755 #!",
      "out/link": "-> ../edited",
      "out/twin": "644 twin",
      twin: "644 twin",
      old: "600 2",
      link: "755 folder",
      "link/a": "644 3",
      edited: "644 4",
    });
    expect(["twin", "out/f7"].map((name) => fs.statSync(at(name)).nlink)).toEqual([2, 1]);
    expect(fs.readFileSync(twin.blob, "utf8")).toBe("twin");
  });

  it("is dated when it is applied, in its order, except for a time set on purpose", async () => {
    const { root, at, file, many, prepare, isRenamed } = setUp({ target: "" });
    const [second, first, kept] = [file(""), file(""), file("", 0o644, true)];
    for (const [index, { blob }] of [first, second, kept].entries()) fs.utimesSync(blob, 0, 1000 + index);
    fs.utimesSync(at("target"), 0, 500);
    const link = { kind: "symlink", target: "../target" } as const;
    const prepared = prepare({
      out: dir(),
      ...many("out"),
      "out/a": second,
      z: first,
      "out/k": kept,
      "out/l": link,
    });
    await prepared.settled;
    put(root, { meanwhile: "" });
    expect(await isRenamed(prepared, "z")).toBe(true);
    const time = (name: string) => fs.lstatSync(at(name), { bigint: true }).mtimeNs;
    const times = ["meanwhile", "out/l", "z", "out/a", "out/f0", "out"].map(time);
    expect([...new Set(times)].sort()).toEqual(times);
    expect(["out/k", "target"].map(time)).toEqual([1002n * 10n ** 9n, 500n * 10n ** 9n]);
  });

  it("may go into a folder that an earlier step makes", async () => {
    const { many, prepare, isRenamed } = setUp();
    const [first, second] = [prepare({ a: dir() }), prepare({ "a/b": dir(), ...many("a/b") })];
    await second.settled;
    expect(await first.apply()).toEqual({ kind: "applied" });
    expect(await isRenamed(second, "a/b/f0")).toBe(true);
  });

  it("is a conflict if its folder has appeared, and applies whole once that has gone", async () => {
    const { root, at, many, prepare } = setUp();
    const prepared = prepare({ out: dir(), ...many("out") });
    await prepared.settled;
    fs.mkdirSync(at("out"));
    expect(await prepared.apply()).toMatchObject({ kind: "conflict", path: at("out") });
    expect(snapshot(root)).toEqual({ out: "755 folder" });
    fs.rmdirSync(at("out"));
    expect(await prepared.apply()).toEqual({ kind: "applied" });
    expect(fs.readdirSync(at("out"))).toHaveLength(60);
  });

  it("keeps a hard link between a new folder and one that could not be built ahead", async () => {
    const { at, file, many, prepare } = setUp({ from: "moved" });
    const twin = file("twin");
    const moved = { ...file("moved"), origin: { path: at("from"), real: at("from") } };
    const entries = { a: dir(), ...many("a"), "a/t": twin, b: dir(), "b/t": twin, "b/to": moved };
    expect(await prepare({ ...entries, from: { kind: "absent" } }).apply()).toEqual({ kind: "applied" });
    expect(fs.statSync(at("a/t")).ino).toBe(fs.statSync(at("b/t")).ino);
  });

  it("arrives whole if it is discarded while it is being applied", async () => {
    const { root, at, many, prepare } = setUp();
    const prepared = prepare({ out: dir(), ...many("out") });
    await prepared.settled;
    // With its folder changed, the apply has to wait for `ls`.
    put(root, { saved: "" });
    const applying = prepared.apply();
    await nextTurn();
    await prepared.discard();
    expect(fs.readdirSync(at("out"))).toHaveLength(60);
    expect(await applying).toEqual({ kind: "applied" });
  });

  it.each([true, false])("leaves nothing when it is discarded (built: %s)", async (isBuilt) => {
    const { many, prepare, scratchInodes } = setUp();
    const entries = { out: dir(), ...many("out") };
    const before = scratchInodes();
    const prepared = prepare(entries);
    if (isBuilt) await prepared.settled;
    await prepared.discard();
    expect(scratchInodes()).toEqual(before);
  });
});

describe("a step is built at its place after all", () => {
  // user::rwx, group::r-x, other::---, as the kernel stores a default access list.
  const DEFAULT_ACL = `import os, struct, sys
entries = b"".join(struct.pack("<HHi", tag, rights, -1) for tag, rights in ((1, 7), (4, 5), (32, 0)))
os.setxattr(sys.argv[1], "system.posix_acl_default", struct.pack("<I", 2) + entries)`;
  const passOn = {
    "its group": (folder: string) => fs.chmodSync(folder, 0o2755),
    "an access list": (folder: string) => execFileSync("python3", ["-c", DEFAULT_ACL, folder]),
  };

  it.each(Object.entries(passOn))("if the folder passes on %s", async (_, change) => {
    const { root, many, prepare, isRenamed } = setUp();
    change(root);
    expect(await isRenamed(prepare({ out: dir(), ...many("out") }), "out/f0")).toBe(false);
  });

  it("if the folder gets an access list while the user reads, and then a new file", async () => {
    const { root, many, prepare, isRenamed } = setUp();
    const prepared = prepare({ out: dir(), ...many("out") });
    await prepared.settled;
    passOn["an access list"](root);
    put(root, { saved: "" });
    expect(await isRenamed(prepared, "out/f0")).toBe(false);
  });

  it("if the host makes its folder in an earlier step's place, with an access list", async () => {
    const { at, many, prepare, isRenamed } = setUp();
    prepare({ a: dir() });
    const prepared = prepare({ "a/b": dir(), ...many("a/b") });
    await prepared.settled;
    fs.mkdirSync(at("a"));
    passOn["an access list"](at("a"));
    expect(await isRenamed(prepared, "a/b/f0")).toBe(false);
  });

  it("if the scratch folder is on another file system", async () => {
    const { at, many, prepare } = setUp();
    const entries = { out: dir(), ...many("out") };
    const elsewhere = fs.mkdtempSync("/dev/shm/forerun-test-");
    onTestFinished(() => fs.rmSync(elsewhere, { recursive: true }));
    vi.stubEnv("FORERUN_SCRATCH_DIR", elsewhere);
    const scratch = new Scratch();
    expect(await prepare(entries, 0, scratch).apply()).toEqual({ kind: "applied" });
    expect(fs.readdirSync(at("out"))).toHaveLength(60);
    await scratch.remove();
  });
});

describe("a sparse file", () => {
  function sparse(entry: { blob: string }, size: number) {
    const blob = fs.openSync(entry.blob, "r+");
    for (const position of [5000, size >> 1]) fs.writeSync(blob, "data", position);
    fs.ftruncateSync(blob, size);
    fs.closeSync(blob);
    return entry;
  }

  it.each([100_000, 8_000_001])("of %i bytes keeps its holes", async (size) => {
    const { at, file, prepare } = setUp();
    const entry = sparse(file(""), size);
    expect(await prepare({ disk: entry }).apply()).toEqual({ kind: "applied" });
    expect(fs.readFileSync(at("disk")).equals(fs.readFileSync(entry.blob))).toBe(true);
    expect(fs.statSync(at("disk")).blocks).toBe(fs.statSync(entry.blob).blocks);
  });

  it("is not made of a file that is full of zeros", async () => {
    const { at, file, prepare } = setUp();
    await prepare({ zeros: file(Buffer.alloc(1 << 20)) }).apply();
    expect(fs.statSync(at("zeros")).blocks * 512).toBeGreaterThanOrEqual(1 << 20);
  });

  it("is not filled by a write in place", async () => {
    const { at, file, prepare } = setUp({ disk: "old" });
    const disk = { ...sparse(file(""), 100_000), origin: { path: at("disk"), real: at("disk") } };
    expect(await prepare({ disk }).apply()).toMatchObject({
      reason: "disk has holes that writing in place would fill",
    });
  });
});

describe("running live is quicker", () => {
  it("only if applying costs more than the step and all that would be lost with it", async () => {
    const { file, prepare } = setUp();
    const entry = file("");
    const flat = (name: string) =>
      Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [name + at, entry]));
    const [quick, slow] = [prepare(flat("a"), 10), prepare(flat("b"), 600_000)];
    await Promise.all([quick.settled, slow.settled]);
    const verdicts = [
      quick.isQuickerLive(0),
      quick.isQuickerLive(600_000),
      slow.isQuickerLive(0),
      // What is at stake is as dear to apply as it is to run.
      quick.isQuickerLive(100, [prepare(flat("c"), 100)]),
    ];
    expect(await Promise.all(verdicts)).toEqual([true, false, false, true]);
  });

  it.each([
    // The estimates for a `cargo test` that takes two seconds live.
    { liveMs: 1570, tracingMs: 8460, isQuicker: false },
    { liveMs: 0, tracingMs: 10_000, isQuicker: false },
    { liveMs: 100, tracingMs: 600, isQuicker: true },
  ])("$isQuicker with $liveMs ms live and $tracingMs ms of tracing", async (row) => {
    const { file, prepare } = setUp();
    const { blob } = file("");
    // Files that take their time from another are not built ahead, so the machine's speed plays no part.
    const entry = { kind: "file", blob, mode: 0o644, keepMtime: true, timeOf: blob } as const;
    const files = Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`f${at}`, entry]));
    expect(await prepare(files, leastLiveMs(row.liveMs, row.tracingMs)).isQuickerLive(0)).toBe(row.isQuicker);
  });

  it("never for a small step, or for a new folder that has been built", async () => {
    const { file, prepare } = setUp();
    const entry = file("");
    const content = Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`out/${at}`, entry]));
    const folder = prepare({ out: dir(), ...content });
    expect(await folder.isQuickerLive(0)).toBe(true);
    await folder.settled;
    expect([await folder.isQuickerLive(0), await prepare({ a: entry }).isQuickerLive(0)]).toEqual([
      false,
      false,
    ]);
  });
});
