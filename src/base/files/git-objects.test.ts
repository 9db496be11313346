import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { readOnlyObjects } from "./git-objects.ts";

const SPARSE = `git init -q; mkdir in out; echo 1 | tee in/a out/b; git add -A
  git -c user.name=T -c user.email=t@example.com commit -qm one
  git sparse-checkout set --sparse-index in; echo 2 > in/a; git add in/a`;

it("lets git list a sparse index without storing its trees", () => {
  const cwd = mkdtempSync(join(tmpdir(), 'forerun a:"é-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const sh = (script: string, more = {}) =>
    String(
      execFileSync("sh", ["-ec", script], { cwd, env: { PATH: process.env.PATH, ...more }, stdio: "pipe" }),
    );
  const objects = join(cwd, ".git/objects");
  const stored = () => readdirSync(objects, { recursive: true }).sort();
  sh(SPARSE);
  const before = stored();
  expect(sh("git ls-files", readOnlyObjects(objects))).toBe("in/a\nout/b\n");
  expect(stored()).toEqual(before);
});
