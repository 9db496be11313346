import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { folderWith } from "./support/cache-folder.ts";

const checkout = resolve(import.meta.dirname, "..");
const read = (path: string) => readFileSync(join(checkout, path), "utf8");
const sourceOf = (entry: string) =>
  manifest.exports[entry].default.replace(/^\.\/dist\/(.*)\.js$/, "src/$1.ts");

test("the samples in the docs, and the examples, compile under strict settings", () => {
  const { root, at } = folderWith({ "package.json": '{ "type": "module" }' });
  symlinkSync(join(checkout, "node_modules"), at("node_modules"));
  cpSync(join(checkout, "examples"), at("examples"), { recursive: true });
  for (const page of ["embedding", "api", "read-cache"]) {
    const text = read(`docs/${page}.md`);
    const samples = [...text.matchAll(/^```ts\n(.*?)^```/gms)];
    expect(samples, page).not.toEqual([]);
    for (const { 1: code, index } of samples) {
      // Padded, so that an error gives the line in the page.
      const line = text.slice(0, index).split("\n").length;
      writeFileSync(at(`${page}-${line}.ts`), "\n".repeat(line) + code);
    }
  }
  const paths = Object.fromEntries(
    [".", "./cache", "./ai-sdk"].map((entry) => [
      `forerun${entry.slice(1)}`,
      [join(checkout, sourceOf(entry))],
    ]),
  );
  const { rootDir, outDir, ...shared } = JSON.parse(read("tsconfig.json")).compilerOptions;
  const compilerOptions = { ...shared, paths, noEmit: true, declaration: false };
  writeFileSync(at("tsconfig.json"), JSON.stringify({ compilerOptions }));

  const tsc = join(checkout, "node_modules/typescript/bin/tsc");
  const { stdout, status } = spawnSync(process.execPath, [tsc], { cwd: root, encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});

test("the reference names every export of forerun and forerun/ai-sdk, types included", () => {
  const sources = [sourceOf("."), sourceOf("./ai-sdk"), "src/base/host.ts"].map(read).join("\n");
  const names = [
    ...sources.matchAll(/^export (?:type )?\{([^}]*)\}|^export (?:interface|type|function) (\w+)/gm),
  ]
    .flatMap(([, list, name]) => name ?? list.match(/\w+/g))
    .filter((name) => name !== "type");
  expect(names).toEqual(expect.arrayContaining(["Forerun", "ToolKind", "withForerun"]));
  const reference = read("docs/api.md");
  expect(names.filter((name) => !new RegExp(`\`(new )?${name}\\b`).test(reference))).toEqual([]);
});
