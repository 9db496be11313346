import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DENIED_RULES, deniedCheck } from "./denied.ts";

const builtIn = deniedCheck("/p");

test.each(DENIED_RULES)("$example may hold $holds", ({ example, holds }) => {
  expect(builtIn(example)).toContain(`may hold ${holds}`);
});

test.each([
  "/p/.env",
  "/p/a/.ENV.production",
  "/p/.envrc",
  "/p/id_r\u017fa",
  "/p/server.\u212aey",
  "/p/.e\u200cnv",
  "/p/.env.\u017fample",
  "/p/prod.env",
  "/h/.ssh/config",
  "/p/id_ed25519",
  "/p/ssl/certs/site.pem",
  "/p/etc/ssl/certs/site.pem",
  "/p/tls/cert.pem",
  "/p/cacert.pem",
  "/etc/ssl/certs/site.key",
])("denies %s", (path) => {
  expect(builtIn(path)).toBeDefined();
});

test.each([
  "/p/.env.example",
  "/p/.env.local.sample",
  "/p/src/env.ts",
  "/p/.env/bin/python",
  "/p/id_rsa.pub",
  "/p/keyboard.ts",
  "/etc/ssl/certs/root.pem",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/p/.venv/lib/python3.12/site-packages/certifi/cacert.pem",
])("allows %s", (path) => {
  expect(builtIn(path)).toBeUndefined();
});

test("only a package manager may read its own settings", () => {
  expect(builtIn("/p/.npmrc", ["npm", "node"])).toBeUndefined();
  expect(builtIn("/p/.npmrc", ["cat"])).toBeDefined();
  expect(builtIn("/usr/local/go/go.env", ["go"])).toBeUndefined();
  expect(builtIn("/p/.env", ["npm"])).toBeDefined();
});

test.each([
  ["*.sql", "/p/db/dump.sql", "/p/db/sql"],
  ["private", "/p/a/private/x/y.txt", "/p/privately"],
  ["private/", "/p/private/.hidden", "/p/public/x"],
  ["./docs/plan.md", "/p/docs/plan.md", "/p/x/docs/plan.md"],
  ["/notes", "/p/notes/a", "/p/x/notes/a"],
  ["/srv/data/**", "/srv/data/a", "/srv/other"],
  ["~/diary", join(homedir(), "diary/today"), "/p/diary"],
  ["straße", "/p/STRASSE/a", "/p/strase"],
  ["customers", "/p/cu\ufb06omers/a", "/p/cuomers"],
  ["mes données", "/p/mes donne\u0301es/a", "/p/mes"],
])("the pattern %s covers %s and not %s", (pattern, denied, allowed) => {
  const check = deniedCheck("/p", [pattern]);
  expect(check(denied)).toContain("is a denied path");
  expect(check(allowed)).toBeUndefined();
});

test("a pattern that names a symlink covers its target, also one that is made later", () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "forerun (denied) ")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  mkdirSync(join(root, "re\u0301el"));
  symlinkSync("re\u0301el", join(root, "link"));
  expect(deniedCheck(root, ["link/*.txt"])(join(root, "re\u0301el/a.txt"))).toBeDefined();
  const later = deniedCheck("/p", [`${root}/link/later/token`.replace(/[()]/g, "\\$&")]);
  expect(later(join(root, "re\u0301el/later/token"))).toBeDefined();
});
