import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { project } from "../../test/support/overlay-project.ts";
import { TESTED_VERSION } from "../hosts/claude/settings.ts";
import { checkClaude } from "./claude-check.ts";
import { PLUGIN } from "./claude-package.ts";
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

test("says which predictions held, for this version only", async () => {
  const row = { model: "opus", held: 9, missed: 2, causes: { "a reminder": 2 }, recent: [true, true, true] };
  const rows = [
    { ...row, version: TESTED_VERSION },
    { ...row, version: TESTED_VERSION, model: "haiku", recent: [true, false] },
  ];
  const files = { "state/claude-predictions.json": JSON.stringify({ version: 1, rows }) };
  expect(await check([], { files })).toMatch(
    /^true .*opus: 9 of 11 requests predicted.*\nnote +2 not predicted: a reminder\nnote .*haiku.*previews only/m,
  );
  expect(await check([], { files, version: "9.0.1" })).toMatch(
    /^note no prediction has been checked[^\n]*$/m,
  );
});

test("says that nothing runs ahead under an organisation's guard", async () => {
  const guard = { id: "cc-plugin-sec-default@builtin", scope: "managed", enabled: true };
  expect(await check([INSTALLED, guard])).toMatch(/^note forerun runs nothing ahead: your organisation/m);
  expect(await check([INSTALLED])).not.toContain("organisation");
});

test("names a fault in forerun's settings", async () => {
  const files = { "config/forerun.json": '{"sandbox":3}' };
  expect(await check([], { files })).toMatch(/^false .*forerun\.json: .*sandbox/m);
});
