// Every fenced block in the README, CONTRIBUTING.md and docs/ is run, checked, or excused here with its reason.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, inject, test } from "vitest";
import { readSettings } from "../src/hosts/settings-file.ts";
import { askingHost, sh } from "./support/asking-host.ts";
import { folderWith } from "./support/cache-folder.ts";
import { allBlocks, type Block, blocksOf, commandsOf } from "./support/doc-blocks.ts";
import { scriptTurns, startPi } from "./support/pi.ts";

const read = (path: string) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");

/** A block, or one command of a shell block, as `PAGE LANGUAGE: TEXT`. */
const itemsOf = (block: Block) =>
  (block.language === "sh" ? commandsOf(block) : [block.code]).map(
    (text) => `${block.page} ${block.language}: ${text}`,
  );
const BLOCKS = allBlocks();
const ITEMS = BLOCKS.flatMap(itemsOf);
const blocks = (pattern: RegExp) => BLOCKS.filter((block) => itemsOf(block).some((it) => pattern.test(it)));

const SETTINGS = /^\S+ json: \{\s*"forerun":/;
const EFFECT = /^docs\/approvals\.md text: If you say yes/;
const PI_TEST = /^CONTRIBUTING\.md ts: const pi = await startPi/;
const BENCHMARK = / sh: npm run (-s )?bench -- /;
const INSTALLS = "scripts/check-installs.ts";

/** An item's first row counts. `by` is the file that runs it, and words which show that the file still does. */
const ROWS: ({ is: RegExp } & (
  | { by: [file: string, words: string] }
  | { here: true }
  | { excuse: string }
))[] = [
  { is: SETTINGS, here: true },
  { is: EFFECT, here: true },
  { is: PI_TEST, here: true },
  {
    is: /^docs\/extensions\.md ts: .*forerun:call/s,
    by: ["test/pi-permissions.test.ts", "docs/extensions.md"],
  },
  { is: /^docs\/(?!extensions)\S+ ts:/, by: ["test/docs-samples.test.ts", "test.each(PROGRAMS)"] },
  { is: /^README\.md sh: npm install -g /, by: [INSTALLS, 'blocksOf("README.md")'] },
  {
    is: /^docs\/embedding\.md sh: (npm install |cp -R node_modules|node examples\/)/,
    by: [INSTALLS, 'blocksOf("docs/embedding.md")'],
  },
  { is: /^docs\/opencode\.md json: \{ "plugins"/, by: [INSTALLS, 'blocksOf("docs/opencode.md")'] },
  { is: / sh: npm ci && npm run demo$/, by: [INSTALLS, '"npm", "run", "demo"'] },
  { is: / sh: npm test$/, by: [".ci/run", "npm test"] },
  { is: / sh: forerun$/, by: ["test/pi-session.test.ts", "startPi("] },
  { is: / sh: forerun doctor( --fix)?$/, by: ["src/cli/doctor.test.ts", '"--fix"'] },
  {
    is: BENCHMARK,
    excuse: "It takes minutes, recorded data or a model. Its name and flags are checked here.",
  },
  {
    is: / sh: sudo apt install /,
    excuse: "It changes the system. The tests fetch these programs without root.",
  },
  {
    is: /^docs\/opencode\.md json: \{ "providers"/,
    excuse: "It is OpenCode's setting for the real OpenAI, which no test reaches. It is only parsed.",
  },
  { is: /^docs\/how-it-works\.md mermaid:/, excuse: "It is a drawing." },
];
const unlisted = (items: string[]) => items.filter((item) => !ROWS.some(({ is }) => is.test(item)));

test("every block is in the table, and every row has a block", () => {
  expect(unlisted(ITEMS)).toEqual([]);
  expect(ROWS.filter(({ is }) => !ITEMS.some((item) => is.test(item)))).toEqual([]);
});

test("a new block is noticed however it is fenced, and so is a new line in a listed one", () => {
  const text =
    "```\nbare\n```\n\n- item\n  ~~~yaml\n  a: 1\n  ~~~\n\n```sh\nnpm test # fine\nforerun new\n```\n";
  expect(unlisted(blocksOf("README.md", text).flatMap(itemsOf))).toEqual([
    "README.md : bare\n",
    "README.md yaml:   a: 1\n",
    "README.md sh: forerun new",
  ]);
});

test.each(ROWS.flatMap((row) => ("by" in row ? [row.by] : [])))("%s still has %s", (file, words) => {
  expect(read(file)).toContain(words);
});

test.each(blocks(/^\S+ json:/))("the JSON at line $line of $page is well formed", ({ code }) => {
  expect(JSON.parse(code)).toBeTypeOf("object");
});

test.each(blocks(SETTINGS))(
  "the settings at line $line of $page are read with no fault",
  async ({ code }) => {
    const user = folderWith({ "settings.json": code }).at("settings.json");
    const loaded = await readSettings({ user, under: "forerun" });
    expect(loaded).toMatchObject({ problems: [], settings: JSON.parse(code).forerun });
  },
);

test.each(ITEMS.filter((item) => BENCHMARK.test(item)))("%s names a benchmark and its flags", (item) => {
  const name = /bench -- ([a-z]+)/.exec(item)?.[1];
  const source = read(`bench/${name ?? "run"}.ts`);
  const flags = [...item.matchAll(/--([a-z][\w-]*)/g)].map(([, flag]) => flag);
  expect(flags.filter((flag) => !new RegExp(`--${flag}\\b|\\b${flag}"?: `).test(source))).toEqual([]);
});

test.skipIf(!inject("sandbox")).each(blocks(EFFECT))("$page shows a real effect", async ({ code }) => {
  const files = { "notes.txt": "a note\n".repeat(12) };
  const agent = await askingHost({ tidy: [[sh("rm notes.txt")]] }, { files });
  execFileSync("git", ["init", "--quiet"], { cwd: agent.host.cwd });
  const [remove] = await agent.next("tidy");
  await agent.ask(remove);
  await agent.stopped();
  const lines = code.trimEnd().split("\n");
  expect(agent.effect(remove)?.slice(0, lines.length)).toEqual(lines);
});

test.each(blocks(PI_TEST))("the test in $page passes", async ({ code }) => {
  const run = new Function("startPi", "scriptTurns", `return (async () => { ${code} return pi; })()`);
  expect((await run(startPi, scriptTurns)).terminal.screen()).toContain("Hello.");
});
