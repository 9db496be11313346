import { openSandbox, ruledOut } from "../sandbox/sandbox.ts";
import { installPrograms } from "../sandbox/setup/install.ts";
import { executablesNamed, findProgram } from "../sandbox/setup/programs.ts";
import { remedyFor } from "../sandbox/setup/remedies.ts";

const USAGE = `usage: forerun doctor [--fix]

Tries the sandbox on a real command and says what works.
  --fix  install bubblewrap and strace from conda-forge into forerun's cache folder (needs micromamba)`;

const WITH_SANDBOX = "Tests, builds and `git commit` can run ahead.";
const WITHOUT_SANDBOX =
  "Suggestions, reads, edits and read-only commands still run ahead. Other commands run after Tab.";

/** Exits 0 if the sandbox works, 1 if it does not, and 2 on a wrong argument. */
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
  if (args.includes("--fix")) await installPrograms(console.log);
  const works = await examine();
  console.log(`\n${works ? WITH_SANDBOX : WITHOUT_SANDBOX}`);
  return works ? 0 : 1;
}

async function examine(): Promise<boolean> {
  const reason = ruledOut();
  if (reason) {
    report(false, "sandbox", reason);
    if (process.platform === "linux") mend("unset FORERUN_SANDBOX");
    return false;
  }

  const [bwrap, strace] = await Promise.all([findProgram("bwrap"), findProgram("strace")]);
  for (const [title, found] of [
    ["bubblewrap", bwrap],
    ["strace", strace],
  ] as const) {
    report(
      found.kind === "found",
      title,
      found.kind === "found" ? `${found.version} at ${found.path}` : found.problem,
    );
  }
  if (bwrap.kind === "lacking" || strace.kind === "lacking") {
    if (executablesNamed("micromamba").length > 0) mend("forerun doctor --fix");
    else {
      mend("sudo apt install bubblewrap strace   # or dnf, pacman: bubblewrap must be 0.11 or later");
      console.log("Or install micromamba (https://mamba.readthedocs.io) and run `forerun doctor --fix`.");
    }
    return false;
  }

  const status = await openSandbox();
  if (status.kind === "ready") {
    report(true, "sandbox", "a trial command was traced and its write kept from the real folder");
    return true;
  }
  report(false, "sandbox", status.reason);
  const remedy = remedyFor(status.reason);
  if (remedy) {
    console.log(`\nLikely cause: ${remedy.cause}.`);
    mend(remedy.mend(bwrap.path));
  }
  return false;
}

function report(works: boolean, subject: string, detail: string): void {
  console.log(`${works ? "ok  " : "FAIL"}  ${subject.padEnd(10)}  ${detail}`);
}

function mend(command: string): void {
  console.log(`\nTo mend it:\n  ${command}`);
}
