import type { DeniedCheck } from "../../overlay/boundary.ts";
import { invocationsOf } from "./invocations.ts";
import { whyNotReadOnly } from "./read-only.ts";

export interface Place {
  root: string;
  cwd: string;
  denied: DeniedCheck;
  env?: NodeJS.ProcessEnv;
  signal?: AbortSignal;
}

/** Refuses everything, as the folder is not yet looked at. */
export async function whyUnsafeInFolder(command: string, _place: Place): Promise<string | undefined> {
  return whyNotReadOnly(command) ?? "what the command reads is not known";
}

/** Refuses every git command that can print content, as the repository is not yet looked at. */
export async function whyGitWouldReveal(command: string, _place: Place): Promise<string | undefined> {
  const prints = invocationsOf(command).some(
    ({ program, args }) =>
      program === "git" && args.some(({ text }) => /^(show|diff|cat-file|grep|-p)$/.test(text)),
  );
  return prints ? "git may print a denied file" : undefined;
}
