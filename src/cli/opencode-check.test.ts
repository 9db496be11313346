import { join, resolve } from "node:path";
import { expect, test, vi } from "vitest";
import { project } from "../../test/support/overlay-project.ts";
import { writeFiles } from "./demo/tree.ts";
import { checkOpenCode } from "./opencode-check.ts";

const checkout = resolve(import.meta.dirname, "../..");
const USER = "home/.config/opencode/";
const using = (...plugins: unknown[]) => ({ [`${USER}opencode.json`]: JSON.stringify({ plugins }) });

async function check(version: string | undefined, files: Record<string, string> = {}) {
  const { base, root } = project();
  writeFiles(base, files);
  if (version) writeFiles(base, { "bin/opencode": { mode: 0o755, content: `#!/bin/sh\necho ${version}` } });
  vi.stubEnv("PATH", join(base, "bin"));
  for (const name of ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"]) vi.stubEnv(name, undefined);
  const findings = await checkOpenCode(root);
  return findings.map(({ works, detail }) => `${works ?? "note"} ${detail}`).join("\n");
}

test("says nothing on a machine without OpenCode", async () => {
  expect(await check(undefined)).toBe("");
});

test("gives the line to add, and finds no fault, where forerun is not among the plugins", async () => {
  const said = await check("opencode v2.2.5", using("other", "-forerun"));
  expect(said).toMatch(/^true 2\.2\.5 at .*\nnote to use forerun in it/);
  expect(said).toContain(`"plugins": [${JSON.stringify(checkout)}]`);
  expect(await check("1.9.0")).toMatch(/^note forerun needs OpenCode 2 or later, and this is 1\.9\.0[^\n]*$/);
});

test.each([
  using(checkout),
  using({ package: "git+https://localhost/example/forerun.git#::path:src" }),
  { "mon projet é/.opencode/opencode.jsonc": '\ufeff// Mine.\r\n{ "plugins": ["forerun@0.1.0",], }' },
])("finds forerun in %j", async (files) => {
  expect(await check("opencode v3.1.0", files)).toMatch(/^true .*\ntrue .*opencode\.jsonc? loads [^\n]*$/);
});

test.each([
  [undefined, using(checkout), /^false there is no opencode on PATH$/],
  ["1.9.0", using(checkout), /^false .* this is 1\.9\.0/],
  ["2.2.5", using("forerun@/gone/forerun-0.1.0.tgz"), /false .* which does not exist/],
  ["2.2.5", using("github:example/forerun"), /false .* end it with #::path:src/],
  ["2.2.5", { ...using("./forerun.tgz"), [`${USER}forerun.tgz`]: "" }, /false .* write forerun@\/.*tgz/],
  [
    "2.2.5",
    { ...using(checkout), [`${USER}forerun.json`]: '{"sandbox":3}' },
    /false .*forerun\.json: .*sandbox/,
  ],
  ["2.2.5", { [`${USER}opencode.json`]: "{" }, /opencode\.json: it is not JSON/],
])("names the fault with version %s and %j", async (version, files, fault) => {
  expect(await check(version, files)).toMatch(fault);
});
