import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/cache-folder.ts";
import {
  combineHeuristics,
  docHeuristic,
  importHeuristic,
  namedPaths,
  packageNeighborHeuristic,
  testPairHeuristic,
} from "../index.ts";
import { LANGUAGES } from "./imports.ts";
import { FORMS, TRIMS } from "./names.ts";
import { CONVENTIONS } from "./test-pairs.ts";

test.each([
  ...CONVENTIONS.map(({ example }) => example),
  ["a.py", "a_test.py"],
  ["a.py", "tests/test_a.py"],
  ["src/pkg/a.py", "tests/test_a.py"],
  ["src/a.ts", "src/a.spec.ts"],
  ["src/a.js", "src/__tests__/a.js"],
  ["src/x/a.ts", "src/__tests__/x/a.test.ts"],
  ["src/$&.ts", "tests/$&.test.ts"],
  ["src/a.rs", "src/a_test.rs"],
])("%s and %s are a pair both ways, where both exist", async (subject, check) => {
  const { at } = folderWith([subject, check, ".git/HEAD"]);
  expect(await testPairHeuristic(at(subject))).toEqual([at(check)]);
  expect(await testPairHeuristic(at(check))).toEqual([at(subject)]);
  expect(await testPairHeuristic(folderWith([subject, ".git/HEAD"]).at(subject))).toEqual([]);
});

test("neighbours are the first five other files with the extension", async () => {
  const { at } = folderWith([..."gfedcba"].map((name) => `${name}.go`).concat("0.md", "0.go/inner.go"));
  expect(await packageNeighborHeuristic(at("b.go"))).toEqual([..."acdef"].map((name) => at(`${name}.go`)));
  expect(await packageNeighborHeuristic(at("gone/b.go"))).toEqual([]);
});

test("docs are the nearest ones inside the repository", async () => {
  const docs = ["repo/src/README.md", "repo/CHANGELOG.md", "repo/readme"];
  const { at } = folderWith([...docs, "README.md", "repo/.git/HEAD", "repo/src/a.ts", "repo/src/readme.ts"]);
  expect(await docHeuristic(at("repo/src/a.ts"))).toEqual(docs.map(at));
});

test.each([
  ...LANGUAGES.map(({ example }) => example),
  {
    from: "a.js",
    line: "const b = require('./b'), c = require('./gone'), d = require('d');",
    to: "b/index.js",
  },
  { from: "a.ts", line: 'export {\r\n  b,\r\n} from "./b";', to: "b.tsx" },
  { from: "a.ts", line: 'await import("./b.json")', to: "b.json" },
  { from: "pkg/a.py", line: "import os, pkg.b as b", to: "pkg/b/__init__.py" },
  { from: "pkg/a.py", line: "from . import (\n  b,\n)", to: "pkg/b.py" },
  { from: "src/x/a.rs", line: "use crate::b::Thing;", to: "src/b/mod.rs" },
  { from: "a.go", line: 'import (\n\t"fmt"\n\tz "example.com/m/b"\n)', to: "b/c.go" },
])("$from imports $to", async ({ from, line, to }) => {
  const { at } = folderWith({ [from]: line, [to]: "", "go.mod": "module example.com/m\n" });
  expect(await importHeuristic(at(from))).toEqual([at(to)]);
});

test("combined heuristics give each path once and survive a failing one", async () => {
  const broken = () => {
    throw new Error("broken");
  };
  const combined = combineHeuristics(
    () => ["/a", "/b"],
    broken,
    async (path) => ["/b", path],
  );
  expect(await combined("/c")).toEqual(["/a", "/b", "/c"]);
});

test.each([
  ...[...FORMS, ...TRIMS].map(({ example }) => example),
  ["see [this](./src/a.ts#L3), please", "src/a.ts"],
  ["\u001b[35msrc/é.ts\u001b[0m:1:x", "src/é.ts"],
  ["the Makefile says", "Makefile"],
  ["it is in store.ts", "src/deep/store.ts"],
  ["deep/store.ts:4: found", "src/deep/store.ts"],
  [`${"noise ".repeat(1e6)}FAIL src/a.ts`, "src/a.ts"],
])("a named file is found (%#)", async (text, name) => {
  const { root, at } = folderWith([name, "other.ts"]);
  expect(await namedPaths(text, root)).toEqual([at(name)]);
});

test("named paths may be absolute, and are never folders, missing, ambiguous or outside", async () => {
  const { at } = folderWith(["out.ts", "p/a.ts", "p/x/same.ts", "p/y/same.ts"]);
  const text = `x gone.ts x/gone.ts same.ts ../out.ts ${at("out.ts")} file://${at("p/a.ts")}`;
  expect(await namedPaths(text, at("p"))).toEqual([at("p/a.ts")]);
});

test("only the first twelve named files are given", async () => {
  const names = Array.from({ length: 20 }, (_, i) => `src/${20 - i}.ts`);
  const { root, at } = folderWith(names);
  expect(await namedPaths(names.join("\r\n"), root)).toEqual(names.slice(0, 12).map(at));
});
