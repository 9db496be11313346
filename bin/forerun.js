#!/usr/bin/env node
import { existsSync } from "node:fs";
import module from "node:module";
import { fileURLToPath } from "node:url";
import { isNewEnough, runNode } from "./launcher.js";

if (isNewEnough(process.version)) {
  module.enableCompileCache();
  // A checkout runs its source, which is never stale. Node refuses TypeScript inside node_modules.
  const isCheckout = existsSync(new URL("../tsconfig.json", import.meta.url));
  const { main } = await import(isCheckout ? "../src/cli/main.ts" : "../dist/cli/main.js");
  await main(process.argv.slice(2));
} else {
  await runNode([fileURLToPath(import.meta.url), ...process.argv.slice(2)]);
}
