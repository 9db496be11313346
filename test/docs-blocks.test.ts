// The manual's commands, settings and previews, found by what they hold. docs-samples.test.ts runs its programs.
import { execFileSync, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { type ParseError, parse } from "jsonc-parser";
import { expect, inject, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { FORERUN_BIN } from "../src/cli/demo/stage.ts";
import { readSettings } from "../src/hosts/settings-file.ts";
import { askingHost, sh } from "./support/asking-host.ts";
import { folderWith } from "./support/cache-folder.ts";
import { allBlocks, commandsOf } from "./support/doc-blocks.ts";
import { scriptTurns, startPi } from "./support/pi.ts";

const BLOCKS = allBlocks();
const blocks = (language: RegExp, code = /./) =>
  BLOCKS.filter((block) => language.test(block.language) && code.test(block.code));
const COMMANDS = blocks(/^(sh|bash)$/)
  .flatMap(commandsOf)
  .flatMap((line) => line.split(" && "));
const wordsAfter = (start: RegExp) => [...new Set(COMMANDS.flatMap((line) => start.exec(line)?.[1] ?? []))];

test("each forerun command, with its flags, is one that --help lists", () => {
  const env = { PATH: process.env.PATH, HOME: folderWith().root, PI_OFFLINE: "1" };
  const help = execFileSync(process.execPath, [FORERUN_BIN, "--help"], { env, encoding: "utf8" });
  const usages = help.split("\n").map((line) => line.trim().split(/[\s[\]]+/));
  const isListed = (command: string) => {
    const [name, ...args] = command.split(" ");
    const usage = usages.find(([program, listed]) => program === "forerun" && listed === name);
    return usage && args.every((arg) => !arg.startsWith("-") || usage.includes(arg));
  };
  const commands = wordsAfter(/^forerun ([a-z].*)/);
  expect(commands).not.toEqual([]);
  expect(commands.filter((command) => !isListed(command))).toEqual([]);
});

test("each npm script and each benchmark exists", () => {
  expect(Object.keys(manifest.scripts)).toEqual(expect.arrayContaining(wordsAfter(/^npm run (?:-s )?(\S+)/)));
  const runner = fileURLToPath(new URL("../bench/run.ts", import.meta.url));
  const { stderr } = spawnSync(process.execPath, [runner, "?"], { encoding: "utf8" });
  const known = /There are: (.*)\./.exec(stderr)?.[1].split(", ");
  expect(known).toEqual(expect.arrayContaining(wordsAfter(/^npm run (?:-s )?bench -- ([a-z]+)/)));
});

test.each(blocks(/^jsonc?$/))("the JSON at line $line of $page is well formed", ({ code }) => {
  const errors: ParseError[] = [];
  expect(parse(code, errors, { allowTrailingComma: true })).toBeTypeOf("object");
  expect(errors).toEqual([]);
});

test.each(blocks(/^jsonc?$/, /"forerun":\s*\{/))(
  "the settings at line $line of $page are read with no fault",
  async ({ code }) => {
    const user = folderWith({ "settings.json": code }).at("settings.json");
    const loaded = await readSettings({ user, under: "forerun" });
    expect(loaded).toMatchObject({ problems: [], settings: parse(code).forerun });
  },
);

// A preview is that of `rm notes.txt`, unless comments before it say `<!-- given: SCRIPT -->` and `<!-- asked: COMMAND -->`.
test.skipIf(!inject("sandbox")).each(blocks(/^(text)?$/, /^If you say yes/))(
  "the preview at line $line of $page is the start of a real one",
  async ({ code, notes: { given = "seq 12 >notes.txt", asked = "rm notes.txt" } }) => {
    const agent = await askingHost({ tidy: [[sh(asked)]] });
    const git = "git init -q; git config user.name Test; git config user.email test@example.com";
    execFileSync("bash", ["-ec", `${git}\n${given}`], { cwd: agent.host.cwd });
    const [call] = await agent.next("tidy");
    await agent.ask(call);
    await agent.stopped();
    const lines = code.trimEnd().split("\n");
    expect(agent.effect(call)?.slice(0, lines.length)).toEqual(lines);
  },
);

test.each(blocks(/^ts$/, /await startPi\(/))("the test at line $line of $page passes", async ({ code }) => {
  const run = new Function(
    "startPi",
    "scriptTurns",
    "expect",
    `return (async () => { ${code} return pi; })()`,
  );
  expect((await run(startPi, scriptTurns, expect)).requests).not.toEqual([]);
});
