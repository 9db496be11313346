import { describe, expect, inject, it } from "vitest";
import { lacksFor } from "../../test/support/programs.ts";
import { workshop } from "../../test/support/sandbox.ts";

const RUNS = `mkdir -p runs/{old,mid,new}; echo 1 | tee runs/{old,mid,new}/f
  touch -d @1000 runs/old; touch -d @2000.123456789 runs/mid; touch -d @3000 runs/new .`;
const NEWEST_FIRST = "ls -t runs | xargs";

async function applyAll(steps: { apply(): Promise<unknown> }[]) {
  for (const step of steps) expect(await step.apply()).toEqual({ kind: "applied" });
}

describe.skipIf(!inject("sandbox"))("a folder's time", () => {
  it.for([
    ["a write in place", ["echo 2 > runs/old/f"], "new mid old"],
    ["a tool's write in place", [{ write: "runs/old/f" }], "new mid old"],
    ["a tool's new file", [{ write: "runs/old/g" }], "old new mid"],
    ["a removal", ["rm runs/mid/f"], "mid new old"],
    ["a file that came and went", ["touch runs/old/t; rm runs/old/t"], "old new mid"],
    ["a touch", ["touch runs/mid", "touch runs/old"], "old mid new"],
    ["new files in one step", ["touch runs/old/g; sleep 0.02; touch runs/mid/g"], "mid old new"],
    ["new files in the other order", ["touch runs/mid/g; sleep 0.02; touch runs/old/g"], "old mid new"],
    ["a time set on purpose", ["touch runs/new/g; touch -d @5 runs/new"], "mid old new"],
    ["a copy that keeps times", ["cp -rp runs/old runs/copy"], "new mid copy old"],
    ["a copy of an earlier step's time", ["touch runs/mid/g", "cp -rp runs/mid runs/z"], "mid z new old"],
  ] as const)("is as it would be live after %s", async ([, scripts, order]) => {
    const { run, write, live } = await workshop(RUNS);
    const steps = [];
    for (const script of scripts)
      steps.push(await (typeof script === "string" ? run(script) : write(script.write, "2\n")));
    const listing = await run(NEWEST_FIRST);
    expect(listing.text).toBe(`${order}\n`);
    await applyAll([...steps, listing]);
    expect(live(NEWEST_FIRST)).toBe(`${order}\n`);
  });

  it("shows to the nanosecond under an earlier step's write", async () => {
    const { run } = await workshop(RUNS);
    await run("echo 2 > runs/mid/f");
    expect((await run("stat -c %.9Y . runs/mid")).text).toBe("3000.000000000\n2000.123456789\n");
  });

  it.for([
    ["touch assets/a; sleep 0.02; make -s", "0"],
    ["make -s; sleep 0.02; touch assets", "1"],
  ])("keeps its place among the files of `%s`", async ([script, status], { skip }) => {
    skip(lacksFor(script));
    const { run, live } = await workshop("mkdir assets; printf 'out: assets\\n\\ttouch out\\n' > Makefile");
    await applyAll([await run(script)]);
    expect(live("make -q; echo $?")).toBe(`${status}\n`);
  });

  it.for([
    "ls -td runs/*",
    "ls -l runs",
    "find runs -type d -mmin -5",
    "[ runs/old -nt runs/new ]",
    "tar cf /dev/stdout runs | cksum",
    `node -p 'fs.statSync("runs/old").mtimeMs'`,
    `python3 -c 'import glob, os; print(max(glob.glob("runs/*"), key=os.path.getmtime))'`,
    "printf 'runs/new: runs/old\\n\\techo stale' | make -f -",
  ])("is checked on accept for `%s`", async (script, { skip }) => {
    skip(lacksFor(script));
    const { run, live, root } = await workshop(RUNS);
    const step = await run(script);
    live("touch runs/old");
    expect(await step.apply()).toMatchObject({ kind: "conflict", path: `${root}/runs/old` });
  });

  it.for([
    `node -e 'for (const name of ["new", "old"]) fs.statSync("runs/" + name); fs.readdirSync("runs/old")' $(ls runs)`,
    `node -e 'if (fs.statSync("runs/old").mtimeMs < 2e6) fs.rmSync("runs/old", { recursive: true })'`,
  ])("is checked on accept although `%s` then goes into the folder", async (script) => {
    const { run, live, root } = await workshop(RUNS);
    const step = await run(script);
    live("touch runs/old");
    expect(await step.apply()).toMatchObject({ kind: "conflict", path: `${root}/runs/old` });
  });

  it.for([
    "git add -A; git commit -qm one; git status",
    "ls -R; find . -name f; grep -r 1 lib; cd lib; cat a.js",
    `node -e 'require("./lib/a.js"); require("./lib")'`,
    "python3 -B -c 'import lib.a, json'",
    "make",
    `node -e 'fs.statSync("lib"); fs.statSync("Makefile"); fs.readdirSync("lib")'`,
  ])("does not let a swap file that came and went spoil `%s`", async (script, { skip }) => {
    skip(lacksFor(script));
    const { run, live } =
      await workshop(`git init -q; mkdir lib; echo 1 | tee lib/{a.js,index.js,a.py,__init__.py}
      printf 'all: $(wildcard lib/*.js)\\n\\tcat $^' > Makefile`);
    const step = await run(`set -e; ${script}`);
    expect(step.exitCode).toBe(0);
    live("touch .a.swp lib/.a.swp; rm .a.swp lib/.a.swp");
    await applyAll([step]);
  });

  it("may not be newer than an earlier step's change that it is compared with", async () => {
    const { run, live } = await workshop(RUNS);
    await run("touch runs/old");
    live("sleep 0.02; touch runs/mid; sleep 0.02");
    await expect(run(NEWEST_FIRST)).rejects.toMatchObject({ details: { cause: "changed-after-step" } });
  });

  it("may not be set outside the project", async () => {
    const { run } = await workshop("mkdir ~/.nvm");
    await expect(run("touch ~/.nvm")).rejects.toMatchObject({ details: { cause: "writes-outside" } });
  });
});
