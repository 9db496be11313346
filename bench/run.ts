// `npm run bench -- [NAME] [--json] [--data DIR]` runs bench/NAME.ts with those flags, or without a name
// every benchmark that needs no installs and no model.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";

const ONLY_BY_NAME = ["toolchains", "model", "opencode", "claude"];

// A file that exports something serves the benchmarks and is not one itself.
const all = readdirSync(import.meta.dirname)
  .filter((file) => /^[\w-]+\.ts$/.test(file) && file !== basename(import.meta.filename))
  .filter((file) => !/^export /m.test(readFileSync(join(import.meta.dirname, file), "utf8")))
  .map((file) => basename(file, ".ts"));
const flags = process.argv.slice(2);
const named = flags[0]?.startsWith("-") ? undefined : flags.shift();
if (named !== undefined && !all.includes(named)) {
  console.error(`There is no benchmark "${named}". There are: ${all.join(", ")}.`);
  process.exit(2);
}

for (const name of named ? [named] : all.filter((name) => !ONLY_BY_NAME.includes(name))) {
  if (!named) console.error(`\n== ${name}`);
  // npm moves to the package's folder, but a relative --data is meant from where the user stood.
  const args = flags.map((flag, index) => (flags[index - 1] === "--data" ? fromUser(flag) : flag));
  const script = join(import.meta.dirname, `${name}.ts`);
  const { status } = spawnSync(process.execPath, [script, ...args], { stdio: "inherit" });
  if (status !== 0) process.exitCode = status ?? 1;
}

function fromUser(path: string): string {
  return resolve(process.env.INIT_CWD ?? ".", path);
}
