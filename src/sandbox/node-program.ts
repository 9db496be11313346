import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder } from "../base/files/folders.ts";
import { executablesNamed } from "./setup/programs.ts";

/** A host that is built on Bun is its own `execPath`. */
export function nodeProgram(): string {
  return process.versions.bun ? (fetchedNode() ?? executablesNamed("node")[0] ?? "node") : process.execPath;
}

/** Where the Node on PATH is too old, bin/launcher.js has fetched one and left a pointer to it. */
function fetchedNode(): string | undefined {
  const cache = cacheFolder();
  const pointers = existsSync(cache)
    ? readdirSync(cache).filter((name) => /^node-[\d.]+\.path$/.test(name))
    : [];
  return pointers.map((name) => join(cache, readFileSync(join(cache, name), "utf8"))).findLast(existsSync);
}
