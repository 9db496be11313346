import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { isUsersFile } from "./users-files.ts";

const base = mkdtempSync(join(tmpdir(), "forerun-users-files-"));
execFileSync("git", ["init", "-q", "--bare", join(base, "app/.bare")]);
afterAll(() => rmSync(base, { recursive: true }));

test.each([
  ["app", "app/main/src/new.ts", true],
  ["app", "app/main/.gitignore", true],
  ["app", "app/objects/HEAD", true],
  ["app", "app/.bare/worktrees/main/index", false],
  ["app", "app/main/.git", false],
  ["app", "app/vendor/new/.git/HEAD", false],
  ["app/main", "app/.bare/refs/heads/main", false],
  ["app", "home/.cache/tool/entry", false],
])("in the project %s, %s: %s", (root, path, expected) => {
  expect(isUsersFile(join(base, path), join(base, root))).toBe(expected);
});
