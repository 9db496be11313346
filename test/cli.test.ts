import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { FORERUN_BIN, onStage, type Stage } from "../src/cli/demo/stage.ts";
import { findPi } from "../src/cli/pi-package.ts";
import { scriptTurns, startPi } from "./support/pi.ts";

const script = scriptTurns({
  hello: { steps: ["Hello."], next: "run the tests" },
  "show the environment": {
    steps: [
      { calls: [{ name: "bash", args: { command: "env | grep -v ^PI_SESSION | sort" } }] },
      ({ toolResults }) => toolResults.join(""),
    ],
  },
});

function run({ project, env }: Stage, args: string[], bin = FORERUN_BIN) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((done) => {
    execFile(process.execPath, [bin, ...args], { cwd: project, env }, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    ).stdin?.end();
  });
}
const forerun = (...args: string[]) => onStage({ script }, (stage) => run(stage, args));

test("--version names forerun's and pi's", async () => {
  expect((await forerun("--version")).stdout).toBe(`forerun ${manifest.version} (pi ${findPi().version})\n`);
});

test("--help lists forerun's commands, then pi's options", async () => {
  const { code, stdout } = await forerun("--help");
  expect(stdout).toMatch(/forerun demo[\s\S]*forerun doctor[\s\S]*forerun stats[\s\S]*--list-models/);
  expect(code).toBe(0);
});

test("pi's flags and the user's models work, and without a terminal nothing is guessed", () =>
  onStage({ script }, async (stage) => {
    expect(await run(stage, ["--model", "scripted-other", "-p", "hello"])).toEqual({
      code: 0,
      stdout: "Hello.\n",
      stderr: "",
    });
    expect(stage.model.requests.map(({ model }) => model)).toEqual(["scripted-other"]);
  }));

test("pi's subcommands and failures come through", async () => {
  expect(await forerun("list")).toMatchObject({ code: 0, stdout: expect.stringContaining("No packages") });
  expect(await forerun("-Z")).toMatchObject({ code: 1, stderr: expect.stringContaining("-Z") });
});

test("a wrong flag for one of forerun's commands gets one line", async () => {
  expect(await forerun("demo", "--fast")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^forerun demo: .*--fast.*\n$/),
  });
});

test("commands see the environment that they see under plain pi", () =>
  onStage({ script }, async (stage) => {
    const args = ["-p", "show the environment"];
    const { stdout } = await run(stage, args);
    expect(stdout).toContain("AI_AGENT=pi");
    expect(stdout).toBe((await run(stage, args, findPi().bin)).stdout);
  }));

test("forerun runs pi's bundle, and loads neither a second copy of pi nor what a start can do without", async () => {
  const log = `import { registerHooks } from "node:module";
    registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) })`;
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(log)}` };
  const { stderr } = await onStage({ script, env }, (stage) => run(stage, ["-p", "hello"]));
  const ofPi = stderr.split("\n").filter((url) => url.startsWith("file:") && url.includes("@earendil-works"));
  expect(ofPi.length).toBeGreaterThan(0);
  expect(ofPi.filter((url) => !url.includes("/dist/bundle/"))).toEqual([]);
  const beforePi = stderr.slice(0, stderr.indexOf(ofPi[0])).match(/(?<=\/(src|dist)\/)\S+(?=\.[jt]s$)/gm);
  expect(beforePi?.sort()).toEqual(["base/files/folders", "cli/main", "cli/pi-package", "cli/start-pi"]);
});

test.each([
  ["plain pi", true],
  ["forerun", false],
])("after `pi install`, %s has the extension once", async (_, bare) => {
  const pi = await startPi({ bare, script, settings: { packages: [resolve(".")] } });
  pi.submit("hello");
  await pi.waitForSuggestion("run the tests");
  await pi.terminal.waitFor(/^ *ready/m);
  expect(pi.requests.filter((request) => request.isSuggestion && request.prompt === "hello")).toHaveLength(1);
  expect(pi.requestsFor("run the tests")).toHaveLength(1);
  expect(pi.terminal.screen()).not.toMatch(/conflict|Extension issues/i);
});

test("after `pi install`, pi lists the extension under its own name", async () => {
  const pi = await startPi({
    bare: true,
    script,
    settings: { packages: [resolve(".")], quietStartup: false },
  });
  await pi.terminal.waitFor(/\[Extensions\]\s+forerun/);
});
