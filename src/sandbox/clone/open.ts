import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { hostname, release } from "node:os";
import { dirname, join } from "node:path";
import { LIMITS, type Limits } from "../limits.ts";
import { runner, type Sandbox } from "../run.ts";
import { findProgram, sandboxFolder } from "../setup/programs.ts";
import { strace, type Tracer } from "../strace/tracing.ts";
import type { Confiner } from "./confinement.ts";
import { cloneIsolator } from "./isolator.ts";
import { landlock } from "./linux/landlock.ts";
import { seatbelt } from "./mac/seatbelt.ts";
import { type Check, selfTest } from "./self-test.ts";

/** Raise this when the confinement or its test changes, so that each machine is tested again. */
const REVISION = 4;

export interface Cloning {
  confiner: Confiner;
  tracer?: Tracer;
}

export function cloneSandbox({ confiner, tracer }: Cloning, limits: Limits = LIMITS): Sandbox {
  const seams = { isolator: cloneIsolator(confiner), tracer };
  return {
    // It is opened only once the self-test has tried each guarantee on this machine.
    confines: true,
    inPlace: false,
    run: runner(seams, limits),
  };
}

/** Throws, with the reason, unless this machine has passed the self-test. On Linux it is run when needed. */
export async function openClone(limits: Limits): Promise<Sandbox> {
  const cloning = await systemCloning();
  if (!existsSync(passFile(cloning))) {
    if (process.platform === "darwin")
      throw new Error("the clone is off until `forerun doctor --fix` has tested it");
    const failed = (await runSelfTest()).checks.find(({ passed }) => !passed);
    if (failed) throw new Error(`the clone's self-test failed (${failed.name}): ${failed.detail}`);
  }
  return cloneSandbox(cloning, limits);
}

/** Tests the clone sandbox on this machine, and notes the outcome for `openClone`. Never throws. */
export async function runSelfTest(): Promise<{ passed: boolean; checks: Check[] }> {
  let cloning: Cloning | undefined;
  const attempt = async (): Promise<Check[]> => {
    cloning = await systemCloning();
    return selfTest(cloneSandbox(cloning));
  };
  const checks = await attempt().catch((error: Error) => [
    { name: "it starts", passed: false, detail: error.message },
  ]);
  const passed = checks.every((check) => check.passed);
  if (cloning) note(passFile(cloning), passed);
  return { passed, checks };
}

/** `clone-untraced` imitates macOS on Linux: strace then only stands in for Seatbelt's stopping of a process. */
export async function systemCloning(chosen = process.env.FORERUN_SANDBOX): Promise<Cloning> {
  if (process.platform === "darwin") return { confiner: seatbelt() };
  if (process.platform !== "linux" || !/^(x64|arm64)$/.test(process.arch))
    throw new Error("the clone needs macOS, or Linux on x86-64 or arm64");
  const found = await findProgram("strace");
  if (found.kind === "lacking") return { confiner: landlock("nothing") };
  return {
    confiner: landlock(chosen === "clone-untraced" ? "refusals" : "paths"),
    tracer: strace(found.path),
  };
}

function note(file: string, passed: boolean): void {
  try {
    mkdirSync(dirname(file), { recursive: true });
    if (passed) writeFileSync(file, "");
    else rmSync(file, { force: true });
  } catch {
    // Without the note, the test is needed again next time.
  }
}

/** Containers may share a cache folder, and differ in what they allow. A Mac's name changes with its network. */
function passFile({ tracer }: Cloning): string {
  const name = process.platform === "linux" ? hostname() : "";
  const machine = JSON.stringify([
    REVISION,
    process.platform,
    process.arch,
    release(),
    name,
    process.getuid?.(),
    tracer !== undefined,
  ]);
  return join(dirname(sandboxFolder()), "self-tests", createHash("sha256").update(machine).digest("hex"));
}
