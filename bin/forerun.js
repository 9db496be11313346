#!/usr/bin/env node
import { existsSync, readdirSync, statSync } from "node:fs";
import module from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isNewEnough, runNode } from "./launcher.js";

const root = fileURLToPath(new URL("..", import.meta.url));

/** Only a checkout's build can be stale. Its source then runs instead, at the cost of some memory. */
function buildIsCurrent() {
  if (!existsSync(join(root, "tsconfig.json"))) return true;
  const built = statSync(join(root, "dist/cli/main.js"), { throwIfNoEntry: false });
  const isOlder = (name) =>
    statSync(join(root, "src", name), { throwIfNoEntry: false })?.ctimeMs < built.mtimeMs;
  return built && readdirSync(join(root, "src"), { recursive: true }).every(isOlder);
}

if (isNewEnough(process.version)) {
  module.enableCompileCache();
  const { main } = await import(buildIsCurrent() ? "../dist/cli/main.js" : "../src/cli/main.ts");
  await main(process.argv.slice(2));
} else {
  await runNode([fileURLToPath(import.meta.url), ...process.argv.slice(2)]);
}
