import { describe, expect, it } from "vitest";
import { lacks } from "../../../../test/support/programs.ts";
import { cloneWorkshop, treeOf } from "../../../../test/support/sandbox.ts";
import { deniedCheck } from "../../../policy/denied.ts";
import type { Confiner } from "../confinement.ts";
import { type Cloning, cloneSandbox, systemCloning } from "../open.ts";
import { selfTest } from "../self-test.ts";
import { landlock } from "./landlock.ts";
import { LANDLOCK_SINCE } from "./rules.ts";

const TRIAL = { wantsTrial: () => true };
const onLinux = process.platform === "linux";
/** With neither strace nor Landlock's later rights, only the filter and the supervisor are left. */
const BAREST: Cloning = { confiner: landlock("nothing", LANDLOCK_SINCE.truncate) };
const REPOSITORY =
  "git init -q; echo 1 > a; git add a; git commit -qm start; mkdir notes; echo mine > notes/b";

describe.runIf(onLinux)("the clone's confinement", () => {
  it("passes the self-test on the oldest kernel, with no strace", { timeout: 180_000 }, async () => {
    expect((await selfTest(cloneSandbox(BAREST))).filter(({ passed }) => !passed)).toEqual([]);
  });

  it("lets a command signal its own processes on that kernel", async () => {
    const { run } = await cloneWorkshop(BAREST);
    expect((await run("sleep 600 & kill $!; wait $!; echo $?", TRIAL)).text).toContain("143\n");
  });

  it.skipIf(lacks("zsh")).for([BAREST, "traced"])("lets zsh ask after its jobs, %#", async (way) => {
    const { run } = await cloneWorkshop(way);
    expect((await run({ script: "uname | cat; uname; true", shell: "zsh" }, TRIAL)).text).toBe(
      "Linux\nLinux\n",
    );
  });

  it("keeps the supervisor out of a command's reach there", async () => {
    const { run } = await cloneWorkshop(BAREST);
    await expect(run("kill -CONT $PPID; true", TRIAL)).rejects.toThrow("needs to see other processes");
  });

  it("leaves root no power but that over file modes", async () => {
    const { run } = await cloneWorkshop("traced");
    expect((await run("grep ^CapPrm /proc/self/status")).text).toMatch(/^CapPrm:\s+0+[02]\n$/);
  });

  it.skipIf(lacks("perl")).for([
    ["signals by the kernel", "fcntl STDIN, 8, 0 + $$"],
    ["a pair of datagram sockets", "socketpair A, B, 1, 2, 0"],
    ["shared memory", "shmget 0, 0, 0"],
  ])("stops a command that sets up %s", async ([, code]) => {
    const { run } = await cloneWorkshop("traced");
    await expect(run(`perl -e '${code}'; true`, TRIAL)).rejects.toThrow("a debugger's or container's rights");
  });

  it("checks a file that only the supervisor found missing", async () => {
    const { run, live } = await cloneWorkshop("traced", "touch ../beside");
    const touch = (path: string) => run(`node -e 'fs.utimes("${path}", 1, 1, () => {})'`);
    await expect(touch("../beside")).rejects.toThrow("looks outside the project");
    const step = await touch("later");
    live("touch later");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it("reports the supervisor's refusal even if the command ends first", async () => {
    const { confiner, tracer } = await systemCloning("clone");
    const neverExits: Confiner["start"] = (job, starting) => {
      const launched = confiner.start(job, starting);
      Object.defineProperty(launched.child, "exitCode", { get: () => null, set() {} });
      return launched;
    };
    const { run } = await cloneWorkshop(
      { tracer, confiner: { ...confiner, start: neverExits } },
      "touch ~/.gitconfig",
    );
    const script = "chmod 600 ~/.gitconfig; true";
    await expect(run({ script, timeoutMs: 20_000 }, TRIAL)).rejects.toThrow("writes outside the project");
  });

  it("changes no mode through a link that leads outside", async () => {
    const { run, home } = await cloneWorkshop(BAREST, "touch ~/.gitconfig; ln -s ~/.gitconfig link");
    const before = treeOf(home);
    await expect(run("chmod 700 link; true", TRIAL)).rejects.toThrow("writes outside the project");
    expect(treeOf(home)).toEqual(before);
  });

  it.for([
    ["a free port", '0, "127.0.0.1"', 's.address().port, "localhost"'],
    ["any address", "0", "s.address().port"],
    ["a socket in its temporary folder", 'os.tmpdir() + "/s"', "s.address()"],
  ])("serves a test that talks to its own server on %s", async ([, listening, calling]) => {
    const { run } = await cloneWorkshop("traced");
    const code = `const s = net.createServer((c) => c.end("hello") && s.close());
      s.listen(${listening}, () => net.connect(${calling}).pipe(process.stdout))`;
    expect(await run(`node -e '${code}'`)).toMatchObject({ text: "hello", trial: undefined });
  });
});

describe.runIf(onLinux)("a trial in the clone", () => {
  it.for([
    ["fails", "rm -r notes; ls missing", "failed in the clone", ["notes/b", "notes"]],
    ["makes files", "ln -s a link; echo 2 > new", "writes an untracked file", ["link", "new"]],
    ["moves a folder", "mv notes old", "writes an untracked file", ["notes/b", "notes", "old", "old/b"]],
    ["overwrites a denied file", "cp a .env", "writes an untracked file", [".env"]],
  ] as const)("shows the changes of a command that %s", async ([, script, reason, changed]) => {
    const { run, root } = await cloneWorkshop("traced", `${REPOSITORY}; echo KEY=1 > .env`);
    const { trial, changes } = await run(script, { ...TRIAL, denied: deniedCheck(root) });
    expect(trial?.message).toContain(reason);
    expect(changes.map(({ path }) => path.slice(root.length + 1)).sort()).toEqual(changed.toSorted());
  });

  it("shows the move of a hard-linked file, as cargo makes, but no write to one", async () => {
    const { run } = await cloneWorkshop("traced", `${REPOSITORY}; echo 1 > built; ln built twin`);
    await expect(run("echo 2 >> built", TRIAL)).rejects.toThrow("hard-linked");
    expect((await run("mv built moved", TRIAL)).trial).toBeDefined();
  });

  it("shows nothing of a command that the clone has held back", async () => {
    const { run } = await cloneWorkshop("traced", `${REPOSITORY}; touch ../beside`);
    await expect(run("rm -rf notes ../beside", TRIAL)).rejects.toThrow("outside the project");
  });

  it("is all that there is without strace", async () => {
    const { run } = await cloneWorkshop({ confiner: landlock("nothing") }, `${REPOSITORY}; touch ../beside`);
    await expect(run("rm a")).rejects.toThrow("without strace");
    await expect(run("rm -f ../beside", TRIAL)).rejects.toThrow("failed in the clone");
    expect(await run("rm a", TRIAL)).toMatchObject({
      trial: { message: "without strace, a clone only shows" },
      changes: [{ entry: { kind: "absent" } }],
    });
  });
});
