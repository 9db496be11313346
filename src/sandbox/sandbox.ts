import type { Command } from "../base/host.ts";
import { LIMITS, type Limits } from "./limits.ts";
import { type Report, Run, type RunOptions } from "./run.ts";
import { probe } from "./setup/probe.ts";
import { findProgram, type Programs } from "./setup/programs.ts";

export type { RunOptions };

export interface Sandbox {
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
    // One after the other: each spawn holds the event loop while the process is copied.
    const bwrap = await findProgram("bwrap");
    if (bwrap.kind === "lacking") return { kind: "unavailable", reason: bwrap.problem };
    const strace = await findProgram("strace");
    if (strace.kind === "lacking") return { kind: "unavailable", reason: strace.problem };
    const programs = { bwrap: bwrap.path, strace: strace.path };
    await probe(sandboxOf(programs, LIMITS));
    return { kind: "ready", sandbox: sandboxOf(programs, { ...LIMITS, ...limits }) };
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

function sandboxOf(programs: Programs, limits: Limits): Sandbox {
  return { run: (command, options) => new Run(programs, limits, options).perform(command) };
}
