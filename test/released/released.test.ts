import { spawnSync } from "node:child_process";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../support/cache-folder.ts";
import { main } from "./program.ts";

const checkout = resolve(import.meta.dirname, "../..");

test("a program written against the first release still runs", async () => {
  await expect(main(folderWith([]).root)).resolves.toBeUndefined();
});

test("and still compiles under strict settings", () => {
  const config = {
    extends: join(checkout, "tsconfig.json"),
    compilerOptions: { noEmit: true, rootDir: checkout, typeRoots: [join(checkout, "node_modules/@types")] },
    include: [join(import.meta.dirname, "program.ts")],
  };
  const { root } = folderWith({ "tsconfig.json": JSON.stringify(config) });
  const tsc = join(checkout, "node_modules/typescript/bin/tsc");
  const { stdout, status } = spawnSync(process.execPath, [tsc], { cwd: root, encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});
