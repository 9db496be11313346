import { LIMITS, type Limits } from "./limits.ts";
import { type RunOptions, runner, type Sandbox } from "./run.ts";
import { bubblewrapSeams } from "./setup/seams.ts";

export type { RunOptions, Sandbox };

export type SandboxStatus =
  /** `missed` says why bubblewrap was passed over. */
  | { kind: "ready"; sandbox: Sandbox; isolator: "bubblewrap" | "clone"; missed?: string }
  /** `reason` is bubblewrap's, where the system could have it. */
  | { kind: "unavailable"; reason: string; cloneReason?: string };

/** Opens the first isolator that works on this machine. Never throws. */
export async function openSandbox(given: Partial<Limits> = {}): Promise<SandboxStatus> {
  const reason = ruledOut();
  if (reason) return { kind: "unavailable", reason };
  const limits = { ...LIMITS, ...given };
  let missed: string;
  try {
    return { kind: "ready", isolator: "bubblewrap", sandbox: await openBubblewrap(limits) };
  } catch (error) {
    missed = reasonOf(error);
  }
  try {
    const { openClone } = await import("./clone/open.ts");
    return { kind: "ready", isolator: "clone", missed, sandbox: await openClone(limits) };
  } catch (error) {
    const cloneReason = reasonOf(error);
    return { kind: "unavailable", reason: process.platform === "linux" ? missed : cloneReason, cloneReason };
  }
}

/** Why no install could give this process a sandbox. */
export function ruledOut(): string | undefined {
  if (process.env.FORERUN_SANDBOX === "off") return "FORERUN_SANDBOX is off";
  return /^(linux|darwin)$/.test(process.platform) ? undefined : "the sandbox needs Linux or macOS";
}

async function openBubblewrap(limits: Limits): Promise<Sandbox> {
  if (process.platform !== "linux") throw new Error("bubblewrap needs Linux");
  const chosen = process.env.FORERUN_SANDBOX;
  if (chosen === "clone" || chosen === "clone-untraced") throw new Error(`FORERUN_SANDBOX is ${chosen}`);
  const { confines, ...seams } = await bubblewrapSeams();
  return {
    confines,
    inPlace: true,
    run: runner(seams, limits),
  };
}

function reasonOf(error: unknown): string {
  const { message, cause } = error as Error;
  return typeof cause === "string" && cause ? cause : message;
}
