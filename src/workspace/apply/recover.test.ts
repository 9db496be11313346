import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { absent, FILES, journals, recoverAfter, setUp, was } from "../../../test/support/overlay-crashes.ts";
import { git, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import { digestOfFile } from "../../overlay/observation.ts";
import { applyEffects } from "./apply.ts";
import { recover } from "./recover.ts";

describe("recover", () => {
  it.each([
    ["an edit of a file that was replaced", "a.txt"],
    ["an edit of a file that was written in place", "log.txt"],
    ["an edit of a file that was not reached", ".git/refs/heads/main"],
    ["a file in place of one that was removed", "gone.txt"],
    ["a file in a folder that was made", "made/mine"],
    ["a commit", ".git/logs/HEAD"],
  ])("leaves a half-applied step as it is after %s, and says so", async (_, name) => {
    const { clean, killedAt } = setUp();
    const job = await killedAt((await clean()).moveTo("main"));
    put(job.root, { [name]: "mine!" });
    const theirs = Object.entries(snapshot(job.root)).filter(([path]) => !/forerun|\.lock$/.test(path));
    const lines = await recoverAfter(job);
    expect(snapshot(job.root)).toEqual(Object.fromEntries(theirs));
    expect(journals(job)).toEqual([]);
    expect(lines).toEqual([
      expect.stringMatching(/^Left an interrupted change to .* as it is: you have edited or committed since/),
      "It did not reach .git/refs/heads/main.",
      expect.stringContaining(`What it replaced is in ${job.state}`),
    ]);
    const saved = join(lines[2].slice(lines[2].indexOf("/"), -1), job.root);
    expect(fs.readFileSync(join(saved, "was-folder/inner"), "utf8")).toBe("inner");
  });

  it("leaves a half-applied step that real git has committed", async () => {
    const { clean, job, run } = setUp((file) => ({
      "a.txt": { ...file("new a"), ...was("a.txt") },
      "b.txt": file("new b"),
    }));
    const killed = job({ kind: "kill", at: (await clean()).moveTo("b.txt") });
    fs.rmSync(join(killed.root, ".git"), { recursive: true });
    git(killed.root, "init");
    git(killed.root, "add", ".");
    git(killed.root, "commit", "-m", "first");
    expect(await run([killed])).toBe("killed");
    git(killed.root, "commit", "-am", "on top");
    expect((await recoverAfter(killed))[1]).toBe("It did not reach b.txt.");
    expect(git(killed.root, "status", "--porcelain")).toBe("");
    expect(git(killed.root, "show", "HEAD:a.txt")).toBe("new a");
  });

  it.each([1, 2])("undoes a step from a version %i journal", async (version) => {
    const { job, killedAt } = setUp();
    const { root } = job();
    const before = snapshot(root);
    const dead = await killedAt(8);
    const [file] = journals(dead);
    fs.rmSync(file);
    // As these versions left things when they were killed after the first of two overwrites.
    const id = "0123456789ab";
    fs.renameSync(join(root, "a.txt"), join(root, `.forerun-${id}-0.old`));
    put(root, { "a.txt": "new a", [`.forerun-${id}-1.new`]: "new b" });
    fs.chmodSync(join(root, "a.txt"), 0o644);
    const sha = (text: string) => createHash("sha256").update(text).digest("hex");
    const moves = ["a", "b"].map((name) => {
      const path = join(root, `${name}.txt`);
      const fingerprint = sha(JSON.stringify([path, "file", 0o644, false, sha(`new ${name}`)]));
      return { path, displaces: true, places: true, overwrites: true, fingerprint, isGitObject: false };
    });
    const base64 = (text: string) => Buffer.from(text).toString("base64");
    const mode = fs.statSync(join(root, "log.txt")).mode & 0o777;
    const bytes = { offset: 0, head: sha(""), from: base64(FILES["log.txt"]), to: base64("new log") };
    const patch = { path: join(root, "log.txt"), mode: { from: mode, to: mode }, mtime: "1000000000", bytes };
    if (version === 2) put(root, { "log.txt": "new log" });
    const record = {
      version,
      id,
      root,
      moves,
      modes: [],
      locks: [],
      patches: version === 2 ? [patch] : undefined,
    };
    fs.writeFileSync(file.replace(/\w+\.\w+$/, `${id}.moving`), JSON.stringify(record));
    expect(await recoverAfter(dead)).toEqual([
      expect.stringMatching(/^Undid an interrupted change to .*a.txt, b.txt/),
    ]);
    expect(snapshot(root)).toEqual(before);
  });

  it("keeps git objects, which git may have used since, and a lock that is git's own", async () => {
    const { clean, killedAt } = setUp((file) => ({
      ".git/objects/ab": file("x"),
      ".git/refs/heads/main": file("y"),
    }));
    const job = await killedAt((await clean()).moveTo("main"));
    fs.rmSync(join(job.root, ".git/refs/heads/main.lock"));
    put(job.root, { ".git/refs/heads/main.lock": "git's" });
    await recoverAfter(job);
    expect(Object.keys(snapshot(job.root))).toEqual(
      expect.arrayContaining([".git/objects/ab", ".git/refs/heads/main.lock"]),
    );
  });

  it.each([
    ['{"version":1,"id":', "it is damaged"],
    ['{"version":1}', "it is damaged"],
    ['{"version":4}', "a newer forerun wrote it"],
  ])("reports and leaves the journal %s", async (content, why) => {
    const { killedAt } = setUp();
    const job = await killedAt(8);
    const [file] = journals(job);
    fs.writeFileSync(file, content);
    const tree = snapshot(job.root);
    expect(await recoverAfter(job)).toEqual([`Left the journal ${file} alone: ${why}.`]);
    expect(journals(job)).toEqual([file]);
    expect(snapshot(job.root)).toEqual(tree);
  });

  it("acts once when two processes start together", async () => {
    const { clean, killedAt } = setUp();
    const { before, moveTo } = await clean();
    const job = await killedAt(moveTo("main"));
    expect((await Promise.all([recoverAfter(job), recoverAfter(job)])).flat()).toHaveLength(1);
    expect(snapshot(job.root)).toEqual(before);
  });

  it("says nothing and makes nothing where forerun has never run", async () => {
    const { base } = project();
    expect(await recover()).toEqual([]);
    expect(Object.keys(snapshot(base)).sort()).toEqual(["home", "mon projet é", "scratch"]);
  });
});

it("neither recovers nor applies over another process that is in the middle of an apply", async () => {
  const { job, start, clean } = setUp();
  const { after, moveTo } = await clean();
  const theirs = job({ kind: "wait", at: moveTo("a.txt") });
  const path = join(theirs.root, "b.txt");
  const observations = [
    { path, kind: "file", mode: fs.statSync(path).mode & 0o777, digest: await digestOfFile(path) } as const,
  ];
  const applyMine = () => applyEffects({ observations, changes: [{ path, entry: absent }] }, theirs);
  const { child, done, resume } = start([theirs]);
  await once(child.stderr, "data");
  expect(await recoverAfter(theirs)).toEqual([]);
  expect(await applyMine()).toMatchObject({
    reason: "the project folder is being changed by another forerun",
  });
  resume();
  expect((await done)[0].result).toEqual({ kind: "applied" });
  expect(await applyMine()).toEqual({
    kind: "conflict",
    cause: "changed",
    path,
    reason: "b.txt has changed",
  });
  expect(snapshot(theirs.root)).toEqual(after);
});

it("undoes its moves when the user saves a file in the middle of an apply", async () => {
  const { job, start, clean } = setUp();
  const { before, moveTo } = await clean();
  const theirs = job({ kind: "wait", at: moveTo("a.txt") });
  const { child, done, resume } = start([theirs]);
  await once(child.stderr, "data");
  put(theirs.root, { "b.txt": "saved by the user" });
  resume();
  expect((await done)[0].result).toMatchObject({ kind: "conflict", reason: "b.txt has changed" });
  expect(snapshot(theirs.root)).toEqual({ ...before, "b.txt": expect.stringContaining("saved by the user") });
});
