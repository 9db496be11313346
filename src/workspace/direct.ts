import { boundary } from "../base/boundary.ts";
import { untilAborted, withDeadline } from "../base/deadline.ts";
import type { CommandResult } from "../base/host.ts";
import { argvOf, runProcess } from "../base/process.ts";

const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;
/** A command on the real tree runs again on accept, as its check, so a slow one would only add to the wait. */
export const MAX_DIRECT_MS = 5000;

export interface DirectCommand {
  script: string;
  shell?: string;
  prefix?: string;
  cwd: string;
  env?: Readonly<Record<string, string | undefined>>;
  timeoutMs?: number;
}

/** Runs a command that the gate has found read-only on the real tree, for machines with no sandbox. */
export async function runDirect(command: DirectCommand, signal: AbortSignal): Promise<CommandResult> {
  let size = 0;
  const onOutput = (_: unknown, bytes: Buffer): void => {
    size += bytes.length;
    if (size > MAX_OUTPUT_BYTES) throw boundary("too-large", "prints too much to run ahead");
  };
  // Without this, `git status` rewrites the index.
  const env = { ...(command.env ?? process.env), GIT_OPTIONAL_LOCKS: "0" };
  const { killed, ...result } = await withinDirectLimit(
    (signal) => runProcess(argvOf(command), { cwd: command.cwd, env, signal, onOutput }),
    signal,
    command.timeoutMs,
  );
  if (killed) throw boundary("not-the-same", "was killed");
  return result;
}

/** Holds work on the real tree to the time limit, also where the work ignores its signal. */
export async function withinDirectLimit<Result>(
  work: (signal: AbortSignal) => Promise<Result>,
  signal: AbortSignal,
  timeoutMs = MAX_DIRECT_MS,
): Promise<Result> {
  const ms = Math.min(timeoutMs, MAX_DIRECT_MS);
  return withDeadline(ms, signal, (either) =>
    untilAborted(work(either), either).catch((error: unknown) => {
      throw either.aborted && !signal.aborted ? boundary("too-large", `ran for over ${ms / 1000} s`) : error;
    }),
  );
}
