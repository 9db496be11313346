// No test runs most benchmarks and scripts, so a renamed file or export would break them unnoticed.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "./support/cache-folder.ts";

const checkout = resolve(import.meta.dirname, "..");
/** TypeScript's codes for a missing module or export. These files are not held to its other checks. */
const MISSING = /error TS(2305|2307|2459|2724):/;

test("all that the benchmarks and scripts import exists", { timeout: 180_000 }, () => {
  const { root, at } = folderWith({ "planted.mts": 'import { gone } from "./nowhere.ts"; gone();' });
  const config = {
    extends: join(checkout, "tsconfig.json"),
    compilerOptions: { noEmit: true, rootDir: "/", typeRoots: [join(checkout, "node_modules/@types")] },
    include: ["planted.mts", join(checkout, "bench"), join(checkout, "scripts")],
  };
  writeFileSync(at("tsconfig.json"), JSON.stringify(config));
  const tsc = join(checkout, "node_modules/typescript/bin/tsc");
  const { stdout } = spawnSync(process.execPath, [tsc], { cwd: root, encoding: "utf8" });
  const missing = stdout.split("\n").filter((line) => MISSING.test(line));
  expect(missing).toEqual([expect.stringContaining("./nowhere.ts")]);
});
