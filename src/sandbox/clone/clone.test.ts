import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { withoutNamespaces } from "../../../test/support/no-namespaces.ts";
import { cloneWorkshop, processesWith, treeOf, WAYS_TO_CLONE } from "../../../test/support/sandbox.ts";
import { deniedCheck } from "../../policy/denied.ts";
import { LEAST_KEPT_PATHS } from "./clones.ts";

const APPLIED = { kind: "applied" };
const REPOSITORY = "git init -q; echo 1 > a; echo other > b; git add -A; git commit -qm start";
const traced = (setUp?: string) => cloneWorkshop(WAYS_TO_CLONE[0], setUp);
const onLinux = process.platform === "linux";

describe.for(WAYS_TO_CLONE)("a command in a clone, %s", (way) => {
  const workshop = (setUp?: string) => cloneWorkshop(way, setUp);

  it("sees earlier edits, and leaves what it would live, but only once it is applied", async () => {
    const setUp = `${REPOSITORY}; mkdir -p old/in; echo x > old/in/x; ln -s a link; echo 1 > becomes-folder`;
    const script = `cat new; echo 2 >> a; mv b c; rm -r old becomes-folder link; mkdir -p becomes-folder/in
      ln -s c link; chmod +x new; git add -A; git status --short; exit 3`;
    const [{ run, write, root, live }, twin] = [await workshop(setUp), await workshop(setUp)];
    const held = ["a", "b"].map((name) => openSync(join(root, name), "r"));
    onTestFinished(() => held.forEach(closeSync));
    const before = treeOf(root);
    const steps = [await write("new", "edit\n"), await run(script)] as const;
    expect(treeOf(root)).toEqual(before);
    expect(steps[1]).toMatchObject({ exitCode: 3, text: twin.live(`echo edit > new; (${script}); true`) });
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

  it("prints real paths, follows `cd` to the project, and reads what lies beside it", async () => {
    const { run, root } = await workshop(
      "mkdir in; echo near > ../beside; echo 'console.log(__filename)' > in/x.js",
    );
    const { text } = await run(`cd "${root}/in" && node x.js && cat ../../beside`);
    expect(text).toBe(`${root}/in/x.js\nnear\n`);
  });

  it("is dropped if a file that it read has changed", async () => {
    const { run, live } = await workshop("echo 1 > a");
    const step = await run("cat a > b");
    live("echo 2 > a");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it(`is ${way === "traced" ? "kept" : "dropped"} after a change that it did not look at`, async () => {
    const { run, live } = await workshop("echo 1 > a; mkdir far");
    const step = await run("cat a > b");
    live("touch far/new");
    expect((await step.apply()).kind).toBe(way === "traced" ? "applied" : "conflict");
  });

  it("is held if it has read a secret that it unpacked", async () => {
    const { run, root } = await workshop("echo KEY=1 > .env; tar cf x.tar .env; rm .env");
    const { held } = await run("tar xf x.tar; cat .e*", { denied: deniedCheck(root) });
    expect(held).toBe(".env may hold secrets");
  });
});

describe("a clone", () => {
  it("is kept, and follows the project, the overlay and what a failed command left", async () => {
    const { run, live, write } = await traced(
      `mkdir many gone; (cd many; touch $(seq ${LEAST_KEPT_PATHS})); echo 1 | tee a b c gone/d; touch -r a time; sleep 0.02`,
    );
    const inode = (await run("ls -i many/1")).text;
    await expect(run("echo bad | tee a junk; rm c; chmod 000 many; mkfifo queue")).rejects.toThrow(
      "leaves a socket",
    );
    live("echo 2 > b; touch -r time b; rm -r gone; echo 3 > gone");
    await write("e", "4\n");
    expect((await run("ls -i many/1; grep . a b c gone e; ls")).text).toBe(
      `${inode}a:1\nb:2\nc:1\ngone:3\ne:4\na\nb\nc\ne\ngone\nmany\ntime\n`,
    );
  });

  it("holds no denied file's content, and git still takes the file for unchanged", async () => {
    const { run, root } = await traced(`echo KEY=1 > .env; touch -t 200001010000 .env; ${REPOSITORY}`);
    const denied = deniedCheck(root);
    expect((await run("git status --short; git diff-files", { denied })).text).toBe("");
    await expect(run("cat .env; true", { denied })).rejects.toThrow(/may not open|clone allows/);
  });

  it("runs a linked worktree's git and a virtual environment, and gives compiled Python its real path", async () => {
    const { run, live, root } =
      await traced(`git init -q ../main; git -C ../main commit -q --allow-empty -m start
      git -C ../main worktree add -qb side "$PWD"; python3 -m venv --without-pip .venv; mkdir lib; echo 'x = 1' > lib/m.py
      echo "$PWD/lib" > $(echo .venv/lib/*/site-packages)/own.pth`);
    const step = await run(".venv/bin/python -c 'import m; print(m)'; git add lib/m.py; git commit -qm m");
    expect(step.text).toBe(`<module 'm' from '${root}/lib/m.py'>\n`);
    expect(await step.apply()).toEqual(APPLIED);
    const name = "import marshal, sys; print(marshal.loads(sys.stdin.buffer.read()[16:]).co_filename)";
    expect(live(`git log -1 --format=%s; cat lib/__pycache__/* | python3 -c '${name}'`)).toBe(
      `m\n${root}/lib/m.py\n`,
    );
  });

  it("keeps a temporary file under its real name, and does not tell a later step that it is missing", async () => {
    const { run, live, env, base } = await traced("mkdir ../tmp; echo old > ../tmp/old");
    env.TMPDIR = join(base, "tmp");
    const inTemporary = (code: string) => `node -e 'process.chdir(os.tmpdir()); ${code}'; true`;
    const step = await run(
      inTemporary('fs.writeFileSync("note", fs.readFileSync("old")); console.log(os.tmpdir())'),
    );
    expect(step.text).toBe(`${base}/tmp\n`);
    await expect(run(`cat ${base}/tmp/note; true`)).rejects.toThrow("needs a path the sandbox hides");
    await expect(run(inTemporary('fs.rmSync("old")'))).rejects.toThrow("writes outside the project");
    expect(await step.apply()).toEqual(APPLIED);
    expect(live("cat ../tmp/note")).toBe("old\n");
  });

  it("drops a new cache entry that is named after its path, but not the removal of an old one", async () => {
    const { run, root } = await traced(
      "mkdir -p .ruff_cache/0.1; touch .ruff_cache/0.1/11; echo 'pwd' > where",
    );
    const { changes } = await run("sh where > .ruff_cache/0.1/22; rm .ruff_cache/0.1/11");
    expect(changes).toEqual([{ path: `${root}/.ruff_cache/0.1/11`, entry: { kind: "absent" } }]);
  });

  const WHERE = "echo 'pwd -P' > where";
  it.for([
    ["asks where it is", "pwd | wc -c", "would show the clone's path: pwd"],
    ["writes its path to a file", "sh where > note", "would show the clone's path: note"],
    ["packs its path", "sh where | gzip > note.gz", "would show the clone's path: note.gz"],
    ["gives git its path", "sh where | git hash-object -w --stdin", "would show the clone's path"],
    ["links to its path", 'ln -s "$(sh where)" link', "would show the clone's path: link"],
    ["prints a part of its path", "sh where | cut -c 5-", "would show the clone's path: its output"],
    [
      "prints a path relative to its own",
      "node -p 'path.relative(``, `/usr`)'",
      "would show the clone's path",
    ],
    ["escapes its path's slashes", "sh where | sed 's,/,%2F,g' > note", "would show the clone's path: note"],
    [
      "writes its path in base64",
      "(printf x; sh where) | base64 -w0 > note",
      "would show the clone's path: note",
    ],
    [
      "compares its path with the real one",
      "sh where | diff - expected",
      "would show the clone's path: its output",
    ],
    ["complains of a write that failed quietly", "mkdir ~/__pycache__; true", "writes outside"],
    ["follows a link to the real project", "cat absolute; true", /real path|clone allows/],
    ["lists the folder above", "find .. -name a; true", /sandbox hides|clone allows/],
    ["writes to the home folder", "touch ~/note 2>/dev/null; true", /writes outside|clone allows/],
    ["moves a folder", "mv in out", "moves a folder: in"],
    ["writes to a hard-linked file", "echo 2 >> linked", "writes to a hard-linked file"],
    ["makes a hard link", "ln a again", "makes a hard link"],
    ["is killed", "kill -TERM $$", "was killed by a signal: SIGTERM"],
  ] as const)("gives no result for a command that %s", async ([, script, reason]) => {
    const { run, overlay } = await traced(
      `git init -q; ${WHERE}; sh where > expected; echo 1 | tee a linked; ln linked ../twin; ln -s "$PWD/a" absolute; mkdir in`,
    );
    await expect(run(script)).rejects.toThrow(reason);
    expect(overlay.entries.size).toBe(0);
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

  it("shows the folder above with its real mode and time", async () => {
    const { run, live } = await traced("chmod 750 ..; touch -t 200001010000 ..");
    const script = "ls -ld .. | awk '{ print $1, $6, $7, $8 }'";
    expect((await run(script)).text).toBe(live(script));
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
      const program = `const sandbox = (${from("open.ts")}).cloneSandbox((${from("linux/landlock.ts")}).landlock(${way === "traced"}));
      for (const script of ["cat a", "cat key; true", "cat data/in; true"]) {
        const overlay = new (${from("../../overlay/overlay.ts")}).Overlay(process.cwd());
        const recorder = new (${from("../../overlay/recorder.ts")}).Recorder(overlay);
        const ran = sandbox.run({ script }, { recorder, denied() {}, signal: new AbortController().signal });
        console.log(await ran.then(({ output }) => String(output).trim(), ({ code }) => code));
      }`;
      // Root could read them, so this runs with no capability.
      const [node = "", ...args] = withoutNamespaces([
        process.execPath,
        "--input-type=module",
        "-e",
        program,
      ]);
      const env = { ...process.env, FORERUN_SCRATCH_DIR: join(base, "scratch") };
      expect(execFileSync(node, args, { cwd: root, env, encoding: "utf8" })).toBe(
        "open\nneeds-closed-path\nneeds-closed-path\n",
      );
    },
  );

  it.runIf(onLinux)("does not hide a lock that is held on the real file", async () => {
    const { run, root } = await traced("touch lock");
    const holder = spawn("flock", ["lock", "sh", "-c", "echo held; read _"], { cwd: root });
    onTestFinished(() => void holder.stdin.end());
    await once(holder.stdout, "data");
    await expect(run("flock -n lock true; true")).rejects.toThrow("needs a lock that is held outside");
  });

  it.runIf(onLinux)("loses every process on an abort, also one that has left its group", async () => {
    const { run } = await traced();
    const [seconds, stopper] = [`600.${process.pid}`, new AbortController()];
    const running = run(`setsid sleep ${seconds} & wait`, { signal: stopper.signal });
    await expect.poll(() => processesWith(`sleep\0${seconds}`), { timeout: 30_000 }).not.toEqual([]);
    stopper.abort(new Error("typed"));
    await expect(running).rejects.toThrow("typed");
    await expect.poll(() => processesWith(`sleep\0${seconds}`), { timeout: 30_000 }).toEqual([]);
  });
});
