import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { isRoot, put, snapshot } from "../../test/support/overlay-project.ts";
import { textOf, undoable } from "../../test/support/overlay-undo.ts";
import { KEEP_MS, MAX_STEP_BYTES, tooLargeToUndo } from "../workspace/undo/limits.ts";
import { UndoLog } from "../workspace/undo/log.ts";
import { entryFolders, sweepUndo } from "../workspace/undo/store.ts";
import { undo } from "./undo.ts";

const absent = { kind: "absent" } as const;
const FILES = {
  "a.txt": "old a\r\n",
  "é latin.txt": Buffer.from([0xe9, 0xff, 0]),
  "dir/one": "",
  "dir/two": "",
  "dir/empty/": "",
  "dir/link": "-> ../a.txt",
};

function stateOnAnotherMount() {
  const folder = fs.mkdtempSync("/dev/shm/forerun-test-");
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  vi.stubEnv("FORERUN_STATE_DIR", folder);
}

describe.each(["the same", "another"])("with the state folder on %s mount", (mount) => {
  it
    .skipIf(mount === "another" && process.platform !== "linux")
    .each([
      [["echo new > a.txt"]],
      [["rm a.txt"]],
      [["echo new > b; mv b a.txt"]],
      [["mkdir -p x/y; echo 1 > x/y/z"]],
      [["rm -r dir é*; echo now a file > dir"]],
      [["chmod 755 a.txt; chmod 700 dir; ln -sfn nowhere dir/link"]],
      [["mkdir locked; touch locked/x; chmod 555 locked"]],
      [["chmod 444 a.txt", "rm -f a.txt"]],
      [["mv dir moved; mv a.txt b.txt; echo more >> b.txt"]],
      [["mv a.txt t; mv é* a.txt; mv t 'é latin.txt'"]],
      [["mv a.txt b", "mv b c", "echo 1 > c", "rm c"]],
      [["echo 1 > a.txt", "echo 2 > a.txt", "rm -r dir", "mkdir dir; echo 3 > dir/one"]],
    ])("puts back %j", async (scripts) => {
    const { root, at, tab, undone } = undoable(FILES);
    if (mount === "another") stateOnAnotherMount();
    const before = snapshot(root);
    await tab(...scripts);
    expect(snapshot(root)).not.toEqual(before);
    await undone();
    expect(snapshot(root)).toEqual(before);
    expect(fs.statSync(at("dir/one")).nlink).toBe(1);
    expect(entryFolders()).toEqual([]);
  });
});

it("says what it will do, and does nothing until it is confirmed", async () => {
  const { root, log, apply, changesOf } = undoable(FILES);
  log.begin("tidy\u001b[2J up");
  await apply(await changesOf("rm -r dir; echo 1 > a.txt; echo 2 > new"));
  log.ranLive("git push");
  log.end();
  log.ranLive("a call of a later turn");
  const after = snapshot(root);
  expect((await undo(log)).lines.map(({ text }) => text)).toEqual([
    'Undoing "tidy up" will:',
    "    restore a.txt",
    "    bring back dir (a folder with 3 files)",
    "    remove new",
    "These calls ran live, and are beyond undo:",
    "    git push",
    "The conversation is not rewound: tell the model what you undid.",
  ]);
  expect(snapshot(root)).toEqual(after);
});

it("goes back one Tab at a time, and stops at one that only ran live", async () => {
  const { log, read, tab, undone, refused } = undoable({ a: "0\n" });
  await tab("echo 1 > a");
  log.begin("deploy");
  log.ranLive("./deploy.sh");
  log.begin("a Tab that only read");
  await tab("echo 2 > a");
  await undone();
  expect(read("a")).toBe("1\n");
  expect(await refused()).toMatch(/Nothing to put back for "deploy".*\.\/deploy\.sh.*Undo again/s);
  await undone();
  expect(read("a")).toBe("0\n");
  expect(await refused()).toMatch(/^Nothing to undo/);
});

describe("refuses, naming the file,", () => {
  it.each([
    ["echo 1 > a.txt; rm dir/one", "echo mine > a.txt", "a.txt has changed since"],
    ["echo 1 > a.txt", "chmod 700 a.txt", "a.txt has changed since"],
    ["rm a.txt", "echo mine > a.txt", "a.txt has changed since"],
    ["mv a.txt b.txt", "echo mine >> b.txt", "b.txt has changed since"],
    ["mkdir made; touch made/x", "touch made/mine", "made/mine is new"],
    ["echo 1 > a.txt", "echo pages > a.txt-wal", "a.txt has changed since"],
    ["echo pages > a.txt-wal", "cat a.txt-wal >> a.txt; rm a.txt-wal", "a.txt has changed since"],
    ["rm dir/one", "rm -r dir", "dir has changed since"],
  ])("after `%s` and then `%s`", async (script, later, words) => {
    const { sh, tab, refused } = undoable(FILES);
    await tab(script);
    sh(later);
    expect(await refused()).toContain(words);
  });

  it("a change that came between two of the steps", async () => {
    const { sh, tab, apply, changesOf, refused } = undoable(FILES);
    await tab("echo 1 > a.txt");
    sh("echo mine >> a.txt");
    await apply(await changesOf("echo 2 >> a.txt"));
    expect(await refused()).toContain("a.txt has changed since");
  });

  it("a change that came after the question", async () => {
    const { root, log, sh, tab } = undoable(FILES);
    await tab("echo 1 > a.txt; rm -r dir");
    const { confirm } = await undo(log);
    sh("echo mine > a.txt");
    const before = snapshot(root);
    expect(textOf(await confirm())).toContain("a.txt has changed since");
    expect(snapshot(root)).toEqual(before);
  });
});

it("does not undo a newer Tab than the one that it showed", async () => {
  const { log, read, tab } = undoable(FILES);
  await tab("echo 1 > a.txt");
  const { confirm } = await undo(log);
  await tab("echo 2 > a.txt");
  expect(textOf(await confirm())).toMatch(/^Nothing was undone/);
  expect(read("a.txt")).toBe("2\n");
});

it("covers an edit that the host makes itself, even otherwise than predicted", async () => {
  const { root, log, file, changes, undone } = undoable(FILES);
  const before = snapshot(root);
  log.begin("edit");
  const predicted = file("predicted");
  await log.expect(changes({ "a.txt": predicted, new: { kind: "dir", mode: 0o755 }, "new/b": file("b") }));
  fs.rmSync(predicted.blob);
  put(root, { "a.txt": "the host's own", "new/b": "b" });
  await log.confirm();
  await undone();
  expect(snapshot(root)).toEqual(before);
});

it("leaves a cache that has changed since, and restores the rest, outside the project too", async () => {
  const { base, root, log, file, changes, apply, undone } = undoable({ a: "0" });
  const home = join(base, "home");
  put(home, { notes: "mine", ".cache/x": "0", ".cache/y": "0" });
  log.begin("run");
  await apply(
    changes({
      a: file("1"),
      pkg: { kind: "dir", mode: 0o755 },
      "pkg/m.py": file(""),
      "../home/notes": absent,
      "../home/.cache/x": file("1"),
      "../home/.cache/y": file("1"),
    }),
  );
  put(home, { ".cache/x": "2" });
  put(root, { "pkg/__pycache__/m.pyc": "" });
  expect(await undone()).toContain("stay as they are");
  const read = (name: string) => fs.readFileSync(join(home, name), "utf8");
  expect(["notes", ".cache/x", ".cache/y"].map(read)).toEqual(["mine", "2", "1"]);
  expect(Object.keys(snapshot(root))).toEqual(["a", "pkg", "pkg/__pycache__", "pkg/__pycache__/m.pyc"]);
});

it.each([
  ["src", "echo 1 > src; sh build.sh", "now"],
  ["ignored", "echo 1 > ignored", "now"],
  ["main.c", "sh build.sh", "now"],
  ["app", "echo 1 > src; sh build.sh", "as it was"],
  ["api.go", "sh build.sh", "as it was"],
  ["ignored", "sh other.sh", "as it was"],
  ["app", "rm app", "as it was"],
])("dates %s, after `%s`, %s, so that a build finds what is stale", async (name, script, when) => {
  const { at, sh, tab, undone } = undoable({
    ...{ src: "0", ignored: "0", app: "0", "main.c": "0", "api.go": "// DO NOT EDIT" },
    ".gitignore": "ignored",
    "build.sh": "echo 2 | tee app main.c api.go",
    "other.sh": "echo 2 > ignored",
  });
  sh(`git init -q; touch -t 200101010000 ${name}`);
  const time = (file: string) => fs.statSync(at(file), { bigint: true }).mtimeNs;
  const old = time(name);
  await tab(script);
  sh("touch built-since");
  await undone();
  if (when === "now") expect(time(name)).toBeGreaterThan(time("built-since"));
  else expect(time(name)).toBe(old);
});

it.each([
  ["dist", "dist", true],
  ["dist", "nothing", false],
  ["uploads", "uploads", false],
])("with %s written again since, and %s ignored, goes ahead: %s", async (folder, ignored, goesAhead) => {
  const { sh, read, tab, undone, refused } = undoable({
    src: "0",
    [`${folder}/x`]: "0",
    ".gitignore": ignored,
  });
  sh("git init -q");
  await tab(`printf 1 > src; cp src ${folder}/x`);
  sh(`printf 2 > ${folder}/x`);
  expect(await (goesAhead ? undone() : refused())).toContain(folder);
  expect([read("src"), read(`${folder}/x`)]).toEqual([goesAhead ? "0" : "1", "2"]);
});

it("brings a folder back as old as it was", async () => {
  const { sh, tab, undone } = undoable({ "runs/old/log": "", "runs/new/log": "" });
  sh("touch -t 200101010000 runs/old; touch -t 200201010000 runs/new");
  await tab("rm -r runs/old");
  await undone();
  expect(sh("ls -t runs")).toBe("new\nold\n");
});

it("keeps no link to a file that lives on under another name", async () => {
  const { at, sh, read, tab, undone } = undoable({ a: "0", c: "0" });
  sh("ln a b");
  await tab("rm b; mv c d");
  expect(["a", "d"].map((name) => fs.statSync(at(name)).nlink)).toEqual([1, 1]);
  sh("echo 1 > a");
  await undone();
  expect(read("b")).toBe("0");
});

it.runIf(isRoot)("gives a file back to its owner", async () => {
  const { at, tab, undone } = undoable({ a: "0" });
  fs.chownSync(at("a"), 1234, 5678);
  await tab("rm a");
  await undone();
  expect(fs.statSync(at("a"))).toMatchObject({ uid: 1234, gid: 5678 });
});

describe("in a git repository", () => {
  const STATE =
    "git for-each-ref; git reflog --all; git status --porcelain -b; git ls-files -s; git stash list";

  function repository() {
    const made = undoable({ a: "1", b: "1" });
    made.sh("git init -qb main; git add .; git commit -qm first; echo 2 > a; echo 2 > b; git add b");
    return made;
  }

  it.each([
    [["git commit -qam second"]],
    [["git add a", "git commit -qm second", "git tag v1"]],
    [["git switch -qc feature/x; git commit -qam second"]],
    [["git commit -q --amend -m reworded"]],
    [["git reset -q --hard"]],
    [["git stash -q"]],
    [["git commit -qam second; git gc -q"]],
    [["rm -rf .git"]],
  ])("puts back %j, also after git has refreshed its index", async (scripts) => {
    const { sh, tab, undone } = repository();
    const before = sh(STATE);
    await tab(...scripts);
    sh("touch -t 200101010000 a b; git status || true");
    await undone();
    expect(sh(STATE)).toBe(before);
    expect(sh("git fsck --strict --no-dangling")).toBe("");
  });

  it("names the branch, and leaves the commit's objects", async () => {
    const { sh, tab, undone } = repository();
    await tab("git commit -qam second");
    const commit = sh("git rev-parse HEAD").trim();
    expect(await undone()).toContain("put the branch main back on its earlier commit");
    expect(sh(`git show ${commit}:a`)).toBe("2\n");
  });

  it("refuses to unstage what the first commit has taken since", async () => {
    const { sh, tab, refused } = undoable({ a: "1" });
    sh("git init -q");
    await tab("git add a");
    sh("git commit -qm first");
    expect(await refused()).toContain("there is a later commit");
  });

  it("removes a repository that the Tab made", async () => {
    const { root, tab, undone } = undoable({ a: "1" });
    await tab("git init -q", "git add .; git commit -qm first");
    await undone();
    expect(fs.readdirSync(root)).toEqual(["a"]);
  });

  it.each([
    ["git commit -qam second", "git commit -q --allow-empty -m third", "refs/heads/main has changed since"],
    ["git add a", "git commit -qm second", "there is a later commit"],
    ["git commit -qam second", "echo 3 > a; git add a", "index has changed since"],
    ["git rm -qf b", "git gc -q --prune=now", "no longer has all the objects"],
  ])("refuses `%s` after `%s`", async (script, later, words) => {
    const { sh, tab, refused } = repository();
    sh("git pack-refs --all");
    await tab(script);
    sh(later);
    expect(await refused()).toContain(words);
  });
});

describe("the copies", () => {
  it("serve a later conversation in the project, but not one that is open beside theirs", async () => {
    const { base, root, log, read, tab, undone, refused } = undoable({ a: "0" });
    await tab("rm a");
    expect(await refused(new UndoLog(root))).toMatch(/^Nothing to undo/);
    log.close();
    expect(await refused(new UndoLog(join(base, "home")))).toMatch(/^Nothing to undo/);
    expect(await undone(new UndoLog(root))).toContain("from an earlier conversation");
    expect(read("a")).toBe("0");
  });

  it("are private, and go after a day", async () => {
    const { base, tab, refused } = undoable({ a: "0" });
    await tab("rm a");
    await sweepUndo();
    const folders = [join(base, "state/undo"), ...entryFolders()];
    expect(folders.map((folder) => fs.statSync(folder).mode & 0o777)).toEqual([0o700, 0o700]);
    vi.setSystemTime(Date.now() + KEEP_MS + 1000);
    onTestFinished(() => void vi.useRealTimers());
    expect(await refused()).toMatch(/^Nothing to undo/);
    await sweepUndo();
    expect(entryFolders()).toEqual([]);
  });

  it("go oldest first beyond the total size", async () => {
    const { at, log, changes, apply } = undoable({ a: "", b: "", c: "" });
    for (const name of ["a", "b", "c"]) {
      fs.truncateSync(at(name), MAX_STEP_BYTES);
      log.begin(name);
      await apply(changes({ [name]: absent }));
    }
    const newest = entryFolders().slice(0, 2);
    await sweepUndo();
    expect(entryFolders()).toEqual(newest);
  });

  it("are not made of a step that is too large, as was said beforehand", async () => {
    const { root, at, log, changes, apply, refused } = undoable({ big: "", small: "1" });
    fs.truncateSync(at("big"), MAX_STEP_BYTES + 1);
    expect(await tooLargeToUndo(changes({ small: absent }), root)).toBe(false);
    expect(await tooLargeToUndo(changes({ big: absent }), root)).toBe(true);
    log.begin("clean");
    await apply(changes({ big: absent }));
    expect(await refused()).toMatch(/big was not saved.*too large to undo/);
  });

  it.each([
    ['{"version":2}', "a newer forerun wrote its record"],
    ['{"version":', "its record is damaged"],
  ])("are left alone with the record %s", async (content, words) => {
    const { root, tab, refused } = undoable({ a: "0" });
    await tab("rm a");
    fs.writeFileSync(join(entryFolders()[0], "entry.json"), content);
    expect(await refused(new UndoLog(root))).toContain(words);
  });
});
