// Plain JavaScript with no launcher: as `prepare` it can run before any dependency is there, and tsc needs no new Node.
import { execFileSync, execSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";

const TSC = "node_modules/typescript/bin/tsc";

// `npm install -g GIT_URL` installs nothing in the clone that it packs.
if (!existsSync(TSC) && process.env.npm_config_global === "true") {
  execSync("npm ci --global=false --prefix=. --include=dev --ignore-scripts", { stdio: "inherit" });
}

// `pi install git:` leaves out the compiler, and needs no build: pi loads the source.
if (existsSync(TSC) || process.env.npm_lifecycle_event !== "prepare") {
  rmSync("dist", { recursive: true, force: true });
  // Types are checked by `npm run typecheck`; a mistake in them must not break `npm ci`.
  execFileSync(process.execPath, [TSC, "--noCheck"], { stdio: "inherit" });
}
