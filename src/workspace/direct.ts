import { spawn } from "node:child_process";
import { Boundary } from "../base/boundary.ts";
import type { CommandResult } from "../base/host.ts";

const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;
/** It runs a second time on accept, to check it, so a slow command would only add to the wait. */
export const MAX_DIRECT_MS = 5000;

export interface DirectCommand {
  script: string;
  shell?: string;
  cwd: string;
  env?: Readonly<Record<string, string | undefined>>;
  timeoutMs?: number;
}

/** Runs a command that the gate has found read-only on the real tree, for machines with no sandbox. */
export function runDirect(command: DirectCommand, signal: AbortSignal): Promise<CommandResult> {
  signal.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers<CommandResult>();
  const group = process.platform !== "win32";
  const child = spawn(command.shell ?? "bash", ["-c", command.script], {
    cwd: command.cwd,
    // Without this, `git status` rewrites the index.
    env: { ...(command.env ?? process.env), GIT_OPTIONAL_LOCKS: "0" },
    stdio: ["ignore", "pipe", "pipe"],
    detached: group,
    windowsHide: true,
  });
  const stop = (reason: unknown): void => {
    reject(reason);
    try {
      if (child.pid) process.kill(group ? -child.pid : child.pid, "SIGKILL");
    } catch {
      // It had already exited.
    }
  };
  const abort = (): void => stop(signal.reason);
  const limitMs = Math.min(command.timeoutMs ?? MAX_DIRECT_MS, MAX_DIRECT_MS);
  const timer = setTimeout(() => stop(new Boundary(`ran for over ${limitMs / 1000} s`)), limitMs);
  signal.addEventListener("abort", abort);

  const pieces: { from: "stdout" | "stderr"; bytes: Buffer }[] = [];
  let size = 0;
  for (const from of ["stdout", "stderr"] as const) {
    child[from].on("data", (bytes: Buffer) => {
      size += bytes.length;
      if (size > MAX_OUTPUT_BYTES) stop(new Boundary("printed too much"));
      else pieces.push({ from, bytes });
    });
  }
  const joined = (from?: string): Buffer =>
    Buffer.concat(pieces.filter((piece) => !from || piece.from === from).map(({ bytes }) => bytes));
  child.on("error", reject);
  child.on("close", (exitCode) => {
    if (exitCode === null) reject(new Boundary("was killed"));
    else resolve({ stdout: joined("stdout"), stderr: joined("stderr"), output: joined(), exitCode });
  });
  return promise.finally(() => {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  });
}
