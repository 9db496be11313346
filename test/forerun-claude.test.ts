// `forerun claude`, with a shell script in the place of Claude Code.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { FORERUN_BIN } from "../src/cli/demo/stage.ts";
import { Terminal } from "../src/cli/demo/terminal.ts";
import { writeFiles } from "../src/cli/demo/tree.ts";
import { folderWith } from "./support/cache-folder.ts";

const PLUGIN = resolve(import.meta.dirname, "../src/hosts/claude/mod");
const COMMAND = [FORERUN_BIN, "claude"];

function machineWith(script?: string, mode = 0o755) {
  const { root } = folderWith();
  if (script)
    writeFiles(root, { "bin/claude": { mode, content: `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}\n` } });
  return { cwd: root, env: { PATH: join(root, "bin") } };
}

function run(machine: ReturnType<typeof machineWith>, args: string[] = [], input = "") {
  return new Promise((done) => {
    execFile(process.execPath, [...COMMAND, ...args], machine, (error, stdout, stderr) =>
      done({ code: error?.signal ?? error?.code ?? 0, lines: stdout.split("\n").slice(0, -1), stderr }),
    ).stdin?.end(input);
  });
}

test("the arguments, the input and the exit code come through", async () => {
  const args = ["--help", "-p", "it's $HOME; é", "", "--install"];
  expect(await run(machineWith(`printf '%s\\n' "$@"; cat; exit 7`), args, "piped\n")).toEqual({
    code: 7,
    lines: ["--plugin-dir", PLUGIN, ...args, "piped"],
    stderr: "",
  });
});

test("--install has Claude Code install the plugin from this copy", async () => {
  expect(await run(machineWith(`printf '%s\\n' "$@"`), ["--install", "--scope", "local"])).toMatchObject({
    lines: ["plugin", "install", "forerun", "--marketplace", PLUGIN, "--scope", "local"],
  });
});

test("without a claude that can be run, it says so in one line", async () => {
  expect(await run(machineWith())).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^forerun: there is no claude on your PATH\..*\n$/),
  });
  expect(await run(machineWith("true", 0o644))).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^forerun: could not start claude: .*EACCES\n$/),
  });
});

test("it ends by the signal that ended Claude Code", async () => {
  expect(await run(machineWith("kill -TERM $$"))).toMatchObject({ code: "SIGTERM" });
});

test.each(["INT", "TERM", "HUP"] as const)("SIG%s is Claude Code's to handle", async (name) => {
  const machine = machineWith(`trap 'exit 9' ${name}; echo up; for n in $(seq 300); do sleep 0.1; done`);
  const child = spawn(process.execPath, COMMAND, machine);
  await once(child.stdout, "data");
  child.kill(`SIG${name}`);
  expect(await once(child, "exit")).toEqual([9, null]);
});

test("Claude Code has the terminal itself", async () => {
  const machine = machineWith('stty size; read word; echo "heard $word"');
  const terminal = new Terminal({ argv: [process.execPath, ...COMMAND], ...machine, columns: 91, rows: 23 });
  onTestFinished(() => terminal.close());
  await terminal.waitFor("23 91");
  terminal.type("hello\r");
  await terminal.waitFor("heard hello");
});
