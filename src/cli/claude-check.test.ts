import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { project } from "../../test/support/overlay-project.ts";
import { checkClaude } from "./claude-check.ts";
import { PLUGIN, TESTED_VERSION } from "./claude-package.ts";
import { writeFiles } from "./demo/tree.ts";

const INSTALLED = { id: "forerun@forerun", scope: "user", enabled: true, readFromFolder: PLUGIN };

/** A shell script stands in for Claude Code. scripts/check-installs.ts asks the real one. */
async function check(plugins: unknown, { version = TESTED_VERSION, files = {} } = {}) {
  const { base, root } = project();
  const content = `#!/bin/sh\n[ "$1" = --version ] && echo "${version} (Claude Code)" || echo '${JSON.stringify(plugins)}'`;
  writeFiles(base, { ...files, ...(plugins !== undefined && { "bin/claude": { mode: 0o755, content } }) });
  vi.stubEnv("PATH", join(base, "bin"));
  vi.stubEnv("CLAUDE_CONFIG_DIR", join(base, "config"));
  vi.stubEnv("FORERUN_STATE_DIR", join(base, "state"));
  const findings = await checkClaude(root);
  return findings.map(({ works, detail }) => `${works ?? "note"} ${detail}`).join("\n");
}

test("says nothing on a machine without Claude Code", async () => {
  expect(await check(undefined)).toBe("");
});

test("names the tested version only beside another", async () => {
  expect(await check([])).not.toContain("tested");
  expect(await check([], { version: "9.0.1" })).toMatch(/^true 9\.0\.1 at .*; the tested version is 2\./);
});

test.each([
  [[], /^note .*forerun claude --install/m],
  [[INSTALLED], /^true forerun's plugin is installed and on$/m],
  [[{ ...INSTALLED, enabled: false }], /^note .* claude plugin enable forerun$/m],
  [[{ ...INSTALLED, readFromFolder: "/old" }], /^note .* from \/old; .* marketplace remove forerun && /m],
  [[{ ...INSTALLED, readFromFolder: undefined }], /^false forerun's plugin cannot load/m],
  [[{ ...INSTALLED, errors: ["cache-miss"] }], /^false .*\(cache-miss\).* marketplace remove forerun && /m],
  [{ plugins: [] }, /^note could not list its plugins/m],
])("with the plugins %j, says %s", async (plugins, line) => {
  expect(await check(plugins)).toMatch(line);
});
