import { describe, expect, inject, it } from "vitest";
import { lacksFor } from "../../../test/support/programs.ts";
import { cloneWorkshop, workshop } from "../../../test/support/sandbox.ts";

const PROJECT = `git init -q; git commit -q --allow-empty -m one
  mkdir -p node_modules/runner ~/.cache/go-build ~/.nx; echo 'setInterval(() => {}, 1000)' > node_modules/runner/worker.js`;
const WAIT = 'subprocess.run(["sleep", "600"], timeout=0.05)';
const BUSY = `import subprocess
job = subprocess.Popen("for n in {1..600}; do test -e $n; done; echo; read", shell=True, executable="bash", stdin=-1, stdout=-1)
job.stdout.readline()
try: job.wait(0.01)
except Exception: job.kill(); job.wait(); print("slow")`;

describe.skipIf(!inject("sandbox"))("a failure that the sandbox may have caused", () => {
  it.for([
    `python3 -c 'import subprocess; ${WAIT}' 2> /dev/null | cat`,
    `python3 -c '${BUSY}'`,
    "python3 -c 'import asyncio; asyncio.run(asyncio.wait_for(asyncio.sleep(600), 0.01))' 2>&1 | tail",
    "sleep 600 & job=$!; kill $job; wait $job",
  ])("is a time-out for `%s`", async (script, { skip }) => {
    skip(lacksFor(script));
    const { run } = await workshop();
    await expect(run(script)).rejects.toMatchObject({ details: { cause: "own-timeout" } });
  });

  it("does not include a clone's refusal of a cache that a tool does without, in silence", async () => {
    const { run } = await cloneWorkshop("traced", PROJECT);
    const caching = (file: string, onError = "") =>
      `node -e 'fs.writeFile(process.argv[1], "", (error) => console.log(${onError}))' ~/.cache/${file}`;
    for (const file of ["go-build/entry", "../.nx/counter"])
      expect(await run(caching(file))).toMatchObject({ exitCode: 0, changes: [] });
    for (const script of [
      caching("go-build/entry", "error"),
      caching("notes"),
      "echo 2>&- > ~/.cache/go-build/a; true",
    ])
      await expect(run(script), script).rejects.toThrow(/writes outside|hides/);
  });

  it("does not include a new time for an entry of a cache, which a clone drops", async () => {
    const { run, live } = await cloneWorkshop("traced", `${PROJECT}; touch -d @1000 ~/.cache/go-build/entry`);
    expect(
      (await run(`node -e 'fs.utimesSync(process.argv[1], 5, 5)' ~/.cache/go-build/entry`)).exitCode,
    ).toBe(0);
    expect(live("stat -c %Y ~/.cache/go-build/entry")).toBe("1000\n");
  });

  it("does not include the link by which Python makes a semaphore", async ({ skip }) => {
    skip(lacksFor("python3"));
    const { run } = await workshop();
    const pool = "python3 -c 'import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1]))'";
    expect(await run(pool)).toMatchObject({ text: "[1]\n", changes: [] });
  });

  it("includes the link count after any program's deliberate hard link", async () => {
    const { run } = await workshop(PROJECT);
    await expect(run("cp -al node_modules backup")).rejects.toMatchObject({
      details: { cause: "makes-hard-link" },
    });
  });

  it.for([
    [`node -e 'child_process.fork("node_modules/runner/worker.js").kill(); process.exitCode = 1'`, 1],
    [`node -e 'child_process.spawn("sleep", ["600"]).kill()'`, 0],
    [`node -e 'child_process.spawn("sleep", ["600"]).kill("SIGKILL")'`, 0],
    [`node -e 'fs.linkSync(".git/HEAD", "copy")'; false`, 1],
    ["echo TimeoutError", 0],
    ["echo 1 > draft; ln draft lock; rm draft", 0],
  ] as const)("is not suspected of `%s`", async ([script, exitCode]) => {
    const { run } = await workshop(PROJECT);
    expect((await run(script)).exitCode).toBe(exitCode);
  });
});
