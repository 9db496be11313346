import type { Command } from "../base/host.ts";
import { LIMITS, type Limits } from "./limits.ts";
import { type Report, Run, type RunOptions } from "./run.ts";
import { bubblewrapSeams } from "./setup/seams.ts";

export type { RunOptions };

export interface Sandbox {
  /**
   * Whether a hostile command may run here: it is traced, reaches no network, socket, process or terminal
   * outside, writes only to its own layers, and has limits on memory, processes and disk.
   */
  readonly confines: boolean;
  /**
   * Runs a command on the recorder's overlay, and records what it observed and changed. At a boundary it
   * throws `Boundary` and leaves the overlay as it was.
   */
  run(command: Command, options: RunOptions): Promise<Report>;
}

export type SandboxStatus = { kind: "ready"; sandbox: Sandbox } | { kind: "unavailable"; reason: string };

/** Finds the programs and tries them on a real command. Never throws. */
export async function openSandbox(limits: Partial<Limits> = {}): Promise<SandboxStatus> {
  const reason = ruledOut();
  if (reason) return { kind: "unavailable", reason };
  try {
    const { confines, ...seams } = await bubblewrapSeams();
    const run: Sandbox["run"] = (command, options) =>
      new Run(seams, { ...LIMITS, ...limits }, options).perform(command);
    return { kind: "ready", sandbox: { confines, run } };
  } catch (error) {
    const { message, cause } = error as Error;
    return { kind: "unavailable", reason: typeof cause === "string" && cause ? cause : message };
  }
}

/** Why no install could give this process a sandbox. */
export function ruledOut(): string | undefined {
  if (process.env.FORERUN_SANDBOX === "off") return "FORERUN_SANDBOX is off";
  return process.platform === "linux" ? undefined : "the sandbox needs Linux";
}
