import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { withoutNamespaces } from "../../../test/support/no-namespaces.ts";
import { lacks } from "../../../test/support/programs.ts";
import {
  workshop as anyWorkshop,
  cloneWorkshop,
  processesWith,
  treeOf,
  WAYS_TO_CLONE,
} from "../../../test/support/sandbox.ts";
import { deniedCheck } from "../../policy/denied.ts";
import { LIMITS } from "../limits.ts";
import { LEAST_KEPT_PATHS } from "./clones.ts";
import { LEAST_SEARCHED_PATHS } from "./drift.ts";
import { cloneSandbox, systemCloning } from "./open.ts";

const APPLIED = { kind: "applied" };
const REPOSITORY = "git init -q; echo 1 > a; echo other > b; git add -A; git commit -qm start";
const traced = (setUp?: string) => cloneWorkshop(WAYS_TO_CLONE[0], setUp);
const onLinux = process.platform === "linux";

describe.for(WAYS_TO_CLONE)("a command in a clone, %s", (way) => {
  const workshop = (setUp?: string) => cloneWorkshop(way, setUp);

  it("sees earlier edits, and leaves what it would live, but only once it is applied", async () => {
    const setUp = `${REPOSITORY}; mkdir -p old/in; echo x > old/in/x; ln -s a link`;
    const script =
      "cat new; echo 2 >> a; git mv b c; rm -r old link; chmod +x a; git add -A; git status --short";
    const { run, write, root, live } = await workshop(setUp);
    const twin = await workshop(setUp);
    const held = ["a", "b"].map((name) => openSync(join(root, name), "r"));
    onTestFinished(() => held.forEach(closeSync));
    const before = treeOf(root);
    const steps = [await write("new", "edit\n"), await run(script)] as const;
    expect(treeOf(root)).toEqual(before);
    expect(steps[1]).toMatchObject({ exitCode: 0, text: twin.live(`echo edit > new; ${script}`) });
    for (const step of steps) expect(await step.apply()).toEqual(APPLIED);
    expect({ ...treeOf(root), ".git": live("git ls-files -s") }).toEqual({
      ...treeOf(twin.root),
      ".git": twin.live("git ls-files -s"),
    });
    expect(held.map((file) => fstatSync(file).ino)).toEqual(
      ["a", "c"].map((name) => statSync(join(root, name)).ino),
    );
  });

  it("finds git's index as fresh as it is live, from one step to the next", async () => {
    const { run } = await workshop(
      `${REPOSITORY}; echo 3 > stale; git add stale; touch -t 200001010000 stale`,
    );
    expect((await run("git diff-files --name-only; echo 2 > a; git add a")).text).toBe("stale\n");
    expect((await run("git diff-files --name-only")).text).toBe("stale\n");
  });

  it.for(["chmod a-w a", "echo 2 > a; touch -t 200001010000 a"])(
    "runs live if git could take `%s` for no change, because the copy is so new",
    async (change) => {
      const { run } = await workshop(`${REPOSITORY}; touch -t 200001010000 a; git add a`);
      await expect(run(`git status --short; ${change}`)).rejects.toThrow("needs the project's real path: a");
      expect((await run("chmod +x a; git status --short")).text).toBe(" M a\n");
    },
  );

  it("prints real paths, and follows `cd` to the project", async () => {
    const { run, root } = await workshop("mkdir in; echo 'console.log(__filename)' > in/x.js");
    expect((await run(`cd "${root}/in" && node x.js`)).text).toBe(`${root}/in/x.js\n`);
  });

  it("follows an absolute path into the project only where it is a place", async () => {
    const { run, root } = await workshop(
      "echo 'console.log(process.argv[2]?.length)' > x.js; echo old | tee a b; git init -q; git add -A",
    );
    const script = `sed -i s/old/new/ "${root}/a" && rm '${root}/b' && cat < "${root}/a" && node "${root}/x.js"`;
    const { text, changes } = await run(script);
    expect([text, changes.map(({ path }) => path).sort()]).toEqual([
      "new\nundefined\n",
      [`${root}/a`, `${root}/b`],
    ]);
    for (const start of ["node x.js", "echo", "grep -r", "git commit -m", "sed -e p -e"])
      await expect(run(`${start} "${root}/a"`), start).rejects.toThrow("real path");
  });

  it("has room in its temporary folder for a socket such as tsx makes", async () => {
    const { run } = await workshop();
    const listen = `const path = os.tmpdir() + "/" + "s".repeat(55)
      const server = net.createServer().listen(path, () => { console.log(fs.existsSync(path)); server.close() })`;
    expect((await run({ argv: ["node", "-e", listen] })).text).toBe("true\n");
  });

  it("is dropped if a file that it read has changed", async () => {
    const { run, live } = await workshop("echo 1 > a");
    const step = await run("cat a");
    live("echo 2 > a");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it(`is ${way === "traced" ? "kept" : "dropped"} after a change that it did not look at`, async () => {
    const { run, live } = await workshop("echo 1 > a; mkdir far");
    const step = await run("cat a");
    live("touch far/new");
    expect((await step.apply()).kind).toBe(way === "traced" ? "applied" : "conflict");
  });

  const RUNS = "mkdir -p runs/a runs/b; touch -t 200001010000 runs/a; touch -t 200101010000 runs/b";
  const PRUNE = "ls -td runs/* | tail -n +2 | xargs rm -r";

  it("is dropped if a folder whose time it went by has been touched", async () => {
    const { run, live } = await workshop(RUNS);
    const step = await run(PRUNE);
    live("touch runs/a");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it("shows a later step the time that it gave a folder, and applies that time", async () => {
    const { run, live } = await workshop(RUNS);
    await expect(run("touch -t 200201010000 runs/a")).rejects.toThrow("sets a folder's time: runs/a");
    const steps = [await run("touch runs/a"), await run(PRUNE)];
    for (const step of steps) expect(await step.apply()).toEqual(APPLIED);
    expect(live("find runs/* -mtime -1; ls runs")).toBe("runs/a\na\n");
  });

  it("is held if it has read a secret that it took out of git", async () => {
    const { run, root } = await workshop("git init -q; echo KEY=1 > .env; git add .env; rm .env");
    const { held } = await run("git checkout -q .; cat .e*", { denied: deniedCheck(root) });
    expect(held).toBe(".env may hold secrets");
  });
});

describe("a clone", () => {
  it("is kept, and follows the project, the overlay and what a failed command left", async () => {
    const { run, live, write } = await traced(
      `mkdir many gone; (cd many; touch $(seq ${LEAST_KEPT_PATHS})); echo 1 | tee a b c gone/d; touch -r a time`,
    );
    const inodeOfCopy = "find many/1 -printf '%i\\n'";
    const inode = (await run(inodeOfCopy)).text;
    await expect(run("echo bad | tee a junk; rm c; chmod 000 many; mkfifo queue")).rejects.toThrow(
      "untracked",
    );
    live("echo 2 > b; touch -r time b; rm -r gone; echo 3 > gone");
    await write("e", "4\n");
    expect((await run(`${inodeOfCopy}; grep . a b c gone e; ls`)).text).toBe(
      `${inode}a:1\nb:2\nc:1\ngone:3\ne:4\na\nb\nc\ne\ngone\nmany\ntime\n`,
    );
  });

  it("finds each kind of change where it is too large to walk", async () => {
    const { run, live } = await traced(
      `mkdir -p many far/in/deep gone/in kept/in one two; (cd many; touch $(seq ${LEAST_SEARCHED_PATHS}))
      echo 1 | tee far/in/deep/a gone/in/b kept/in/c one/d; echo 2 > two/d; git init -q; git add -A; chmod 555 kept/in`,
    );
    await expect(run("mv one swap; mv two one; mv swap two")).rejects.toThrow(
      /moves a folder|untracked|may depend/,
    );
    live("chmod 755 kept/in; echo 3 > kept/in/new; chmod 555 kept/in");
    const step = await run("cat one/d kept/in/new; echo 1 >> far/in/deep/a; rm -r gone many/7");
    expect(step.text).toBe("1\n3\n");
    expect(await step.apply()).toEqual(APPLIED);
    expect(live("git diff --name-status")).toBe("M\tfar/in/deep/a\nD\tgone/in/b\nD\tmany/7\n");
  });

  it("holds no denied file's content, and git still takes the file for unchanged", async () => {
    const { run, root } = await traced(`echo KEY=1 > .env; touch -t 200001010000 .env; ${REPOSITORY}`);
    const denied = deniedCheck(root, [".env"]);
    expect((await run("git status --short; git diff-files", { denied })).text).toBe("");
    await expect(run("cat .env; true", { denied })).rejects.toThrow(/may not open|clone allows/);
  });

  it.skipIf(lacks("python3"))("runs a linked worktree's git and a virtual environment", async () => {
    const { run, live, root } =
      await traced(`git init -q ../main; git -C ../main commit -q --allow-empty -m start
      git -C ../main worktree add -qb side "$PWD"; PATH=/usr/bin:$PATH python3 -m venv --without-pip .venv; mkdir lib; echo 'x = 1' > lib/m.py
      echo "$PWD/lib" > $(echo .venv/lib/*/site-packages)/own.pth`);
    const step = await run(".venv/bin/python -c 'import m; print(m)'; git add lib/m.py; git commit -qm m");
    expect(step.text).toBe(`<module 'm' from '${root}/lib/m.py'>\n`);
    expect(await step.apply()).toEqual(APPLIED);
    expect(live("git log -1 --format=%s; ls lib")).toBe("m\nm.py\n");
  });

  it("empties the bytecode in which pytest keeps a test's real path, and no other", async () => {
    const files = "__pycache__/a.cpython-312-pytest-8.3.5.pyc __pycache__/a.cpython-312.pyc";
    const { run } = await traced(`mkdir __pycache__; echo code | tee ${files}`);
    expect(await run(`cat ${files}`)).toMatchObject({ text: "code\n", changes: [] });
  });

  it("does not let git miss settings that go by the repository's path", async () => {
    const { run } = await traced(`${REPOSITORY}; git config --global "includeIf.gitdir:$PWD/.path" ~/work`);
    await expect(run("git commit --allow-empty -m x; true")).rejects.toThrow(/may not open|clone allows/);
  });

  it("finds such settings in an included file too", async () => {
    const { run } = await traced(`${REPOSITORY}; git config --global include.path '~/more'
      git config -f ~/more "includeIf.gitdir:$PWD/.path" ~/work`);
    await expect(run("git commit --allow-empty -m x; true")).rejects.toThrow(/may not open|clone allows/);
  });

  it("does not take a `cd` in quoted text for a place to go", async () => {
    const { run, root } = await traced('echo "then cd $PWD" > notes');
    await expect(run(`grep -c "then cd '${root}'" notes`)).rejects.toThrow("real path");
  });

  it("gives no result where the temporary folder lies in the project", async () => {
    const { run, env, root } = await traced("mkdir tmp");
    env.TMPDIR = join(root, "tmp");
    await expect(run("mktemp")).rejects.toThrow("real path");
  });

  it.runIf(onLinux).for(WAYS_TO_CLONE)(
    "does without what the user cannot read until it is needed, %s",
    async (way) => {
      const { root, base } = await traced("echo open > a; mkdir data; touch data/in key; chmod 000 data key");
      const from = (path: string) => `await import(${JSON.stringify(join(import.meta.dirname, path))})`;
      const program = `const { cloneSandbox, systemCloning } = ${from("open.ts")};
      const sandbox = cloneSandbox(await systemCloning("clone-${way}"));
      for (const script of ["cat a", "cat key", "cat data/in"]) {
        const overlay = new (${from("../../overlay/overlay.ts")}).Overlay(process.cwd());
        const recorder = new (${from("../../overlay/recorder.ts")}).Recorder(overlay);
        const ran = sandbox.run({ script }, { recorder, denied() {}, signal: new AbortController().signal });
        console.log(await ran.then(({ output }) => String(output).trim(), ({ message }) => message));
      }`;
      // Root could read them, so this runs with no capability.
      const [node = "", ...args] = withoutNamespaces([
        process.execPath,
        "--input-type=module",
        "-e",
        program,
      ]);
      const env = { ...process.env, FORERUN_SCRATCH_DIR: join(base, "scratch") };
      expect(execFileSync(node, args, { cwd: root, env, encoding: "utf8" })).toMatch(
        /^open\n.*may not open: key\n.*may not open: data\/in\n$/,
      );
    },
  );

  it.skipIf(!onLinux || lacks("flock"))("does not hide a lock that is held on the real file", async () => {
    const { run, root } = await traced("touch lock");
    const holder = spawn("flock", ["lock", "sh", "-c", "echo held; read _"], { cwd: root });
    onTestFinished(() => void holder.stdin.end());
    await once(holder.stdout, "data");
    await expect(run("flock -n lock true; true")).rejects.toThrow("needs a lock that is held outside");
  });

  it("stops a command that passes the limit on writes while it still runs", async () => {
    const sandbox = cloneSandbox(await systemCloning(), { ...LIMITS, layerBytes: 4 << 20 });
    const { run } = await anyWorkshop("", { sandbox });
    const endless =
      'const bytes = Buffer.alloc(1 << 20, 1); setInterval(() => fs.appendFileSync("big", bytes), 20)';
    await expect(run(`node -e '${endless}'`)).rejects.toThrow("writes too much");
  });

  it("counts what earlier steps have written towards that limit", async () => {
    const sandbox = cloneSandbox(await systemCloning(), { ...LIMITS, layerBytes: 5 << 20 });
    const { run, write } = await anyWorkshop(REPOSITORY, { sandbox });
    await write("big", "x".repeat(4 << 20));
    await expect(run("head -c 2000000 big > .git/part")).rejects.toThrow("writes too much");
  });

  it.runIf(onLinux)("loses every process on an abort, also one that has left its group", async () => {
    const { run } = await traced();
    const seconds = `600.${process.pid}`;
    const stopper = new AbortController();
    const running = run(`setsid sleep ${seconds} & wait`, { signal: stopper.signal });
    await expect.poll(() => processesWith(`sleep\0${seconds}`), { timeout: 30_000 }).not.toEqual([]);
    stopper.abort(new Error("typed"));
    await expect(running).rejects.toThrow("typed");
    await expect.poll(() => processesWith(`sleep\0${seconds}`), { timeout: 30_000 }).toEqual([]);
  });
});
