import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { runProcess } from "../src/base/process.ts";
import { onStage, type Stage } from "../src/cli/demo/stage.ts";
import { writeFiles } from "../src/cli/demo/tree.ts";
import { findPi, PI } from "../src/cli/pi-package.ts";

const checkout = resolve(import.meta.dirname, "..");
const script = () => "Hello.";
/** Stands in for npm: it links the checkout's pi where the real one would put its download. */
const NPM = `mkdir -p node_modules/@earendil-works && ln -s "$REAL_PI" node_modules/${PI}`;

/** The package as npm installs it, with its dependencies and no pi. */
function installed({ root, project, env }: Stage, npm: string) {
  const folder = join(root, "installé");
  for (const name of ["bin", "src", "package.json", "tsconfig.json"])
    cpSync(join(checkout, name), join(folder, name), { recursive: true });
  for (const name of Object.keys(manifest.dependencies)) {
    mkdirSync(dirname(join(folder, "node_modules", name)), { recursive: true });
    symlinkSync(join(checkout, "node_modules", name), join(folder, "node_modules", name));
  }
  const content = `#!/bin/sh\ncat package.json >> "$HOME/asked"\n${npm}\n`;
  writeFiles(root, { "tools/npm": { mode: 0o755, content }, "home/asked": "" });
  const cache = join(root, "cache");
  const more = {
    PATH: `${root}/tools:${env.PATH}`,
    FORERUN_CACHE_DIR: cache,
    REAL_PI: dirname(findPi().manifest),
  };
  const run = async (...args: string[]) => {
    const argv = [process.execPath, join(folder, "bin/forerun.js"), ...args];
    const { exitCode, stdout, stderr } = await runProcess(argv, { cwd: project, env: { ...env, ...more } });
    return { exitCode, stdout: String(stdout), stderr: String(stderr) };
  };
  return { folder, cache, run, asked: () => readFileSync(join(root, "home/asked"), "utf8") };
}

test("pi is fetched by the first command that starts it, once, in place of one that is too old", () =>
  onStage({ script }, async (stage) => {
    const { folder, run, asked } = installed(stage, NPM);
    const old = { version: "1.9.0", exports: "./dist/index.js", bin: { pi: "dist/index.js" } };
    writeFiles(join(folder, "node_modules", PI), {
      "package.json": JSON.stringify(old),
      "dist/index.js": "",
    });
    expect((await run("--version")).stdout).toContain("(pi is fetched on first use)");
    expect(await run("--help")).toMatchObject({
      stdout: expect.stringContaining("forerun claude"),
      stderr: "",
    });
    expect([(await run("stats")).exitCode, asked()]).toEqual([0, ""]);

    const stderr = expect.stringMatching(/^forerun: fetching pi from npm into .*cache.*, once\.\n$/);
    expect(await run("-p", "hello")).toEqual({ exitCode: 0, stdout: "Hello.\n", stderr });
    expect(await run("-p", "hello")).toEqual({ exitCode: 0, stdout: "Hello.\n", stderr: "" });
    expect(JSON.parse(asked())).toEqual({ dependencies: { [PI]: manifest.devDependencies[PI] } });
  }));

test.each([
  ["fails", "echo no network >&2; exit 1", "no network"],
  ["is interrupted", "mkdir node_modules; kill -INT $PPID; sleep 60", "interrupted"],
])("a fetch that %s says why and what to do, and leaves nothing", (_, npm, why) =>
  onStage({ script }, async (stage) => {
    const { run, cache } = installed(stage, npm);
    const { exitCode, stderr } = await run("-p", "hello");
    expect(stderr).toMatch(new RegExp(`could not fetch pi. Try again, or install .*\\n.*${why}`));
    expect([exitCode, readdirSync(cache)]).toEqual([1, []]);
  }),
);
