import { spawnSync } from "node:child_process";
import { cpSync, globSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { runProcess } from "../src/base/process.ts";
import { folderWith } from "./support/cache-folder.ts";
import { allBlocks } from "./support/doc-blocks.ts";
import { startWire } from "./support/wire.ts";
import { story } from "./support/wire-agent.ts";

const checkout = resolve(import.meta.dirname, "..");
const ENTRIES = [".", "./cache", "./ai-sdk"];
const read = (path: string) => readFileSync(join(checkout, path), "utf8");
const sourceOf = (entry: string) =>
  manifest.exports[entry].default.replace(/^\.\/dist\/(.*)\.js$/, "src/$1.ts");

/** A block that imports nothing is no program: it is an extension of pi's, or part of a test. */
const PROGRAMS = allBlocks()
  .filter(({ code, language }) => language === "ts" && /^import /m.test(code))
  .map((block) => ({ ...block, page: basename(block.page, ".md") }));

/**
 * How a sample is used, found by words that it holds. One that is in no row only has to run without an error.
 * `given` is support/doc-samples.ts.
 */
const USES = [
  {
    holds: "drawGhost(",
    use: `await submit("hello"); await given.until(() => given.drawn[0]);
      await submit(given.drawn[0]); await forerun.close();`,
    prints: /^Heard hello\.Heard fix it\.$/,
  },
  {
    holds: "projectOf(options)",
    use: `const { tools } = withForerun({ model, tools: { bash }, speculate: { bash: { files: "view" } } });
      console.log(await tools.bash.execute({ command: "ls" }, { toolCallId: "1", messages: [] }));`,
    prints: /package\.json.*exitCode: 0/s,
  },
  {
    holds: "forerun.inject(",
    use: 'await submit("go on"); await forerun.close(); console.log(conversation.history.length);',
    prints: /^Heard go on\.\n4\n$/,
  },
  {
    holds: "function onTab",
    use: `forerun.turnEnded(given.conversation); await given.until(() => forerun.input.ghost);
      onDown(); onEdit(""); onTab(); onEscape(); await forerun.close();`,
    prints: /^submitted fix it\n$/,
  },
  {
    holds: "function onEvent",
    use: 'const { Forerun } = await import("forerun"); new Forerun(given.host, { onEvent }).turnEnded(undefined);',
    prints: /^no suggestion: the turn failed/,
  },
  { holds: "startSpeculation(", prints: /run the tests/ },
  {
    holds: "new OverlayFs(",
    use: 'console.log((await import("node:fs")).readFileSync("notes.txt", "utf8"));',
    prints: /^draft\n\n$/,
  },
  { holds: "new Prefetcher(", prints: /^1\n$/ },
];

test.each(PROGRAMS)("the sample at line $line of $page runs", async ({ code }) => {
  const found = USES.find(({ holds }) => code.includes(holds));
  const { url } = await startWire("anthropic", story());
  const exports = Object.fromEntries(ENTRIES.map((entry) => [entry, `./${sourceOf(entry)}`]));
  const given = JSON.stringify(join(checkout, "test/support/doc-samples.ts"));
  const { root, at } = folderWith({
    "package.json": JSON.stringify({ name: "forerun", type: "module", exports }),
    "sample.ts": [
      `import * as given from ${given};`,
      code.replace(/^declare (?:const|function) (\w+).*$/gm, `import { $1 } from ${given};`),
      found?.use,
    ].join("\n"),
  });
  for (const name of ["node_modules", "src"]) symlinkSync(join(checkout, name), at(name));
  const env = {
    ...process.env,
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: "none",
    FORERUN_STATE_DIR: at(".state"),
  };
  const { output, exitCode } = await runProcess([process.execPath, "sample.ts"], { cwd: root, env });
  expect({ exitCode, output: String(output) }).toEqual({
    exitCode: 0,
    output: expect.stringMatching(found?.prints ?? ""),
  });
});

test("the samples in the docs, and the examples, compile under strict settings", () => {
  const { root, at } = folderWith({ "package.json": '{ "type": "module" }' });
  symlinkSync(join(checkout, "node_modules"), at("node_modules"));
  cpSync(join(checkout, "examples"), at("examples"), { recursive: true });
  for (const { page, line, code } of PROGRAMS) {
    // Padded, so that an error gives the line in the page.
    writeFileSync(at(`${page}-${line}.ts`), "\n".repeat(line) + code);
  }
  const paths = Object.fromEntries(
    ENTRIES.map((entry) => [`forerun${entry.slice(1)}`, [join(checkout, sourceOf(entry))]]),
  );
  const { rootDir, outDir, ...shared } = JSON.parse(read("tsconfig.json")).compilerOptions;
  const compilerOptions = { ...shared, paths, noEmit: true, declaration: false };
  writeFileSync(at("tsconfig.json"), JSON.stringify({ compilerOptions }));

  const tsc = join(checkout, "node_modules/typescript/bin/tsc");
  const { stdout, status } = spawnSync(process.execPath, [tsc], { cwd: root, encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});

test("the manual names every export of forerun and forerun/ai-sdk, types included", () => {
  const sources = [sourceOf("."), sourceOf("./ai-sdk"), "src/base/host.ts"].map(read).join("\n");
  const names = [
    ...sources.matchAll(/^export (?:type )?\{([^}]*)\}|^export (?:interface|type|function) (\w+)/gm),
  ]
    .flatMap(([, list, name]) => name ?? list.replace(/\w+ as /g, "").match(/\w+/g))
    .filter((name) => name !== "type");
  expect(names).toEqual(expect.arrayContaining(["Forerun", "ToolKind", "withForerun"]));
  const reference = globSync("docs/*.md", { cwd: checkout }).map(read).join("\n");
  expect(names.filter((name) => !new RegExp(`\`(new )?${name}\\b`).test(reference))).toEqual([]);
});
