import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, openSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, inject, it, onTestFinished } from "vitest";
import { lacks } from "../../test/support/programs.ts";
import { workshop } from "../../test/support/sandbox.ts";
import { keepsBytes } from "../base/files/change.ts";

/** Only tools that link to save a copy, as Node's do, may make a hard link ahead. */
const link = (from: string, to: string) => `node -e 'fs.linkSync("${from}", "${to}")'`;
const APPLIED = { kind: "applied" };
const BUILD = "printf 'out: in\\n\\tcp in out\\n' > Makefile; echo old > in";
const python = (code: string) => `python3 -c 'import os; ${code}'`;

async function applyAll(...steps: { apply(): Promise<unknown> }[]) {
  for (const step of steps) expect(await step.apply()).toEqual(APPLIED);
}

describe.skipIf(!inject("sandbox") || lacks("make"))("applied times", () => {
  it("make a build that was made before the accept out of date", async () => {
    const { run, live } = await workshop(BUILD);
    const step = await run("echo new > in");
    live("sleep 0.02; make -s");
    await applyAll(step);
    expect(live("make -s; cat out")).toBe("new\n");
  });

  it.for([
    ["a tool's write, then a build", ["write", "make -s"], "0"],
    ["a build, then a tool's write", ["make -s", "write"], "1"],
    ["a write and a build in one command", ["echo new > in; make -s"], "0"],
    ["a build and a write in one command", ["make -s; sleep 0.02; echo new > in"], "1"],
    ["a write, a build and a chmod of the source", ["write", "make -s", "chmod +x in"], "0"],
    ["a source that is moved in after the build", ["echo new > next", "make -s", "mv next in"], "0"],
    ["a copy that keeps an earlier step's time", ["write", "cp -p in out"], "0"],
    ["a copy that keeps a real file's time", ["cp -p in out"], "0"],
  ] as const)("keep the order of %s", async ([, scripts, status]) => {
    const { run, live, write } = await workshop(BUILD);
    const steps = [];
    for (const script of scripts) {
      live("sleep 0.02");
      steps.push(await (script === "write" ? write("in", "new\n") : run(script)));
    }
    expect((await run("make -q; echo $?")).text).toBe(`${status}\n`);
    await applyAll(...steps);
    expect(live("make -q; echo $?")).toBe(`${status}\n`);
  });

  it("reach a file that was only dated, which is not written again", async () => {
    const { run, live, root } = await workshop("echo same | tee dated moved rewritten; touch -d @1000 *");
    const { ino } = statSync(join(root, "dated"));
    const step = await run("touch dated; mv moved there; echo SAME 1<> rewritten");
    const kept = step.changes.filter(({ entry }) => entry.kind === "file" && keepsBytes(entry));
    expect(kept.map(({ path }) => basename(path)).sort()).toEqual(["dated", "there"]);
    await applyAll(step);
    expect(live("cat dated there rewritten; find . -type f -mmin -60 | sort")).toBe(
      "same\nsame\nSAME\n./dated\n./rewritten\n",
    );
    expect(statSync(join(root, "dated")).ino).toBe(ino);
  });

  it("stay where they were set on purpose, to the nanosecond", async () => {
    const { run, live } = await workshop("touch -d @1000000000.123456789 a b; tar cf a.tar a");
    await applyAll(await run("cp -p a copy; mv b moved; tar xf a.tar; touch -d @4000000000 future"));
    expect(live("stat -c %.9Y copy moved a future").split("\n", 4)).toEqual([
      "1000000000.123456789",
      "1000000000.123456789",
      "1000000000.000000000",
      "4000000000.000000000",
    ]);
  });

  it("stay on a moved file that was written just before the command", { repeats: 9 }, async () => {
    const { root, run } = await workshop();
    writeFileSync(join(root, "a"), "1\n");
    const { mtimeNs } = statSync(join(root, "a"), { bigint: true });
    await applyAll(await run("mv a b"));
    expect(statSync(join(root, "b"), { bigint: true }).mtimeNs).toBe(mtimeNs);
  });

  it("do not let a later step take a build for fresh that was made outside meanwhile", async () => {
    const { run, live } = await workshop(BUILD);
    await run("echo new > in");
    live("sleep 0.02; make -s; sleep 0.02");
    await expect(run("make")).rejects.toThrow("changed after an earlier step");
  });

  it("drop a build whose source has been touched since", async () => {
    const { run, live } = await workshop(`${BUILD}; make -s`);
    const step = await run("make");
    live("touch in");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });
});

describe.skipIf(!inject("sandbox"))("a file that is open during the accept", () => {
  it.for([
    ["appended to", ["echo 2 >> a"], "a"],
    ["overwritten twice", ["echo 2 > a", "cp b a"], "a"],
    ["replaced", ["sed -i s/1/2/ a"], undefined],
    ["replaced by its like", ["cp -p a t; mv t a"], undefined],
    ["removed and made again", ["rm a; echo 1 > a"], undefined],
    ["moved", ["mv a c"], "c"],
    ["written, rotated and made again", ["echo 2 >> a; mv a a.1; echo 3 > a"], "a.1"],
    ["swapped with another", ["mv a t; mv b a; mv t b"], "b"],
    ["moved with a new folder", ["mkdir n; mv a n; mv n m", "mv m o", "echo 2 >> o/a"], "o/a"],
    ["linked and unlinked", [`${link("a", "c")}; rm a`], "c"],
  ] as const)("is where it would be live when %s", async ([, scripts, name]) => {
    const { run, root, live } = await workshop("echo 1 > a; echo other > b");
    const held = openSync(join(root, "a"), "r");
    onTestFinished(() => closeSync(held));
    const steps = [];
    for (const script of scripts) steps.push(await run(script));
    const { text } = await run("grep -r . | sort");
    await applyAll(...steps);
    expect(live("grep -r . | sort")).toBe(text);
    expect(fstatSync(held).nlink).toBe(name ? 1 : 0);
    if (name) expect(statSync(join(root, name)).ino).toBe(fstatSync(held).ino);
  });

  it.skipIf(lacks("flock"))("is not written if it has been locked since", async () => {
    const { run, root } = await workshop("echo 1 > db");
    const step = await run("echo 2 >> db");
    const holder = spawn("flock", ["db", "sh", "-c", "echo held; read _"], { cwd: root });
    await once(holder.stdout, "data");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
    holder.stdin.end();
    await once(holder, "close");
    await applyAll(step);
  });

  it("is not cut off by a move of its folder", async () => {
    const { run } = await workshop("mkdir d; echo 1 > d/a");
    await expect(run("mv d e")).rejects.toThrow("moves a folder");
  });
});

describe.skipIf(!inject("sandbox") || lacks("python3"))("hard links and attributes", () => {
  it.for([
    ["a moved link", "mv b c", "a c"],
    ["a new link to an old file", link("plain", "c"), "plain c"],
    ["a new link made through a symlink", `ln -s plain s; cp /bin/ln go; ./go -L s c; rm go`, "plain c"],
    ["a new link to a new file", `echo 2 > c; ${link("c", "d")}`, "c d"],
    ["a link whose other name is replaced", `${link("a", "c")}; sed -i s/1/2/ b`, "a c"],
  ])("come out as live for %s", async ([, script, names]) => {
    const { run, live } = await workshop("echo 1 | tee a plain; ln a b");
    await applyAll(await run(script));
    expect(live(`stat -c '%h %i' ${names} | uniq`)).toMatch(/^2 \d+\n$/);
  });

  it("refuse a write that would not have shown under the other name", async () => {
    const { run } = await workshop("echo 1 > a; ln a b");
    await applyAll(await run("mv b c"));
    expect(await (await run("echo 2 >> c; cat a")).apply()).toMatchObject({
      reason: "c has other hard links",
    });
  });

  it("stay on a file that is written and moved, and show in later steps", async () => {
    const { run, live, write } = await workshop(
      `touch a; ${python('os.setxattr("a", "user.tag", b"kept")')}`,
    );
    const steps = [await write("a", "1\n"), await run("echo 2 >> a; mv a b")];
    const show = python('print(os.listxattr("b"), os.getxattr("b", "user.tag"))');
    expect((await run(show)).text).toBe("['user.tag'] b'kept'\n");
    await applyAll(...steps);
    expect(live(show)).toBe("['user.tag'] b'kept'\n");
  });

  it.for([
    python('os.setxattr("a", "user.new", b"1")'),
    python('os.removexattr("a", "user.tag")'),
    "cp -a a b",
  ])("stop %s, which changes attributes", async (script) => {
    const { run } = await workshop(`touch a; ${python('os.setxattr("a", "user.tag", b"kept")')}`);
    await expect(run(script)).rejects.toThrow("changes extended attributes");
  });
});
