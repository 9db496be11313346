// Installs the last commit in each way that the README offers, outside the checkout, and uses the result.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import {
  existsSync,
  globSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import PQueue from "p-queue";
import { cacheFolder } from "../src/base/files/folders.ts";
import { testedClaude } from "../src/cli/claude-package.ts";
import type { DemoHost } from "../src/cli/demo/demo-host.ts";
import { inClaude } from "../src/cli/demo/in-claude.ts";
import { inOpenCode } from "../src/cli/demo/in-opencode.ts";
import { inPi } from "../src/cli/demo/in-pi.ts";
import { play } from "../src/cli/demo/play.ts";
import type { Stage } from "../src/cli/demo/stage.ts";
import { onStoryStage } from "../src/cli/demo/story.ts";
import { Terminal } from "../src/cli/demo/terminal.ts";
import { testedOpenCode } from "../src/cli/opencode-package.ts";
import { findPi, PI } from "../src/cli/pi-package.ts";
import { blocksOf, commandsOf } from "../test/support/doc-blocks.ts";

const checkout = resolve(import.meta.dirname, "..");
const URL_IN_DOCS = "git+file:///path/to/forerun";
const root = mkdtempSync(join(tmpdir(), "forerun-installs-"));
const NPM = { npm_config_loglevel: "error", npm_config_audit: "false", npm_config_prefer_offline: "true" };
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

async function run(cwd: string, argv: string[], env: Record<string, string> = {}): Promise<string> {
  const [program = "", ...args] = argv;
  try {
    return (
      await promisify(execFile)(program, args, {
        cwd,
        env: { ...process.env, ...NPM, ...env },
      })
    ).stdout;
  } catch (error) {
    const { message, stdout } = error as Error & { stdout: string };
    throw new Error(`${message}\n${stdout}`);
  }
}

function newProject(): string {
  const folder = mkdtempSync(join(root, "project-"));
  writeFileSync(join(folder, "package.json"), '{ "private": true, "type": "module" }');
  return folder;
}

async function newClone(): Promise<string> {
  const clone = mkdtempSync(join(root, "clone-"));
  await run(root, ["git", "clone", "--quiet", checkout, clone]);
  symlinkSync(join(checkout, "node_modules"), join(clone, "node_modules"));
  return clone;
}

/** Has Node and the sandbox's programs, but not the packages that the command must fetch by itself. */
function newCache(): string {
  const cache = mkdtempSync(join(root, "cache-"));
  for (const name of existsSync(cacheFolder()) ? readdirSync(cacheFolder()) : [])
    if (!name.includes("-for-")) symlinkSync(join(cacheFolder(), name), join(cache, name));
  return cache;
}

async function playsTheDemo(cwd: string, bin: string): Promise<void> {
  const output = await run(cwd, [bin, "demo", "--headless"], { FORERUN_CACHE_DIR: newCache() });
  assert.match(output, /The two trees are equal/);
  assert.match(output, /fix the bug .* 0 +ready/, output);
}

/** The whole demo takes a minute, and its first Tab shows as well that an install works. */
async function servesOneTurn(whole: DemoHost, prepare: (stage: Stage) => Promise<unknown>): Promise<void> {
  const host = { ...whole, story: { ...whole.story, followUps: whole.story.followUps.slice(0, 1) } };
  const playIt = async (stage: Stage): Promise<void> => {
    await prepare(stage);
    const { turns } = await play(stage, { speculation: true, host });
    assert.equal(turns[0]?.callsAfterTab, 0, "the turn was speculated");
  };
  await onStoryStage(true, playIt, host.story);
}

function startsPi(bin: string): Promise<void> {
  return servesOneTurn(inPi(bin), (stage) => {
    stage.env.FORERUN_CACHE_DIR = sharedCache;
    // This fetches pi, which the stage's own home folder may give no way to do.
    return run(root, [bin, "list"], {
      FORERUN_CACHE_DIR: sharedCache,
      PI_CODING_AGENT_DIR: stage.agentDir,
    });
  });
}

function imports(project: string, ...names: string[]): Promise<string> {
  const program = names.map((name) => `import "${name}";`).join("");
  return run(project, [process.execPath, "--input-type=module", "--eval", program]);
}

/** Follows the install lines of the embedding page, with this tarball for the package. */
async function runsTheExamples(source: string): Promise<string> {
  const project = newProject();
  const lines = blocksOf("docs/embedding.md").find(({ language }) => language === "sh")?.code ?? "";
  const script = lines.replace(URL_IN_DOCS, '"$SOURCE"');
  const env = { SOURCE: source, PATH: dirname(process.execPath) + delimiter + process.env.PATH };
  const typed = "printf 'check the greeting\\nfix it\\n'";
  assert.match(await run(project, ["bash", "-ec", `${typed} | {\n${script}}`], env), /Fixed/);
  const kilobytes = Number.parseInt(await run(project, ["du", "-sk", "node_modules"]), 10);
  return `${Math.round(kilobytes / 1024)} MB with the AI SDK`;
}

async function installsBesidePi(source: string): Promise<void> {
  const project = newProject();
  await run(project, ["npm", "install", source, `${PI}@${findPi().version}`]);
  await imports(project, "forerun/pi");
}

async function installsLocally(source: string): Promise<string> {
  const project = newProject();
  await run(project, ["npm", "install", source]);
  for (const name of ["ai", "@earendil-works", "@lydell", "@xterm"])
    assert.ok(!existsSync(join(project, "node_modules", name)), `the library does not install ${name}`);
  await imports(project, "forerun", "forerun/cache");
  return join(project, "node_modules/.bin/forerun");
}

/** After `forerun claude --install`, a plain `claude` has forerun. */
async function installsIntoClaude(bin: string): Promise<void> {
  const script = '"$0" claude --install && "$0" doctor | grep "plugin is installed" && exec claude "$@"';
  await servesOneTurn(inClaude(await testedClaude(console.error), ["sh", "-c", script, bin]), async () => {});
}

async function installsGlobally(...args: string[]): Promise<void> {
  const prefix = mkdtempSync(join(root, "prefix-"));
  await run(root, ["npm", "install", "--global", "--prefix", prefix, ...args]);
  await startsPi(join(prefix, "bin/forerun"));
  await installsIntoClaude(join(prefix, "bin/forerun"));
}

/** The README's own line, in a clone of its own, since packing builds again. */
async function followsTheReadme(): Promise<void> {
  const commands = blocksOf("README.md").flatMap(commandsOf);
  const install = commands.find((command) => command.startsWith("npm install -g ")) ?? "false";
  const own = await newClone();
  const prefix = mkdtempSync(join(root, "prefix-"));
  assert.match(await run(own, ["npm", "run", "demo", "--", "--help"]), /--headless/);
  await run(own, ["bash", "-ec", install], { npm_config_prefix: prefix });
  await startsPi(join(prefix, "bin/forerun"));
  await installsIntoClaude(join(prefix, "bin/forerun"));
}

async function newPi(): Promise<string> {
  const project = newProject();
  await run(project, ["npm", "install", `${PI}@${findPi().version}`]);
  return join(project, "node_modules/.bin/pi");
}

async function installsIntoPi(source: string, env: Record<string, string> = {}): Promise<void> {
  plainPi ??= newPi();
  const bin = await plainPi;
  await servesOneTurn(inPi(bin), ({ agentDir }) =>
    run(root, [process.execPath, bin, "--agent-dir", agentDir, "install", source], env),
  );
}

/** OpenCode installs what its settings name when it starts, with install scripts off. */
async function installsIntoOpenCode(source: string): Promise<void> {
  const host = inOpenCode(await testedOpenCode(console.error), source);
  // The stage has a home folder of its own, and must still reach the registry as this machine does.
  const forNpm = Object.entries(process.env).filter(([name]) =>
    /^npm_config_|_proxy$|_CA_CERTS$/i.test(name),
  );
  const userconfig = (await run(root, ["npm", "config", "get", "userconfig"])).trim();
  await servesOneTurn(host, async (stage) => {
    Object.assign(stage.env, Object.fromEntries(forNpm), { npm_config_userconfig: userconfig });
    // After a slow install OpenCode shows no model until it is started again.
    const first = new Terminal({ ...host.launch(stage, true), cwd: stage.project });
    const logs = (): string[] => globSync(".local/share/opencode/log/*.log", { cwd: stage.home });
    const loads = (log: string): boolean =>
      readFileSync(join(stage.home, log), "utf8").includes("loading plugin");
    await first
      .waitUntil(() => logs().some(loads), "OpenCode to install forerun", 300_000)
      .finally(() => first.close());
  });
}

const sharedCache = newCache();
let plainPi: Promise<string> | undefined;
const clone = await newClone();
const tarball = join(clone, (await run(clone, ["npm", "pack", "--silent"])).trim());
const gitUrl = `git+${pathToFileURL(clone)}`;
const [pluginLine] = JSON.parse(blocksOf("docs/opencode.md")[0]?.code ?? "").plugins as [string];
const tool = (name: string): string[] => [process.execPath, join(checkout, "node_modules/.bin", name)];

const CHECKS: Record<string, () => Promise<unknown>> = {
  "npm install TARBALL": () => installsLocally(tarball).then((bin) => playsTheDemo(root, bin)),
  "npm install -g TARBALL": followsTheReadme,
  "the examples": () => runsTheExamples(tarball).then(console.log),
  "forerun/pi beside pi": () => installsBesidePi(tarball),
  "npm install GIT_URL": () => installsLocally(gitUrl).then(startsPi),
  "npm install -g --install-links GIT_URL": () => installsGlobally("--install-links", gitUrl),
  "pi install npm:": () => installsIntoPi(`npm:forerun@${pathToFileURL(tarball)}`),
  // pi takes only a URL with a host, so git is told that this one means the clone.
  "pi install git:": () =>
    installsIntoPi("git:https://localhost/example/forerun", {
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: `url.${pathToFileURL(clone)}.insteadOf`,
      GIT_CONFIG_VALUE_0: "https://localhost/example/forerun",
    }),
  "OpenCode, TARBALL": () => installsIntoOpenCode(`forerun@${tarball}`),
  "OpenCode, GIT_URL": () => installsIntoOpenCode(pluginLine.replace(URL_IN_DOCS, gitUrl)),
  publint: () => run(root, [...tool("publint"), "run", "--strict", tarball]),
  attw: () => run(root, [...tool("attw"), "--profile", "esm-only", tarball]),
};

const wanted = Object.entries(CHECKS).filter(([name]) => name.includes(process.argv[2] ?? ""));
assert.ok(wanted.length > 0, `No check is named "${process.argv[2]}".`);
await new PQueue({ concurrency: 2 }).addAll(
  wanted.map(([name, check]) => async () => {
    const start = performance.now();
    try {
      await check();
      console.log(`ok      ${name} (${Math.round((performance.now() - start) / 1000)} s)`);
    } catch (error) {
      console.log(`FAILED  ${name}\n${(error as Error).message}`);
      process.exitCode = 1;
    }
  }),
);
