import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const SRC = fileURLToPath(new URL("../src", import.meta.url));
/** Each may import only those after it. */
const LAYERS = [
  "cli/",
  "hosts/pi/",
  "hosts/ai-sdk/",
  "hosts/opencode/",
  "hosts/claude/",
  "hosts/",
  "index.ts",
  "conversation/",
  "engine/",
  "workspace/",
  "sandbox/",
  "overlay/",
  "policy/",
  "cache/",
  "base/",
];
const SDKS = [
  { packages: /^@earendil-works\//, allowedIn: /^(cli|hosts\/pi)\// },
  { packages: /^(ai$|@ai-sdk\/)/, allowedIn: /^hosts\/ai-sdk\// },
];

const layerOf = (file) => LAYERS.findIndex((layer) => file.startsWith(layer));
const IMPORT = /(?:^(?:import|export|}).* from |import\(|^import )"([^"]+)"/gm;
const files = globSync("**/*.ts", { cwd: SRC }).filter((file) => !file.endsWith(".test.ts"));
const imports = files.flatMap((file) =>
  [...readFileSync(join(SRC, file), "utf8").matchAll(IMPORT)].map(([, target]) => ({
    file,
    target: target.startsWith(".") ? join(dirname(file), target) : target,
    local: target.startsWith("."),
  })),
);

test("every source file is in a layer", () => {
  expect(imports.length).toBeGreaterThan(files.length);
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
});

test("imports point down the layers", () => {
  const upward = imports.filter(({ file, target, local }) => local && layerOf(target) < layerOf(file));
  expect(upward).toEqual([]);
});

test("outside the demo, one file starts processes", () => {
  const starters = imports.filter(
    ({ file, target }) => target === "node:child_process" && !/^cli\/demo\//.test(file),
  );
  expect(starters.map(({ file }) => file)).toEqual(["base/process.ts"]);
});

test("the engine touches no file, and knows only the workspace's port", () => {
  const reached = imports.filter(({ file }) => file.startsWith("engine/")).map(({ target }) => target);
  const machine = reached.filter((target) =>
    /^(node:fs|workspace|sandbox|overlay|base\/(files|process))/.test(target),
  );
  expect(new Set(machine)).toEqual(new Set(["workspace/workspace.ts"]));
});

test("no adapter imports another", () => {
  const adapterOf = (file) => /^hosts\/(pi|ai-sdk|opencode|claude)\//.exec(file)?.[1];
  const crossing = imports.filter(
    ({ file, target }) => adapterOf(file) && adapterOf(target) && adapterOf(file) !== adapterOf(target),
  );
  expect(crossing).toEqual([]);
});

test("the adapters' kit is not exported", () => {
  const isEntry = (file) => /(^|\/)index\.ts$/.test(file);
  const exported = files
    .filter(isEntry)
    .flatMap((file) =>
      [...readFileSync(join(SRC, file), "utf8").matchAll(/^export [^;(]*from "([^"]+)"/gm)].map(
        ([, target]) => join(dirname(file), target),
      ),
    );
  expect(exported.length).toBeGreaterThan(0);
  expect(exported.filter((target) => target.startsWith("hosts/kit/"))).toEqual([]);
});

test("only a host's adapter imports its SDK", () => {
  const strays = imports.filter(({ file, target }) =>
    SDKS.some((sdk) => sdk.packages.test(target) && !sdk.allowedIn.test(file)),
  );
  expect(strays).toEqual([]);
});

/** One circle for each import that leads back to a file whose imports are still being followed. */
function circlesIn(edges: { file: string; target: string }[]): string[] {
  const targets = Map.groupBy(edges, ({ file }) => file);
  const done = new Set<string>();
  const follow = (file: string, path: string[]): string[] => {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(" > ")];
    if (done.has(file)) return [];
    done.add(file);
    return (targets.get(file) ?? []).flatMap(({ target }) => follow(target, [...path, file]));
  };
  return [...targets.keys()].flatMap((file) => follow(file, []));
}

test("no import leads in a circle, not even one of types", () => {
  const [first] = imports.filter(({ local }) => local);
  expect(circlesIn([first, { file: first.target, target: first.file }])).toHaveLength(1);
  expect(circlesIn(imports)).toEqual([]);
});
