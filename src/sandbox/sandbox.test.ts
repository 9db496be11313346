import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import * as fc from "fast-check";
import { afterEach, describe, expect, inject, it, vi } from "vitest";
import { processesWith, treeOf, workshop } from "../../test/support/sandbox.ts";
import { Boundary } from "../base/boundary.ts";
import { Recorder } from "../overlay/recorder.ts";
import { openSandbox } from "./sandbox.ts";
import { findProgram } from "./setup/programs.ts";

const WAIT = { timeout: 30_000 };
const APPLIED = { kind: "applied" };
const sandboxed = describe.skipIf(!inject("sandbox"));

afterEach(() => vi.unstubAllEnvs());

/** A module that runs one script in the sandbox from a process of its own, and prints what came of it. */
function runner(root: string): string {
  const from = (file: string) => JSON.stringify(join(import.meta.dirname, file));
  return `
    const { openSandbox } = await import(${from("sandbox.ts")});
    const { Overlay } = await import(${from("../overlay/overlay.ts")});
    const { Recorder } = await import(${from("../overlay/recorder.ts")});
    const { sandbox, reason } = await openSandbox();
    if (reason) throw new Error(reason);
    const overlay = new Overlay(${JSON.stringify(root)});
    for (const script of JSON.parse(process.env.SCRIPTS)) {
      const options = { recorder: new Recorder(overlay), denied() {}, signal: new AbortController().signal };
      process.stdout.write(await sandbox.run({ script }, options).then((r) => r.output, (e) => e.message + "\\n"));
    }`;
}

describe("openSandbox", () => {
  it("is unavailable when turned off", async () => {
    vi.stubEnv("FORERUN_SANDBOX", "off");
    expect(await openSandbox()).toEqual({ kind: "unavailable", reason: "FORERUN_SANDBOX is off" });
  });
});

sandboxed("a command", () => {
  it("gives its streams byte for byte and its exit code, at the project's real path", async () => {
    const { run, root } = await workshop();
    const result = await run("pwd; printf '\\xff\\r\\n' >&2; cat; exit 3");
    expect(result.stdout.toString()).toBe(`${root}\n`);
    expect([...result.stderr]).toEqual([0xff, 13, 10]);
    expect(result.output.length).toBe(result.stdout.length + 3);
    expect(result.exitCode).toBe(3);
  });

  it("loses none of a long output that ends at once", async () => {
    const { run } = await workshop();
    expect((await run("head -c 3000000 /dev/zero")).stdout.length).toBe(3_000_000);
  });

  it("takes an argument list, a folder and an environment as they are", async () => {
    const { run, root } = await workshop("mkdir sub; echo '$(a) b' > sub/f");
    const found = await run({ argv: [rgPath, "-F", "$(a) b", "."], cwd: join(root, "sub") });
    expect(found.text).toBe("./f:$(a) b\n");
    const { text } = await run({
      argv: ["/usr/bin/env"],
      env: { "odd name": "--bind\n/ /", GONE: undefined },
    });
    expect(text).toContain("odd name=--bind\n/ /\n");
    expect(text).not.toMatch(/GONE|^PATH=/m);
  });

  it("keeps the host's priority, and is the first to go when memory runs out", async () => {
    const { run, live } = await workshop();
    expect((await run("nice; cat /proc/self/oom_score_adj")).text).toBe(`${live("nice")}1000\n`);
  });

  it("cannot write to a descriptor that the host inherited", async () => {
    const { root, base } = await workshop();
    const log = join(base, "log");
    const argv = [process.execPath, "--input-type=module", "-e", runner(root)];
    const output = execFileSync("bash", ["-c", 'exec "$@" 40> "$LOG"', "bash", ...argv], {
      env: { ...process.env, LOG: log, SCRIPTS: JSON.stringify(["echo leak 2>/dev/null >&40; echo ran"]) },
    });
    expect([output.toString(), statSync(log).size]).toEqual(["ran\n", 0]);
  });

  it("is a boundary if its program is missing", async () => {
    const { run } = await workshop();
    await expect(run({ argv: ["forerun-no-such-program"] })).rejects.toThrow(Boundary);
  });

  it("may fail on a loop of symlinks as it would live", async () => {
    const { run } = await workshop("ln -s loop loop");
    expect((await run("cat loop loop/a")).exitCode).toBe(1);
  });

  it("sees a file tool's edits", async () => {
    const { run, root, overlay } = await workshop("echo old > a; echo old > b");
    const blob = overlay.scratch.newPath();
    writeFileSync(blob, "#!/bin/sh\necho new\n", { mode: 0o600 });
    const edit = new Recorder(overlay);
    edit.change(join(root, "a"), { kind: "file", blob, mode: 0o755, keepMtime: false });
    edit.change(join(root, "b"), { kind: "absent" });
    expect((await run("./a; ls; stat -c %h a")).text).toBe("new\na\n1\n");
  });

  it("sees more earlier outputs than are copied", async () => {
    const { run } = await workshop();
    await run("for n in {1..300}; do echo $n > $n; done");
    expect((await run("echo more >> 300; cat * | wc -l")).text).toBe("301\n");
  });

  it("may talk to a server that it starts itself", async () => {
    const { run } = await workshop(`cat > own.mjs <<'END'
      import { createServer, get } from "node:http";
      for (const at of [0, "own.sock"]) {
        const server = createServer((_, response) => response.end("hello"));
        await new Promise((listening) => server.listen(at, listening));
        const to = at ? { socketPath: at } : { host: "localhost", port: server.address().port };
        const response = await new Promise((answered) => get({ ...to, agent: false }, answered));
        for await (const chunk of response) console.log(String(chunk));
        server.close();
      }\nEND`);
    expect((await run("node own.mjs")).text).toBe("hello\nhello\n");
  });

  it("may use a name that is not UTF-8 in a folder that it removes again", async () => {
    const { run } = await workshop();
    expect((await run("mkdir t; echo a > t/$'\\xff'; cat t/*; rm -r t")).text).toBe("a\n");
  });

  it("may stop a process that it started, and use temporary files", async () => {
    const { run } = await workshop("echo a > f");
    const step = await run(
      'sleep 600 & kill $!; t=$(mktemp); sed s/a/b/ f > "$t"; mv "$t" f; rmdir "$(mktemp -d)"; cat f',
    );
    expect(step.text).toBe("b\n");
  });
});

sandboxed("changes", () => {
  const START = "mkdir -p d/e; echo 1 > a; echo 2 > d/a; echo 3 > d/e/a; ln -s d l; ln -s a m";

  async function expectSameAsLive(scripts: string[], options = {}) {
    const { run, live, root, base } = await workshop(START, options);
    const twin = join(base, "twin");
    live('cp -a . "$BASE/twin"');
    const untouched = treeOf(root);
    const steps = [];
    for (const script of scripts) {
      const whole = `{ ${script}; } 2>/dev/null; find . -printf '%p %y %m\\n' | LC_ALL=C sort`;
      steps.push(await run(whole));
      expect(steps.at(-1).text).toBe(live(whole, twin));
    }
    expect(treeOf(root)).toEqual(untouched);
    for (const step of steps) expect(await step.apply()).toEqual(APPLIED);
    expect(treeOf(root)).toEqual(treeOf(twin));
  }

  it.for([
    [
      "creations and modes",
      "mkdir -p n/o; echo x > 'n/o/<é \"q\">\n'; chmod 750 n a",
      "chmod 555 n/o; cat n/o/*",
    ],
    ["deletions", "rm -r d a", "mkdir d; ls d", "rmdir d"],
    ["a replaced folder", "rm -r d; mkdir -p d/e; echo new > d/e/b", "ls -R d"],
    [
      "a folder renamed over another",
      "mkdir n; echo x > n/x; rm -r d/*; mv -T n d; mkdir m; mv a m",
      "mv m z",
    ],
    ["changes of kind", "rm a; mkdir a; rm -r d; echo x > d", "rm d; ln -s a d; echo y > d/y"],
    ["writes through symlinks", "echo x >> l/a; ln -s d/e k; rm k/a; rm k", "cd l/e; echo y > ../up"],
    ["a folder in place of a symlink", "rm l; mkdir l; echo x > l/new", "ls l d"],
  ])("cover %s", ([, ...scripts]) => expectSameAsLive(scripts));

  it.for([
    ["inside the home folder", { project: "home/code/mon projet" }],
    ["the home folder itself", { project: "home" }],
    ["beside the scratch folder", { under: "/var/tmp" }],
    ["at a path with mount syntax in it", { project: "a,b:c\\d" }],
  ] as const)("reach a project that is %s", ([, options]) =>
    expectSameAsLive(["rm -r d/e; echo x >> a", "cat a"], options),
  );

  it("are those of a live run, for any file operations", async () => {
    const name = fc.constantFrom("a", "b", "d", "d/a", "d/e", "d/e/a", "d/n", "n", "n/a");
    const operation = fc.oneof(
      name.map((p) => `echo x >> ${p}`),
      name.map((p) => `rm -rf ${p}`),
      name.map((p) => `mkdir -p ${p}`),
      name.map((p) => `chmod 700 ${p}`),
      name.map((p) => `ln -sT nowhere/x ${p}`),
      // How far cp gets into a copy of a folder into itself depends on the order of the listing.
      fc
        .tuple(name, name)
        .filter(([p, q]) => !q.startsWith(p))
        .map(([p, q]) => `cp -rT ${p} ${q}`),
      // Moving a folder of the real tree is a boundary.
      fc
        .tuple(
          name.filter((p) => p !== "d" && p !== "d/e"),
          name,
        )
        .map(([p, q]) => `test -d ${p} -a -e ${q} || mv -T ${p} ${q}`),
    );
    const script = fc.array(operation, { minLength: 2, maxLength: 6 }).map((parts) => parts.join("; "));
    const property = fc.asyncProperty(fc.array(script, { minLength: 2, maxLength: 3 }), (s) =>
      expectSameAsLive(s),
    );
    await fc.assert(property, { seed: 3, numRuns: 8, endOnFailure: true });
  });

  it("keep their times, and leave out a file that was only opened for writing", async () => {
    const { run, root } = await workshop("echo 1 > opened");
    const step = await run("exec 3<> opened; touch -d @1000000000 old");
    expect(step.changes.map(({ path }) => path)).toEqual([join(root, "old")]);
    await step.apply();
    expect(statSync(join(root, "old")).mtimeMs).toBe(1e12);
  });

  it("work in a project with a mount inside it", async () => {
    const { root, env } = await workshop("git init -q; mkdir src volume; echo top > top");
    const bwrap = await findProgram("bwrap");
    const scripts = [
      "echo 1 > volume/a; echo 2 > src/b; echo 3 > c; mkdir n; echo 4 > n/d",
      "cat top volume/a src/b c n/d; cd src; git rev-parse --show-prefix",
      "echo more >> top",
    ];
    const outer = ["--dev-bind", "/", "/", "--tmpfs", join(root, "volume")];
    const output = execFileSync(
      bwrap.path,
      [...outer, process.execPath, "--input-type=module", "-e", runner(root)],
      {
        env: { ...process.env, ...env, SCRIPTS: JSON.stringify(scripts) },
        encoding: "utf8",
      },
    );
    expect(output).toBe("top\n1\n2\n3\n4\nsrc/\nwrites where the sandbox cannot: top\n");
  });
});

sandboxed("a system folder with a mount inside it", () => {
  it("shows its files, and does not connect its FIFO", async () => {
    const { root, base, env } = await workshop(
      "mkdir -p ../opt/volume ../opt/homebrew; echo 1 > ../opt/homebrew/file; mkfifo ../opt/homebrew/queue",
    );
    const bwrap = await findProgram("bwrap");
    const scripts = ["cat /opt/homebrew/file", "echo leak 1<> /opt/homebrew/queue"];
    const outer = ["--dev-bind", "/", "/", "--bind", join(base, "opt"), "/opt", "--tmpfs", "/opt/volume"];
    const argv = [bwrap.path, ...outer, process.execPath, "--input-type=module", "-e", runner(root)];
    const script = 'exec 7<> ../opt/homebrew/queue; "$@" 7>&-; echo own >&7; head -n 1 <&7';
    const output = execFileSync("bash", ["-c", script, "bash", ...argv], {
      cwd: root,
      env: { ...process.env, ...env, SCRIPTS: JSON.stringify(scripts) },
      encoding: "utf8",
    });
    expect(output).toBe("1\nneeds a socket or pipe outside: /opt/homebrew/queue\nown\n");
  });
});

sandboxed("on accept", () => {
  const PROJECT =
    "mkdir -p t sub; echo 1 > in; echo 1 > other; echo 1 > t/a; echo 1 > sub/in; ln -s in link; echo 1 > ~/.gitignore";

  it.for([
    ["a changed input", "cat in", "echo 2 > in"],
    ["a new test file", "cat t/*", "echo 1 > t/b"],
    ["a file that was missing", "cat config || true", "touch config"],
    ["a file that was only measured", "stat -c %s in", "echo longer > in"],
    ["a changed mode", "test -x in; echo $?", "chmod +x in"],
    ["a symlink that points elsewhere", "cat link", "ln -sf other link"],
    ["a program run after cd in a subshell", "(cd sub; /bin/sh -c './in'); true", "chmod +x sub/in"],
    ["a file behind a short-lived symlink", "ln -s in tmp; stat -L -c %s tmp; rm tmp", "echo longer > in"],
    ["a file read through /proc", "cat /proc/self/cwd/in", "echo 2 > in"],
    ["a file outside the project", "cat ~/.gitignore", "echo 2 > ~/.gitignore"],
    ["a file that was overwritten", "echo x > in", "echo mine > in"],
    ["a file in a removed folder", "rm -r t", "echo mine > t/a"],
    ["a new file in a removed folder", "rm -r t", "echo mine > t/b"],
  ])("%s is a conflict", async ([, script, edit]) => {
    const { run, live } = await workshop(PROJECT);
    const step = await run(script);
    live(edit);
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it("an unrelated edit keeps the result", async () => {
    const { run, live } = await workshop(PROJECT);
    const step = await run("cat in t/* > out");
    live("echo 2 > other; touch new sub/new");
    expect(await step.apply()).toEqual(APPLIED);
    expect(live("cat out")).toBe("1\n1\n");
  });

  it("a git object that was only touched keeps the result, and one that is gone does not", async () => {
    const { run, live } = await workshop("git init -q; git commit -q --allow-empty -m one");
    const step = await run("git log");
    live("touch .git/objects/??/*");
    expect(await step.apply()).toEqual(APPLIED);
    live("rm -f .git/objects/??/*");
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  it("a file that changed while the command ran has already been a boundary", async () => {
    const { run, live } = await workshop(PROJECT);
    const onStart = () => void live("sleep 0.05; echo 2 > in");
    await expect(run("cat in", { onStart })).rejects.toThrow("changed while the command ran: in");
  });
});

sandboxed("a denied path", () => {
  const SECRET =
    "echo MODE=1 > .env; tar -cf saved.tar .env; ln -s .env alias; mkdir bin; printf '#!/bin/sh\\n. ./.env; \"$@\"' > bin/npm; chmod +x bin/npm";
  const denied = (path: string, readers: readonly string[] = []) =>
    path.endsWith("/.env") && !readers.includes("npm") ? "denied" : undefined;

  it.for([
    "cat .env; touch made",
    "cat alias",
    "ln -s .env fresh; cat fresh; rm fresh",
    "mv .env plain; cat plain",
    "cat /proc/self/cwd/.env",
    "bin/npm cat .env",
    "mkdir t; tar -xf saved.tar -C t; cat t/.env",
    "rm .env; tar -xf saved.tar; grep -r MODE --include='.e*' .",
    "mkdir t; tar -xf saved.tar -C t; mv t/.env plain; cat plain",
  ])("holds the result of `%s`", async (script) => {
    const { run } = await workshop(SECRET);
    expect(await run(script, { denied })).toMatchObject({ exitCode: 0, held: "denied" });
  });

  it.for(["ls -la; stat .env; test -r .env", "bin/npm true", "mkdir -p t/.env; ls t/.env"])(
    "lets `%s` through",
    async (script) => {
      const { run } = await workshop(SECRET);
      expect(await run(script, { denied })).toMatchObject({ exitCode: 0, held: undefined });
    },
  );
});

sandboxed("stopping", () => {
  const daemons = (name: string) =>
    `trap '' TERM; (exec -a ${name} sleep 600) & setsid bash -c 'exec -a ${name} sleep 600' & wait`;
  const started = (name: string) =>
    vi.waitFor(() => expect(processesWith(`${name}\0${600}`)).toHaveLength(2), WAIT);
  const gone = (name: string) => vi.waitFor(() => expect(processesWith(name)).toEqual([]), WAIT);

  it("an abort kills every process and rejects with its reason", async () => {
    const { run, overlay } = await workshop();
    const [name, controller] = [randomUUID(), new AbortController()];
    const running = run(`touch made; ${daemons(name)}`, { signal: controller.signal });
    await started(name);
    controller.abort(new Error("typed something else"));
    await expect(running).rejects.toThrow("typed something else");
    await gone(name);
    expect(overlay.entries.size).toBe(0);
    expect(readdirSync(dirname(overlay.scratch.newPath()))).toEqual([]);
  });

  it("nothing outlives a host that is killed with -9", async () => {
    const { root, base } = await workshop();
    const name = randomUUID();
    const host = spawn(process.execPath, ["--input-type=module", "-e", runner(root)], {
      env: {
        ...process.env,
        FORERUN_SCRATCH_DIR: join(base, "scratch"),
        SCRIPTS: JSON.stringify([daemons(name)]),
      },
    });
    await started(name).finally(() => host.kill("SIGKILL"));
    await gone(name);
  });

  it("a command does not run on unwatched while the host is suspended", async () => {
    const { root, base } = await workshop();
    const name = randomUUID();
    const host = spawn(process.execPath, ["--input-type=module", "-e", runner(root)], {
      env: {
        ...process.env,
        FORERUN_SCRATCH_DIR: join(base, "scratch"),
        SCRIPTS: JSON.stringify([daemons(name)]),
      },
    });
    try {
      await started(name);
      host.kill("SIGSTOP");
      await gone(name);
    } finally {
      host.kill("SIGKILL");
    }
  });

  it("a certain boundary does not wait for the command to end", async () => {
    const { run, home } = await workshop("echo 1 > ~/.gitignore");
    await expect(run("rm ~/.gitignore; sleep 600")).rejects.toThrow("writes outside the project");
    expect(existsSync(join(home, ".gitignore"))).toBe(true);
  });

  it.for([
    ["takes too long", { timeMs: 200 }, "sleep 600"],
    ["prints too much", { outputBytes: 100_000 }, "yes"],
    ["touches too many files", { logBytes: 300_000 }, "while :; do test -e x; done"],
    ["writes too much", { layerBytes: 100_000 }, "head -c 200000 /dev/zero > /tmp/forerun-big; sleep 600"],
    [
      "needs too much memory",
      { memoryBytes: 50e6 },
      "node -e 'b = Buffer.alloc(1e8, 1); setTimeout(() => b, 6e5)'",
    ],
    ["writes too many files", { layerFiles: 50 }, "touch {1..60}"],
  ] as const)("a command that %s is a boundary", async ([reason, limits, script]) => {
    const { run } = await workshop("", { limits });
    await expect(run(script)).rejects.toThrow(`${reason} to run ahead`);
  });

  it("the limit on what is written holds for all the steps together", async () => {
    const { run } = await workshop("", { limits: { layerBytes: 1_000_000 } });
    await run("head -c 400000 /dev/zero > a");
    await run("head -c 400000 /dev/zero > a");
    await expect(run("head -c 400000 /dev/zero > b")).rejects.toThrow("writes too much");
    expect((await run("wc -c < a")).text).toBe("400000\n");
  });

  it("the caller's own time limit is a boundary", async () => {
    const { run } = await workshop();
    await expect(run({ script: "sleep 600", timeoutMs: 100 })).rejects.toThrow("takes too long");
  });

  it("a write that fails on a full scratch disk is never a result, even if the script carries on", async () => {
    const { root, base, env } = await workshop("mkdir ../disk");
    const bwrap = await findProgram("bwrap");
    const scripts = ["echo fits", "head -c 400M /dev/zero > big 2> /dev/null; rm big; echo done"];
    const outer = ["--dev-bind", "/", "/", "--size", String(300 << 20), "--tmpfs", join(base, "disk")];
    const output = execFileSync(
      bwrap.path,
      [...outer, process.execPath, "--input-type=module", "-e", runner(root)],
      {
        env: {
          ...process.env,
          ...env,
          FORERUN_SCRATCH_DIR: join(base, "disk"),
          SCRIPTS: JSON.stringify(scripts),
        },
        encoding: "utf8",
      },
    );
    expect(output).toBe("fits\nthe scratch disk is nearly full\n");
  });

  it("address space that is only reserved does not count as memory", async () => {
    const { run } = await workshop("", { limits: { memoryBytes: 200e6 } });
    const script = "node -e 'm = new WebAssembly.Memory({ initial: 16384 }); setTimeout(() => m, 300)'";
    expect((await run(script)).exitCode).toBe(0);
  });
});
