import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, it, onTestFinished } from "vitest";
import { cloneWorkshop, workshop } from "../../../test/support/sandbox.ts";
import { stateFolder } from "../../base/files/folders.ts";
import { Places } from "./places.ts";

it.for([
  ["/tmp/build.log", "kept"],
  ["/tmp/me/notes.txt", "refused"],
  ["/tmp/me/.local", "kept"],
  ["/tmp/me/.local/bin/tool", "refused"],
  ["/tmp/me/.local/share/tool/id", "kept"],
  ["/tmp/me/.npm/_cacache/index", "kept"],
  ["/tmp/me/.npm/_logs/debug-0.log", "dropped"],
  ["/tmp/me/backup/.npm/_logs/debug-0.log", "refused"],
  ["/tmp/me/jest_results/summary.txt", "refused"],
  ["/tmp/me/hsperfdata_mine/1", "refused"],
  ["/tmp/me/.pyenv/lib/__pycache__/os.cpython-312.pyc", "kept"],
  ["/tmp/me/__pycache__/notes.txt", "refused"],
  ["/opt/rust/.package-cache", "dropped"],
  ["/tmp/me/.cargo/.package-cache", "refused"],
  [join(stateFolder(), "journal"), "refused"],
] as const)("a write to %s is %s", ([path, fate]) => {
  expect(new Places({ HOME: "/tmp/me", CARGO_HOME: "/opt/rust", GOCACHE: "off" }).fateOf(path)).toBe(fate);
});

describe.skipIf(!inject("sandbox"))("a folder that an earlier run left in the temporary folder", () => {
  it.for(["bubblewrap", "clone"])("is there if it is empty and not private, in %s", async (way) => {
    const left = "mkdir -p ../tmp/{empty,full}; mkdir -m 700 ../tmp/private; touch ../tmp/full/file";
    const { run, env, base } = await (way === "clone" ? cloneWorkshop("traced", left) : workshop(left));
    env.TMPDIR = join(base, "tmp");
    const using = (name: string, end = "rmdir") =>
      `node -e 'const own = os.tmpdir() + "/${name}/1"; fs.mkdirSync(own); fs.${end}Sync(own)'`;
    expect(await run(using("empty"))).toMatchObject({ exitCode: 0, changes: [] });
    for (const name of ["full", "private"])
      await expect(run(using(name)), name).rejects.toThrow(/hides|outside/);
    if (way === "clone") await expect(run(using("empty", "stat"))).rejects.toThrow("writes outside");
  });
});

describe.skipIf(!inject("sandbox"))("a write outside the project", () => {
  it.for(["/tmp", "/var/tmp", "/dev/shm", "~/.cache/tool", "~/.local/share/tool", "~/.local/state/tool"])(
    "to %s is seen by later steps, and made only on accept",
    async (folder) => {
      const { run, home } = await workshop();
      const file = join(folder.replace("~", home), `forerun-${randomUUID()}`);
      onTestFinished(() => rmSync(file, { force: true }));
      const steps = [await run(`mkdir -p ${folder}; echo passed > ${file}`), await run(`tail ${file}`)];
      expect([steps[1].text, existsSync(file)]).toEqual(["passed\n", false]);
      for (const step of steps) expect(await step.apply()).toEqual({ kind: "applied" });
      expect(readFileSync(file, "utf8")).toBe("passed\n");
    },
  );

  it("follows a cache folder that is a symlink, and clears it on accept", async () => {
    const { run, live } = await workshop("mkdir -p ~/disk/pip; touch ~/disk/pip/a; ln -s disk ~/.cache");
    const step = await run("rm -r ~/.cache/pip");
    expect(live("ls ~/disk")).toBe("pip\n");
    await step.apply();
    expect(live("ls ~/disk")).toBe("");
  });

  it("cannot be renamed into the project from another disk, as in a live run", async () => {
    const { run, live } = await workshop();
    const rename = `node -e 'fs.rename(process.argv[1], "out", (error) => console.log(error?.code))'`;
    const script = `t=$(mktemp -p /dev/shm); ${rename} $t; rm -f $t`;
    expect([(await run(script)).text, live(script)]).toEqual(["EXDEV\n", "EXDEV\n"]);
  });

  it("is renamed into the project from another layer only by a program that falls back on a copy", async () => {
    const { run, live } = await workshop("", { under: "/var/tmp" });
    const build = (program: string) => `t=$(mktemp -p /var/tmp); ${program} $t out || cp $t out; rm -f $t`;
    live(`echo 'require("fs").renameSync(...process.argv.slice(2))' > rename.cjs`);
    live('ln -s "$(command -v node)" go');
    await expect(run(build("node rename.cjs"))).rejects.toThrow("needs a move the sandbox cannot make");
    expect((await run(`${build("./go rename.cjs")}; ls out`)).stdout.toString()).toBe("out\n");
  });

  it("is a conflict if someone else has written there since", async () => {
    const { run, live } = await workshop("mkdir ~/.cache");
    const step = await run("echo ours > ~/.cache/entry");
    live("echo theirs > ~/.cache/entry");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it("is dropped where a tool keeps its own log", async () => {
    const { run, live } = await workshop("mkdir -p ~/.npm/_logs; touch ~/.npm/_logs/old.log");
    const step = await run("cd ~/.npm/_logs; rm *; echo ran > new.log");
    live("touch ~/.npm/_logs/other.log");
    expect([step.changes, await step.apply()]).toEqual([[], { kind: "applied" }]);
  });
});
