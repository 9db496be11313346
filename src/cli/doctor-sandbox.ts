import { runSelfTest } from "../sandbox/clone/open.ts";
import type { Check } from "../sandbox/clone/self-test.ts";
import { openSandbox, ruledOut, type SandboxStatus } from "../sandbox/sandbox.ts";
import { tryEveryday } from "../sandbox/setup/everyday.ts";
import { installPrograms } from "../sandbox/setup/install.ts";
import { executablesNamed, findProgram } from "../sandbox/setup/programs.ts";
import { remedyFor } from "../sandbox/setup/remedies.ts";
import { report, reportChecks } from "./doctor-line.ts";

const WITHOUT =
  "Suggestions, reads, edits and read-only commands still run ahead. Other commands run after Tab.";

/** Says which sandbox works, what runs in it and how to mend the rest. False if there is none. */
export async function checkSandbox(mends: boolean): Promise<boolean> {
  if (mends && !ruledOut()) await fix();
  const status = await openSandbox();
  await explain(status);
  if (status.kind !== "ready") {
    console.log(`\n${WITHOUT}`);
    return false;
  }
  const checks = await tryEveryday(status.sandbox);
  if (checks.length > 0) console.log("");
  reportChecks("command", checks);
  console.log(`\n${outlook(status, checks)}`);
  return true;
}

async function fix(): Promise<void> {
  await installPrograms(console.log);
  reportChecks("self-test", (await runSelfTest()).checks);
}

/** Promises only the commands that have just run ahead. */
function outlook(
  { isolator, sandbox }: Extract<SandboxStatus, { kind: "ready" }>,
  checks: readonly Check[],
): string {
  const listed = (passed: boolean): string =>
    new Intl.ListFormat("en-GB").format(
      checks.flatMap((check) => (check.passed === passed ? check.name : [])),
    );
  const lines = [
    listed(true) && `Can run ahead: ${listed(true)}.`,
    listed(true) && isolator === "clone" && "In a clone, a failing test or a build runs again after Tab.",
    listed(false) && `Will run after Tab: ${listed(false)}.`,
    sandbox.confines
      ? "A command that waits for your approval is tried first, where it can be."
      : "No command runs while it waits for your approval.",
    listed(false) && isolator === "clone" && "`forerun doctor --report` prints what a bug report needs.",
  ];
  return lines.filter(Boolean).join("\n");
}

async function explain(status: SandboxStatus): Promise<void> {
  const off = ruledOut();
  if (off) {
    report(false, "sandbox", off);
    if (process.env.FORERUN_SANDBOX === "off") mend("unset FORERUN_SANDBOX");
    return;
  }
  const onLinux = process.platform === "linux";
  const hasPrograms = onLinux && (await reportPrograms());
  if (status.kind === "ready" && status.isolator === "bubblewrap")
    return report(true, "sandbox", "a trial command was traced and its write kept from the real folder");

  const reason = status.kind === "ready" ? (status.missed ?? "") : status.reason;
  if (hasPrograms) report(false, "sandbox", reason);
  if (status.kind === "ready") report(true, "clone", "it has passed its self-test, and is in use");
  else report(false, "clone", status.cloneReason ?? reason);
  if (!onLinux) {
    report(
      undefined,
      "macOS",
      "untested but for this check; `forerun doctor --report` prints what a bug report needs",
    );
    return;
  }

  const remedy = remedyFor(reason);
  if (remedy && remedy.cause !== reason) console.log(`\nLikely cause: ${remedy.cause}.`);
  if (remedy?.command) mend(remedy.command, remedy.note);
  const isAboutPrograms = !hasPrograms && (!remedy || remedy.cause === reason);
  if (!isAboutPrograms || remedy?.command) return;
  if (executablesNamed("micromamba").length > 0) mend("forerun doctor --fix");
  else console.log("\nTo mend it, install current versions of bubblewrap and strace.");
}

/** Whether both are there. */
async function reportPrograms(): Promise<boolean> {
  const programs = { bubblewrap: await findProgram("bwrap"), strace: await findProgram("strace") };
  for (const [title, found] of Object.entries(programs))
    report(
      found.kind === "found",
      title,
      found.kind === "found" ? `${found.version} at ${found.path}` : found.problem,
    );
  return Object.values(programs).every(({ kind }) => kind === "found");
}

function mend(command: string, note?: string): void {
  console.log(`\nTo mend it:\n${command.replace(/^/gm, "  ")}${note ? `\n${note}` : ""}`);
}
