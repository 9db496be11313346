import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { lacks } from "../../../test/support/programs.ts";
import { cloneWorkshop, WAYS_TO_CLONE } from "../../../test/support/sandbox.ts";
import { deniedCheck } from "../../policy/denied.ts";

const onLinux = process.platform === "linux";
/** `awk -f where.awk` prints its folder, and nothing in the command's text says so. */
const PROJECT = `git init -q -b main; echo 'BEGIN { print ENVIRON["PWD"] }' > where.awk; echo 'let  x=1' > a; echo 1 > b
  git add -A; git commit -qm start; echo mine > loose; mkdir ../draft; echo text > ../draft/one`;
const WHERE = "awk -f where.awk";
const STOPPED = /outside the project|real path|clone allows|sandbox hides/;

describe.for(WAYS_TO_CLONE)("a clone, %s", (way) => {
  const workshop = (more = "") => cloneWorkshop(way, `${PROJECT}\n${more}`);

  it.for([
    ["fails", "ls missing", "failed in the clone"],
    ["fails before its last line", "ls missing; echo rc=$?", "failed in the clone"],
    ["fails in a pipeline", "ls missing 2>&1 | tail -n 1", "failed in the clone"],
    ["fails before an `||`", "ls missing || echo none", /failed in the clone|hide a failure/],
    ["fails before an `&&`", "ls missing && echo found; echo end", /failed in the clone|hide a failure/],
    ["fails in a substitution", 'echo "$(ls missing)"', /failed in the clone|hide a failure/],
    ["fails in an inner shell", "sh -c 'ls missing; echo end'", /failed in the clone|hide a failure/],
    ["copies a neighbour", "cp -r ../draft docs", STOPPED],
    ["removes a neighbour, which would succeed without one", "rm -rf ../draft", STOPPED],
    ["lists the folder above", "find .. -maxdepth 1", STOPPED],
    ["reads a file of the user's elsewhere", 'cat "$BASE"/draft/one', STOPPED],
    ["writes to the home folder", "touch ~/note", STOPPED],
  ] as const)("does not serve a command that %s", async ([, script, reason]) => {
    const { run, overlay } = await workshop();
    await expect(run(script)).rejects.toThrow(reason);
    expect(overlay.entries.size).toBe(0);
  });

  it("keeps a denied file in the toolchain from the model", async () => {
    const { run, root } = await workshop("mkdir ~/.cargo; echo token > ~/.cargo/credentials.toml");
    const outcome = run("cat ~/.cargo/cred*", { denied: deniedCheck(root) });
    expect(await outcome.then(({ held }) => held, String)).toMatch(
      /may hold credentials|outside the project|sandbox hides/,
    );
  });

  it("does not tell a program that an old temporary file is missing", async () => {
    const { run, env, base } = await workshop("mkdir ../tmp; touch ../tmp/old");
    env.TMPDIR = join(base, "tmp");
    await expect(run(`node -p 'fs.existsSync(os.tmpdir() + "/old")'`)).rejects.toThrow(STOPPED);
  });

  it("serves a formatter, a commit with its message in a here-document, and a checkout", async () => {
    const { run, live } = await workshop(
      "git switch -qc side; mkdir in; echo other | tee b in/new; git add b in; git commit -qm side; git switch -q main",
    );
    const steps = [
      await run("sed -i.old 's/  */ /; s/=/ = /' a && rm a.old"),
      await run(`git add a && git commit -qm "$(cat <<'EOF'\nFormat a\nEOF\n)"`),
      await run("git switch -q side"),
    ];
    for (const step of steps) expect(await step.apply()).toEqual({ kind: "applied" });
    expect(live("git status --short; cat b in/new; git log -1 --format=%s main; git show main:a")).toBe(
      "?? loose\nother\nother\nFormat a\nlet x = 1\n",
    );
  });

  it("serves npm's test script, and drops what it writes to a cache", async () => {
    const test = "mkdir -p node_modules/.cache/t && cp a node_modules/.cache/t && echo passed";
    const { run } = await workshop(
      `mkdir node_modules; echo '{"scripts":{"test":"${test}"}}' > package.json`,
    );
    expect(await run("npm test --silent 2>&1 | tail -n 3")).toMatchObject({ text: "passed\n", changes: [] });
  });
});

describe("a clone", () => {
  const workshop = (more = "") => cloneWorkshop(WAYS_TO_CLONE[0], `${PROJECT}\n${more}`);

  it.for([
    ["asks where it is", "pwd | wc -c", "would show the clone's path: pwd"],
    ["runs a script that asks", "./id.sh", "would show the clone's path: ./id.sh"],
    ["lists the folder above with its times", "ls -la", "would describe the clone's copies: ls"],
    ["gives git its path", `${WHERE} | git hash-object -w --stdin`, "would show the clone's path"],
    [
      "prints a path relative to its own",
      "node -p 'path.relative(``, `/usr`)'",
      "would show the clone's path",
    ],
    ["prints its path in base64", `${WHERE} | base64 | tr -d '\\n'`, "would show the clone's path"],
    ["prints its path beside the real one", `${WHERE} | cat - expected`, "would show the clone's path"],
    ["leaves a temporary file", "mktemp", "writes outside the project"],
    ["makes a file", "echo 1 > new", "writes an untracked file: new"],
    ["makes a folder", "mkdir new", "writes an untracked file: new"],
    ["changes an untracked file", "echo more >> loose", "writes an untracked file: loose"],
    ["gives a tracked file a checksum of its path", `${WHERE} | cksum > a`, "may depend on its folder: a"],
    ["stages such a checksum", `${WHERE} | cksum > new; git add new`, "may depend on its folder: new"],
    ["prints a part of its path", `${WHERE} | cut -c 5-`, "would show the clone's path: its output"],
    ["makes a link", "ln -s a link", "writes an untracked file: link"],
    ["names the cache that it writes to", "mkdir __pycache__; cp a __pycache__", "writes an untracked file"],
    ["moves a file of the user's into a cache", "./keep.sh", "writes an untracked file: loose"],
    ["repacks git's objects", "git gc -q", /repacks|may depend/],
    ["follows a link to the real project", "cat absolute", STOPPED],
    ["writes to a hard-linked file", "echo 2 >> b", "writes to a hard-linked file"],
    ["is killed", "kill -TERM $$", "was killed by a signal"],
  ] as const)("does not serve a command that %s", async ([, script, reason]) => {
    const { run, overlay } = await workshop(`${WHERE} > expected; ln b ../twin; ln -s "$PWD/a" absolute
      echo 'pwd | cksum' > id.sh; echo 'mkdir .ruff_cache; mv loose .ruff_cache' > keep.sh; chmod +x *.sh`);
    await expect(run(script)).rejects.toThrow(reason);
    expect(overlay.entries.size).toBe(0);
  });

  it("serves a commit of content that one of git's packs holds already", async () => {
    const { run, live } = await workshop("echo 2 > b; git commit -qam two; git gc -q; echo 1 > b");
    expect(await (await run("git commit -qam back")).apply()).toEqual({ kind: "applied" });
    expect(live("git fsck; git show HEAD:b")).toBe("1\n");
  });

  it("serves the removal of a cache", async () => {
    const { run, root } = await workshop("mkdir .ruff_cache");
    const { changes } = await run("find . -name '.ruff*' -delete");
    expect(changes).toEqual([{ path: `${root}/.ruff_cache`, entry: { kind: "absent" } }]);
  });
});

describe.runIf(onLinux)("a traced clone", () => {
  it("finds a failure that a script of the project hides", async () => {
    const { run } = await cloneWorkshop("traced", "printf '#!/bin/sh\\nls missing | cat' > t; chmod +x t");
    await expect(run("./t")).rejects.toThrow("failed in the clone: ls");
  });

  it("finds a script that asks where it is, when another program starts it", async () => {
    const { run } = await cloneWorkshop("traced", "echo 'pwd | cksum' > id");
    await expect(run("echo id | xargs sh")).rejects.toThrow("would show the clone's path: id");
  });

  it("says how each of the shell's own programs ended", async () => {
    const { run } = await cloneWorkshop("traced");
    expect((await run("yes 'a b' | head -n 1; sh -c 'uname; uname'")).programs).toEqual(
      expect.arrayContaining([
        { argv: ["yes", "a b"], exitCode: 141 },
        { argv: ["head", "-n", "1"], exitCode: 0 },
        { argv: ["sh", "-c", "uname; uname"], exitCode: 0 },
      ]),
    );
  });

  it("drops a result once a neighbour appears that it found missing", async () => {
    const { run, live } = await cloneWorkshop("traced");
    const step = await run("rm -rf ../draft");
    live("mkdir ../draft");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it.skipIf(lacks("gcc"))("does not serve a failure of LeakSanitizer's that a program hides", async () => {
    const { run } = await cloneWorkshop("traced", "echo 'int main(){}' | gcc -xc -fsanitize=address - -o m");
    await expect(run(`node -p 'child_process.spawnSync("./m").status'`)).rejects.toThrow("debugger's");
  });

  it.skipIf(lacks("python3"))("tells the system's SIGKILL from the command's own", async () => {
    const { run } = await cloneWorkshop("traced");
    const python = (code: string) =>
      run(`PATH=/usr/bin:$PATH python3 -c 'import resource, subprocess as s\n${code}'`);
    const killsChild = 'child = s.Popen(["tail", "-f", "/dev/null"]); child.kill(); print(child.wait())';
    expect((await python(killsChild)).text).toBe("-9\n");
    // RLIMIT_AS has SIGKILL's number, and the kernel sends SIGKILL at the hard limit on processor time.
    const passesLimit = `resource.getrlimit(resource.RLIMIT_AS)
s.run(["yes"], stdout=s.DEVNULL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (1, 1)))`;
    await expect(python(`${killsChild}\n${passesLimit}`)).rejects.toThrow("killed by the system: yes");
  });
});
