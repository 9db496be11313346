// `forerun claude`. Plain JavaScript that any Node runs, so that Claude Code's start waits for no second Node.
import { fileURLToPath } from "node:url";
import { findNode, handOver } from "./launcher.js";

const PLUGIN = fileURLToPath(new URL("../src/hosts/claude/mod", import.meta.url));
const MISSING =
  "there is no claude on your PATH. Install Claude Code (https://code.claude.com/docs), " +
  "or try `forerun demo --host claude`, which needs no key.";

export async function startClaude(args) {
  // The engine needs it. Fetched later, it would be in silence, and the first turns would go without forerun.
  await findNode();
  // Claude Code reads the plugin of a marketplace on this machine in place, where the engine is within reach.
  const install = ["plugin", "install", "forerun", "--marketplace", PLUGIN];
  const own = args[0] === "--install" ? [...install, ...args.slice(1)] : ["--plugin-dir", PLUGIN, ...args];
  handOver("claude", own, MISSING);
}
