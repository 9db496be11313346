import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isNewEnough } from "../bin/launcher.js";
import { writeFiles } from "../src/cli/demo/tree.ts";

const LAUNCHER = resolve("scripts/node.js");
const AS_OLD_NODE = [
  "--import",
  "data:text/javascript,Object.defineProperty(process,'version',{value:'v20.1.0'})",
];

/** Stands in for an installer: it links this Node where the real one would put its download. */
const installer = (name: string, findFolder: string) => ({
  mode: 0o755,
  content: `#!/bin/sh
    PATH=/usr/bin:/bin
    printf "${name} " >> "$(dirname "$0")/../calls"
    for arg; do ${findFolder}; previous=$arg; done
    mkdir -p "$folder/bin" && ln -s "$THIS_NODE" "$folder/bin/node"`,
});
const micromamba = installer("micromamba", '[ "$previous" = --prefix ] && folder=$arg');
const npm = installer("npm", 'folder=node_modules/$(echo "$arg" | cut -d@ -f1)');
const broken = { mode: 0o755, content: "#!/bin/sh\necho no network >&2\nexit 1\n" };

function machine(programs) {
  const root = mkdtempSync(join(tmpdir(), "forerun launché "));
  onTestFinished(() => rmSync(root, { recursive: true }));
  writeFiles(join(root, "bin"), programs);
  writeFiles(root, { calls: "" });
  const env = {
    PATH: join(root, "bin"),
    FORERUN_CACHE_DIR: join(root, "cache"),
    THIS_NODE: process.execPath,
  };
  return {
    env,
    run: (args: string[], flags = AS_OLD_NODE) =>
      spawnSync(process.execPath, [...flags, ...args], { env, encoding: "utf8" }),
    calls: () => readFileSync(join(root, "calls"), "utf8").trim(),
  };
}

test.each([
  ["v20.20.2", false],
  ["v22.18.0", false],
  ["v22.19.0", true],
  ["v23.11.1", false],
  ["v24.0.0", true],
])("Node %s is new enough: %s", (version, expected) => expect(isNewEnough(version)).toBe(expected));

test("a Node that is new enough fetches nothing", () => {
  const { run, calls } = machine({ micromamba, npm });
  expect(run([LAUNCHER, "-p", "6 * 7"], [])).toMatchObject({ stdout: "42\n", stderr: "" });
  expect(calls()).toBe("");
});

test("an old Node fetches a new one once, says so in one line, and leaves PATH alone", () => {
  const { run, calls, env } = machine({ micromamba, npm });
  const first = run([LAUNCHER, "-p", "process.env.PATH"]);
  expect(first.stdout).toBe(`${env.PATH}\n`);
  expect(first.stderr).toMatch(/^forerun: .* fetching Node 22 .*\n$/);
  const second = run([resolve("bin/forerun.js"), "--version"]);
  expect(second).toMatchObject({ stdout: expect.stringMatching(/^forerun \d/), stderr: "" });
  expect(calls()).toBe("micromamba");
});

test.each([
  ["missing", { npm }],
  ["failing", { npm, micromamba: broken }],
])("with micromamba %s, Node comes from npm", (_, programs) => {
  const { run, calls } = machine(programs);
  expect(run([LAUNCHER, "-p", "6 * 7"]).stdout).toBe("42\n");
  expect(calls()).toBe("npm");
});

test("a fetched Node that was deleted is fetched again", () => {
  const { run, calls, env } = machine({ micromamba });
  run([LAUNCHER, "-e", ""]);
  const folder = readdirSync(env.FORERUN_CACHE_DIR).find((name) => !name.endsWith(".path"));
  rmSync(join(env.FORERUN_CACHE_DIR, folder), { recursive: true });
  expect(run([LAUNCHER, "-p", "6 * 7"]).stdout).toBe("42\n");
  expect(calls()).toBe("micromamba micromamba");
});

test("with no way to fetch Node it gives each reason, fails, and leaves nothing", () => {
  const { run, env } = machine({ npm: broken });
  const { status, stderr } = run([LAUNCHER, "-e", ""]);
  expect(status).toBe(1);
  expect(stderr).toMatch(/Install Node 22.19 or later[\s\S]*micromamba is not installed[\s\S]*no network/);
  expect(readdirSync(env.FORERUN_CACHE_DIR)).toEqual([]);
});

test("arguments, the exit code and a fatal signal pass through", () => {
  const { run } = machine({ micromamba });
  expect(run([LAUNCHER, "-p", "process.argv[1]", "a b; $c"]).stdout).toBe("a b; $c\n");
  expect(run([LAUNCHER, "-e", "process.exit(7)"]).status).toBe(7);
  expect(run([LAUNCHER, "-e", "process.kill(process.pid, 'SIGTERM')"]).signal).toBe("SIGTERM");
});

test.each(["SIGINT", "SIGTERM", "SIGHUP"] as const)("%s reaches the program", async (signal) => {
  const program = `process.on("${signal}", () => process.exit(9)); console.log("up"); setInterval(() => {}, 1000)`;
  const child = spawn(process.execPath, [...AS_OLD_NODE, LAUNCHER, "-e", program], {
    env: machine({ micromamba }).env,
  });
  await once(child.stdout, "data");
  child.kill(signal);
  expect(await once(child, "exit")).toEqual([9, null]);
});

test("a checkout runs its build only while no source is newer, and an installed package always does", () => {
  const { run, env } = machine({});
  const root = env.FORERUN_CACHE_DIR;
  const says = (word: string) => `export const main = () => console.log("${word}");`;
  cpSync("bin", join(root, "bin"), { recursive: true });
  writeFiles(root, {
    "package.json": '{"type":"module"}',
    "tsconfig.json": "{}",
    "src/cli/main.ts": says("source"),
  });
  const ran = () => run([join(root, "bin/forerun.js")], []).stdout.trim();
  const build = (offsetSeconds: number) => {
    writeFiles(root, { "dist/cli/main.js": says("build") });
    utimesSync(join(root, "dist/cli/main.js"), 0, Date.now() / 1000 + offsetSeconds);
  };

  expect(ran()).toBe("source");
  build(+3600);
  expect(ran()).toBe("build");
  build(-3600);
  expect(ran()).toBe("source");
  rmSync(join(root, "tsconfig.json"));
  expect(ran()).toBe("build");
});
