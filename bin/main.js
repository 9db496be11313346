import { existsSync, readdirSync, statSync } from "node:fs";
import module from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isNewEnough, runNode } from "./launcher.js";

const root = fileURLToPath(new URL("..", import.meta.url));

/** Calls the `main` of a module in src with this program's arguments, on a Node that is new enough. */
export async function runMain(name) {
  if (!isNewEnough(process.version)) return runNode(process.argv.slice(1));
  module.enableCompileCache();
  const { main } = await import(buildIsCurrent() ? `../dist/${name}.js` : `../src/${name}.ts`);
  await main(process.argv.slice(2));
}

/** Only a checkout's build can be stale. Its source then runs instead, at the cost of some memory. */
function buildIsCurrent() {
  if (!existsSync(join(root, "tsconfig.json"))) return true;
  const built = statSync(join(root, "dist/cli/main.js"), { throwIfNoEntry: false });
  const isOlder = (name) =>
    statSync(join(root, "src", name), { throwIfNoEntry: false })?.ctimeMs < built.mtimeMs;
  return built && readdirSync(join(root, "src"), { recursive: true }).every(isOlder);
}
