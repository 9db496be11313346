import { printable } from "../base/printable.ts";
import { runSelfTest } from "../sandbox/clone/open.ts";
import { openSandbox, ruledOut, type SandboxStatus } from "../sandbox/sandbox.ts";
import { installPrograms } from "../sandbox/setup/install.ts";
import { executablesNamed, findProgram } from "../sandbox/setup/programs.ts";
import { remedyFor } from "../sandbox/setup/remedies.ts";
import { checkClaude } from "./claude-check.ts";
import { checkOpenCode } from "./opencode-check.ts";

const USAGE = `usage: forerun doctor [--fix]

Tries the sandbox on a real command, says what works, and prints the command that mends the rest.
Where there is a Claude Code or an OpenCode, it also checks forerun's place in it.
  --fix  test the clone sandbox, which turns it on if it passes; where there is micromamba, also
         fetch a missing bubblewrap or strace into forerun's cache folder`;

const OUTLOOK = {
  bubblewrap: "Tests, builds and `git commit` can run ahead.",
  clone:
    "Passing tests, formatters and `git commit` can run ahead in a clone. Other commands are only previewed there.",
  none: "Suggestions, reads, edits and read-only commands still run ahead. Other commands run after Tab.",
};

/** Exits 0 if a sandbox works, 1 if none does or forerun's set-up in a host is faulty, and 2 on a wrong argument. */
export async function doctor(args: string[]): Promise<number> {
  if (args.includes("--help") || args.includes("-h")) {
    console.log(USAGE);
    return 0;
  }
  const unknown = args.find((arg) => arg !== "--fix");
  if (unknown !== undefined) {
    console.error(`forerun doctor: unknown argument ${JSON.stringify(unknown)}\n${USAGE}`);
    return 2;
  }
  if (args.includes("--fix") && !ruledOut()) await fix();
  const status = await openSandbox();
  await explain(status);
  console.log(`\n${OUTLOOK[status.kind === "ready" ? status.isolator : "none"]}`);
  const hosts = {
    "Claude Code": await checkClaude(process.cwd()),
    OpenCode: await checkOpenCode(process.cwd()),
  };
  for (const [host, findings] of Object.entries(hosts)) {
    if (findings.length > 0) console.log("");
    for (const { works, detail } of findings) report(works, host, detail);
  }
  const hasFault = Object.values(hosts)
    .flat()
    .some(({ works }) => works === false);
  return status.kind === "ready" && !hasFault ? 0 : 1;
}

async function fix(): Promise<void> {
  await installPrograms(console.log);
  for (const { name, passed, detail } of (await runSelfTest()).checks)
    report(passed, "self-test", passed || !detail ? name : `${name}: ${detail}`);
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
  if (!onLinux) return;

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

function report(works: boolean | undefined, subject: string, detail: string): void {
  const mark = works === undefined ? "note" : works ? "ok  " : "FAIL";
  console.log(`${mark}  ${subject.padEnd(11)}  ${printable(detail)}`);
}

function mend(command: string, note?: string): void {
  console.log(`\nTo mend it:\n${command.replace(/^/gm, "  ")}${note ? `\n${note}` : ""}`);
}
