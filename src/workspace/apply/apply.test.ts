import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { git, isRoot, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import type { Change } from "../../base/files/change.ts";
import { applyEffects } from "./apply.ts";
import { refreshGitIndex } from "./git-index.ts";
import { MAX_PATCH_BYTES } from "./patch.ts";
import { planChanges } from "./plan.ts";

const absent = { kind: "absent" } as const;
const dir = (mode = 0o755) => ({ kind: "dir", mode }) as const;
const link = (target: string) => ({ kind: "symlink", target }) as const;
const apply = (root: string, changes: Change[]) => applyEffects({ observations: [], changes }, { root });

describe("applyEffects", () => {
  it("only validates a step with no changes, and writes nowhere", async () => {
    const { base, at, step } = project({ a: "1" });
    const { view, apply } = step();
    await view.read("a");
    const before = snapshot(base);
    expect(await apply()).toEqual({ kind: "applied" });
    expect(snapshot(base)).toEqual(before);
    fs.chmodSync(at("a"), 0o755);
    expect(await apply()).toEqual({
      kind: "conflict",
      cause: "changed",
      path: at("a"),
      reason: "a has changed",
    });
  });

  it("turns every kind of thing into every other, whatever the order of the changes", async () => {
    const { root, file, changes } = project({
      f1: "",
      f2: "",
      "d1/x/y": "",
      "d2/x": "",
      l1: "-> real",
      l2: "-> f1",
      "real/in": "safe",
      "same/old": "",
    });
    const real = snapshot(root);
    const list = changes({
      f1: dir(),
      "f1/in": file("1", 0o600),
      f2: link("nowhere"),
      d1: file("2", 0o755),
      "d1/x": absent,
      "d1/x/y": absent,
      d2: link("real"),
      "d2/x": absent,
      l1: dir(0o555),
      "l1/in": file("3", 0o444),
      l2: file("4"),
      same: dir(0o500),
      "same/old": absent,
      "same/new": file("5"),
      never: absent,
    });
    expect(await apply(root, list.reverse())).toEqual({ kind: "applied" });
    expect(snapshot(root)).toEqual({
      f1: "755 folder",
      "f1/in": "600 1",
      f2: "-> nowhere",
      d1: "755 2",
      d2: "-> real",
      l1: "555 folder",
      "l1/in": "444 3",
      l2: "644 4",
      same: "500 folder",
      "same/new": "644 5",
      real: real.real,
      "real/in": real["real/in"],
    });
  });

  it("applies changes outside the project like any other", async () => {
    const { base, root, file, changes } = project();
    const list = changes({ "../home/.cache": dir(), "../home/.cache/id": file("1") });
    expect(await apply(root, list)).toEqual({ kind: "applied" });
    expect(snapshot(join(base, "home"))).toEqual({ ".cache": "755 folder", ".cache/id": "644 1" });
  });

  it("copies a large file byte for byte", async () => {
    const { root, at, file, changes } = project({ big: "" });
    const bytes = Buffer.alloc(3_000_001, "\xff\r\n\0x", "latin1");
    await apply(root, changes({ big: file(bytes), other: file("") }));
    expect(fs.readFileSync(at("big")).equals(bytes)).toBe(true);
  });

  it("dates files now, in the order in which they were written, but keeps a time set on purpose", async () => {
    const { root, at, file, changes } = project({ earlier: "" });
    const entries = { c: file(""), b: file(""), tie: file(""), a: file(""), kept: file("", 0o644, true) };
    const written = [1000, 1001, 1001, 1002, 1000.25];
    for (const [index, { blob }] of Object.values(entries).entries()) fs.utimesSync(blob, 0, written[index]);
    await apply(root, changes(entries));
    await apply(root, changes({ next: file("") }));
    put(root, { later: "" });
    const time = (name: string) => fs.statSync(at(name), { bigint: true }).mtimeNs;
    const times = ["earlier", "c", "b", "a", "next", "later"].map(time);
    expect([...new Set(times)].sort()).toEqual(times);
    expect([time("tie"), time("kept")]).toEqual([time("b"), 1_000_250_000_000n]);
  });

  it("writes a tool's edit in place, so that an open descriptor sees it", async () => {
    const { at, step } = project({ log: `${"x".repeat(9000)} and a long end` });
    const held = fs.openSync(at("log"), "r");
    const { view, recorder, apply } = step();
    await view.write("log", "first");
    await view.write("log", `${"x".repeat(9000)}!`);
    expect(structuredClone(recorder.effects())).toEqual(recorder.effects());
    expect(await apply()).toEqual({ kind: "applied" });
    expect(fs.readFileSync(held, "utf8")).toBe(`${"x".repeat(9000)}!`);
    fs.closeSync(held);
  });

  it("refuses to write a very large file in place", async () => {
    const { root, at, file, changes } = project({ big: "" });
    fs.truncateSync(at("big"), MAX_PATCH_BYTES + 1);
    const big = { ...file("small"), origin: { path: at("big"), real: at("big") } };
    expect(await apply(root, changes({ big }))).toMatchObject({
      reason: "big is too large to write in place",
    });
  });

  it("keeps a file's owner and group", async () => {
    const { root, at, file, changes } = project({ a: "" });
    const owner = isRoot
      ? { uid: 1234, gid: 5678 }
      : { uid: process.getuid(), gid: process.getgroups().at(-1) };
    fs.chownSync(at("a"), owner.uid, owner.gid);
    await apply(root, changes({ a: file("new") }));
    expect(fs.statSync(at("a"))).toMatchObject({ ...owner, size: 3 });
  });

  it("does not remove a folder that has gained a file", async () => {
    const { root, changes } = project({ "d/old": "", "d/new": "" });
    expect(await apply(root, changes({ d: absent, "d/old": absent }))).toMatchObject({
      reason: "d/new is new",
    });
    expect(fs.readdirSync(join(root, "d"))).toHaveLength(2);
  });

  it("does not write through a folder that has become a symlink, or part a hard link", async () => {
    const { root, at, file, changes } = project({ "real/sub/": "", d: "-> real", a: "" });
    fs.linkSync(at("a"), at("b"));
    const before = snapshot(root);
    expect(await apply(root, changes({ "d/sub/x": file("") }))).toMatchObject({ kind: "conflict" });
    expect(
      await apply(root, changes({ a: { ...file("1"), origin: { path: at("a"), real: at("a") } } })),
    ).toMatchObject({ reason: "a has other hard links" });
    expect(snapshot(root)).toEqual(before);
  });

  it("fails without throwing, changing anything or naming the overlay", async () => {
    const { root, at, file, changes } = project({ a: "" });
    const before = snapshot(root);
    const lost = file("");
    fs.rmSync(lost.blob);
    expect(await apply(root, changes({ a: file("1"), b: lost }))).toEqual({
      kind: "failed",
      reason: "could not apply the changes: ENOENT: no such file or directory",
    });
    vi.stubEnv("FORERUN_STATE_DIR", at("a/state"));
    expect(await apply(root, changes({ a: file("1") }))).toMatchObject({ kind: "failed" });
    expect(snapshot(root)).toEqual(before);
  });

  it("lets exactly one of several steps that edit the same file win", async () => {
    const { root, at, read, file, changes } = project();
    const observations = [{ path: at("a"), kind: "absent" } as const];
    const results = await Promise.all(
      ["0", "1", "2"].map((id) =>
        applyEffects({ observations, changes: changes({ a: file(id), b: file(id) }) }, { root }),
      ),
    );
    const winners = results.flatMap(({ kind }, id) => (kind === "applied" ? [String(id)] : []));
    expect([winners, winners]).toEqual([[read("a")], [read("b")]]);
  });
});

describe("in a git repository", () => {
  /** Commits for real, turns the difference into changes, and puts the repository back as it was. */
  function committed({ linked }: { linked: boolean }) {
    const { base, root, file } = project({ a: "1" });
    git(root, "init", "-b", "main");
    git(root, "add", "a");
    git(root, "commit", "-m", "first");
    const folder = linked ? join(base, "linked") : root;
    if (linked) git(root, "worktree", "add", folder);
    put(folder, { a: "2" });
    const gitFolder = join(root, ".git");
    fs.cpSync(gitFolder, join(base, "saved"), { recursive: true });
    const before = snapshot(gitFolder);
    git(folder, "commit", "-am", "second");
    const changes = Object.entries(snapshot(gitFolder))
      .filter(([name, now]) => before[name] !== now)
      .map(([name, now]) => {
        const path = join(gitFolder, name);
        const mode = Number.parseInt(now, 8);
        return {
          path,
          entry: fs.statSync(path).isFile() ? file(fs.readFileSync(path), mode, true) : dir(mode),
        };
      });
    fs.rmSync(gitFolder, { recursive: true });
    fs.renameSync(join(base, "saved"), gitFolder);
    return { folder, gitFolder, changes };
  }

  it.each([false, true])("applies a commit that git finds sound (linked worktree: %s)", async (linked) => {
    const { folder, gitFolder, changes } = committed({ linked });
    expect(await apply(folder, changes)).toEqual({ kind: "applied" });
    expect(git(folder, "log", "--format=%s")).toBe("second\nfirst\n");
    expect(git(folder, "fsck", "--strict") + git(folder, "status", "--porcelain")).toBe("");
    expect(Object.keys(snapshot(gitFolder)).filter((name) => /forerun|\.lock$/.test(name))).toEqual([]);
  });

  it("moves objects first and the branch last", async () => {
    const { gitFolder, changes } = committed({ linked: false });
    const { moves } = await planChanges(changes);
    const order = new Set(moves.map(({ path }) => path.slice(gitFolder.length + 1).split("/")[0]));
    expect([...order]).toEqual(["objects", "COMMIT_EDITMSG", "index", "logs", "refs"]);
  });

  it.each([
    ["index.lock", false],
    ["HEAD.lock", false],
    ["refs/heads/main.lock", false],
    ["worktrees/linked/index.lock", true],
  ])("is a conflict while git holds %s", async (lock, linked) => {
    const { folder, gitFolder, changes } = committed({ linked });
    put(gitFolder, { [lock]: "" });
    const before = snapshot(gitFolder);
    expect(await apply(folder, changes)).toMatchObject({ cause: "git-lock", path: join(gitFolder, lock) });
    expect(snapshot(gitFolder)).toEqual(before);
  });

  it("refreshes the index without running a hook, a filter or a monitor", async () => {
    const { base, root, at } = project({ a: "1", "b.dat": "2", ".gitattributes": "*.dat filter=Own.filter" });
    git(root, "init");
    git(root, "add", ".");
    const program = `#!/bin/sh\ntouch '${base}/ran'\n`;
    for (const path of [join(base, "program"), at(".git/hooks/post-index-change")]) {
      fs.writeFileSync(path, program, { mode: 0o755 });
    }
    for (const name of ["a", "b.dat"]) fs.utimesSync(at(name), 1000, 1000);
    expect(git(root, "diff-files", "--name-only")).toBe("a\nb.dat\n");
    const config = fs.readFileSync(at(".git/config"));
    for (const key of ["core.fsmonitor", "filter.Own.filter.clean", "filter.Own.filter.process"]) {
      git(root, "config", key, join(base, "program"));
    }
    git(root, "config", "filter.Own.filter.required", "true");
    await refreshGitIndex(root);
    expect(fs.existsSync(join(base, "ran"))).toBe(false);
    fs.writeFileSync(at(".git/config"), config);
    expect(git(root, "diff-files", "--name-only")).toBe("");
  });

  it("leaves a folder that is no repository alone", async () => {
    const { root } = project();
    await refreshGitIndex(root);
    expect(snapshot(root)).toEqual({});
  });
});
