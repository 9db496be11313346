import { spawnSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";

const TSC = "node_modules/typescript/bin/tsc";

// `pi install git:` leaves out the compiler, and needs no build: pi loads the source.
if (existsSync(TSC) || process.env.npm_lifecycle_event !== "prepare") {
  rmSync("dist", { recursive: true, force: true });
  // Types are checked by `npm run typecheck`; a mistake in them must not break `npm ci`.
  process.exitCode = spawnSync(process.execPath, [TSC, "--noCheck"], { stdio: "inherit" }).status ?? 1;
}
