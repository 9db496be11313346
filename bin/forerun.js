#!/usr/bin/env node
import { runMain } from "./main.js";

if (process.argv[2] === "claude") {
  const { startClaude } = await import("./claude.js");
  await startClaude(process.argv.slice(3));
} else {
  await runMain("cli/main");
}
