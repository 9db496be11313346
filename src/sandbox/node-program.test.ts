import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { nodeProgram } from "./node-program.ts";
import { executablesNamed } from "./setup/programs.ts";

it("under Bun, prefers the Node that the launcher fetched to the one on PATH", () => {
  const cache = mkdtempSync(join(tmpdir(), "forerun-cache-"));
  vi.stubEnv("FORERUN_CACHE_DIR", cache);
  process.versions.bun = "1.0.0";
  onTestFinished(() => {
    delete process.versions.bun;
    vi.unstubAllEnvs();
    rmSync(cache, { recursive: true });
  });
  writeFileSync(join(cache, "node-22.19.path"), "fetched");
  expect(nodeProgram()).toBe(executablesNamed("node")[0]);
  writeFileSync(join(cache, "fetched"), "");
  expect(nodeProgram()).toBe(join(cache, "fetched"));
});
