import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

const PACKAGES = 1160;
const FILES_PER_PACKAGE = 50;
const USED_PACKAGES = 200;
const SOURCES = 2000;
const LOOSE_OBJECTS = 6000;
const PACK_MEGABYTES = 300;

export const IDENTITY = {
  GIT_AUTHOR_NAME: "Bench",
  GIT_AUTHOR_EMAIL: "bench@example.com",
  GIT_COMMITTER_NAME: "Bench",
  GIT_COMMITTER_EMAIL: "bench@example.com",
};

/** A JavaScript project of 66,000 files and 1.25 GB: 2,000 sources, git's objects, and the rest in node_modules. */
export function makeLargeProject(root: string): void {
  const write = (path: string, content: string | Buffer, mode = 0o644): void => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode });
  };
  const git = (args: string[], input?: string): string =>
    execFileSync("git", args, { cwd: root, env: { ...process.env, ...IDENTITY }, input, encoding: "utf8" });

  write("package.json", JSON.stringify({ name: "large", scripts: { test: "runner" } }));
  write(".gitignore", "node_modules\n");
  git(["init", "-q"]);
  git(["config", "gc.auto", "0"]);
  write("history.bin", randomBytes(PACK_MEGABYTES << 20));
  git(["-c", "core.compression=0", "-c", "core.bigFileThreshold=1m", "add", "history.bin"]);
  git(["commit", "-qm", "Add a large file"]);
  git(["rm", "-q", "history.bin"]);
  for (let round = 0; round < LOOSE_OBJECTS / SOURCES; round++) {
    for (let index = 0; index < SOURCES; index++)
      write(`src/part${index % 100}/file${index}.js`, `exports.value = ${index + round * SOURCES};\n`);
    git(["add", "-A"]);
    git(["commit", "-qm", `Change the sources, round ${round}`]);
  }

  for (let index = 0; index < PACKAGES; index++) {
    const folder = `node_modules/package${index}`;
    write(`${folder}/package.json`, JSON.stringify({ name: `package${index}`, main: "index.js" }));
    write(`${folder}/index.js`, `exports.value = ${index};\n`);
    // Most of a package's files are small, and a few are bundles.
    for (let file = 2; file < FILES_PER_PACKAGE; file++)
      write(`${folder}/lib/part${file % 5}/file${file}.js`, Buffer.alloc(file === 2 ? 600_000 : 3000, "/"));
    // Some packages ship a key for their own tests, which the clone must not hold.
    if (index % 100 === 0) write(`${folder}/lib/part0/fixture.pem`, "not a key\n");
  }
  const runner = `#!/usr/bin/env node
for (let index = 0; index < ${USED_PACKAGES}; index++) require("package" + index);
console.log(require(process.cwd() + "/src/part0/file0.js").value);\n`;
  write("node_modules/package0/runner.js", runner, 0o755);
  mkdirSync(join(root, "node_modules/.bin"));
  symlinkSync("../package0/runner.js", join(root, "node_modules/.bin/runner"));
  git(["status", "--short"]);
}
