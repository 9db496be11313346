import { outputOf } from "../base/process.ts";
import { executablesNamed } from "../sandbox/setup/programs.ts";

export const ANSWER_TIMEOUT_MS = 30_000;

/** One line of what `forerun doctor` says about a host. */
export interface Finding {
  /** Undefined where nothing is wrong, but forerun does less than it could. */
  works?: boolean;
  detail: string;
}

/** The program of this name on PATH. Its version is undefined if it does not say. */
export async function installedHost(
  name: string,
): Promise<{ program: string; version?: string } | undefined> {
  const [program] = executablesNamed(name);
  if (!program) return undefined;
  const said = await outputOf([program, "--version"], { timeoutMs: ANSWER_TIMEOUT_MS }).catch(() => "");
  return { program, version: /\d+\.\d+\.\d+[\w.-]*/.exec(said)?.[0] };
}
