import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname, release } from "node:os";
import { dirname, join } from "node:path";
import { LIMITS, type Limits } from "../limits.ts";
import type { Sandbox } from "../run.ts";
import { sandboxFolder } from "../setup/programs.ts";
import { Clones } from "./clones.ts";
import type { Confiner } from "./confinement.ts";
import { landlock } from "./linux/landlock.ts";
import { CloneRun } from "./run.ts";
import { seatbelt } from "./seatbelt.ts";
import { type Check, selfTest } from "./self-test.ts";

/** Raise this when the confinement or its test changes, so that each machine is tested again. */
const REVISION = 2;

export function cloneSandbox(confiner: Confiner, limits: Limits = LIMITS): Sandbox {
  const cloning = { confiner, limits, clones: new Clones() };
  return {
    // A hostile thread could change a call's arguments after they were judged, and nothing limits processes.
    confines: false,
    inPlace: false,
    run: (command, options) => new CloneRun(cloning, options).perform(command),
  };
}

/** Throws, with the reason, unless this machine has passed the self-test. On Linux it is run when needed. */
export async function openClone(limits: Limits): Promise<Sandbox> {
  if (!hasPassed()) {
    if (process.platform === "darwin")
      throw new Error("the clone is off until `forerun doctor --fix` has tested it");
    const failed = (await runSelfTest()).checks.find(({ passed }) => !passed);
    if (failed) throw new Error(`the clone's self-test failed (${failed.name}): ${failed.detail}`);
  }
  return cloneSandbox(systemConfiner(), limits);
}

/** Tests the clone sandbox on this machine, and notes the outcome for `openClone`. Never throws. */
export async function runSelfTest(): Promise<{ passed: boolean; checks: Check[] }> {
  const attempt = async (): Promise<Check[]> => selfTest(cloneSandbox(systemConfiner()));
  const checks = await attempt().catch((error: Error) => [
    { name: "it starts", passed: false, detail: error.message },
  ]);
  const passed = checks.every((check) => check.passed);
  try {
    mkdirSync(dirname(passFile()), { recursive: true });
    if (passed) writeFileSync(passFile(), machine());
    else rmSync(passFile(), { force: true });
  } catch {
    // Without the note, the test is needed again next time.
  }
  return { passed, checks };
}

export function systemConfiner(): Confiner {
  if (process.platform === "darwin") return seatbelt;
  if (process.platform !== "linux" || !/^(x64|arm64)$/.test(process.arch))
    throw new Error("the clone needs macOS, or Linux on x86-64 or arm64");
  return landlock(process.env.FORERUN_SANDBOX !== "clone-untraced");
}

function hasPassed(): boolean {
  try {
    return readFileSync(passFile(), "utf8") === machine();
  } catch {
    return false;
  }
}

function passFile(): string {
  return join(dirname(sandboxFolder()), "clone-self-test");
}

/** Containers may share a cache folder, and differ in what they allow. A Mac's name changes with its network. */
function machine(): string {
  const name = process.platform === "linux" ? hostname() : "";
  return JSON.stringify([REVISION, process.platform, process.arch, release(), name]);
}
