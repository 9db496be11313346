import { executablesNamed } from "../setup/programs.ts";

/** A host that is built on Bun is its own `execPath`. */
export function nodeProgram(): string {
  return process.versions.bun ? (executablesNamed("node")[0] ?? "node") : process.execPath;
}
