import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import envPaths from "env-paths";
import type { TestProject } from "vitest/node";
import { testedClaude } from "../../src/cli/claude-package.ts";
import { canCutNetwork } from "../../src/cli/demo/own-network.ts";
import { testedOpenCode } from "../../src/cli/opencode-package.ts";
import { ensureSandboxPrograms } from "../../src/sandbox/setup/install.ts";
import { ensureFd } from "./fd.ts";
import { lacks, OPTIONAL_PROGRAMS } from "./programs.ts";

declare module "vitest" {
  interface ProvidedContext {
    /** Whether commands can be sandboxed here: `test.skipIf(!inject("sandbox"))`. */
    sandbox: boolean;
    /** The program behind pi's find tool; empty if there is none. */
    fd: string;
    /** The pinned OpenCode; empty if there is none. */
    opencode: string;
    /** The pinned Claude Code; empty if there is none, or no network namespace to start it in. */
    claude: string;
  }
}

export default async function setUp(project: TestProject) {
  // Pinned, so that a test with a home folder of its own still finds the sandbox programs.
  process.env.FORERUN_CACHE_DIR ||= envPaths("forerun", { suffix: "" }).cache;
  const state = mkdtempSync(join(tmpdir(), "forerun-state-"));
  process.env.FORERUN_STATE_DIR = state;
  const sandbox = await ensureSandboxPrograms(console.error);
  project.provide("sandbox", sandbox);
  project.provide("fd", await ensureFd(process.env.FORERUN_CACHE_DIR));
  const opencode = await testedOpenCode(console.error).catch((error) =>
    console.error(`No OpenCode, so its tests are skipped: ${error}`),
  );
  project.provide("opencode", opencode || "");
  const claude =
    canCutNetwork() &&
    (await testedClaude(console.error).catch((error) =>
      console.error(`No Claude Code, so its tests are skipped: ${error}`),
    ));
  project.provide("claude", claude || "");
  return () => {
    rmSync(state, { recursive: true, force: true });
    // Said last, where it is read beside the count of skipped tests.
    const missing = [
      ...OPTIONAL_PROGRAMS.filter((name) => lacks(name)),
      ...(sandbox ? [] : ["a working bubblewrap"]),
      ...(opencode ? [] : ["OpenCode"]),
      ...(claude ? [] : ["Claude Code in a network namespace (unshare and ip)"]),
    ];
    if (missing.length > 0) console.error(`Tests are skipped if they need: ${missing.join(", ")}.`);
  };
}
