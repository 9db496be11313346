import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import envPaths from "env-paths";
import type { TestProject } from "vitest/node";
import { ensureSandboxPrograms } from "../../src/sandbox/install.ts";

declare module "vitest" {
  interface ProvidedContext {
    /** Whether commands can be sandboxed here: `test.skipIf(!inject("sandbox"))`. */
    sandbox: boolean;
  }
}

export default async function setUp(project: TestProject) {
  // Pinned, so that a test with a home folder of its own still finds the sandbox programs.
  process.env.FORERUN_CACHE_DIR ||= envPaths("forerun", { suffix: "" }).cache;
  const state = mkdtempSync(join(tmpdir(), "forerun-state-"));
  process.env.FORERUN_STATE_DIR = state;
  project.provide("sandbox", await ensureSandboxPrograms(console.error));
  return () => rmSync(state, { recursive: true, force: true });
}
