import { checkClaude } from "./claude-check.ts";
import { report } from "./doctor-line.ts";
import { printReport } from "./doctor-report.ts";
import { checkSandbox } from "./doctor-sandbox.ts";
import { checkOpenCode } from "./opencode-check.ts";

const USAGE = `usage: forerun doctor [--fix | --report]

Tries the sandbox on real commands, says what works, and prints the command that mends the rest.
Where there is a Claude Code or an OpenCode, it also checks forerun's place in it.
  --fix     test the clone sandbox, which turns it on if it passes; where there is micromamba, also
            fetch a missing bubblewrap or strace into forerun's cache folder
  --report  test the clone, change nothing, and print what a bug report needs, with no personal data`;

/** Exits 0 if a sandbox works, 1 if none does or forerun's set-up in a host is faulty, and 2 on a wrong argument. */
export async function doctor(args: string[]): Promise<number> {
  if (args.includes("--help") || args.includes("-h")) {
    console.log(USAGE);
    return 0;
  }
  const unknown = args.find((arg) => arg !== "--fix" && arg !== "--report");
  if (unknown !== undefined) {
    console.error(`forerun doctor: unknown argument ${JSON.stringify(unknown)}\n${USAGE}`);
    return 2;
  }
  if (new Set(args).size > 1) {
    console.error(`forerun doctor: give --fix or --report, not both\n${USAGE}`);
    return 2;
  }
  if (args.includes("--report")) return (await printReport()) ? 0 : 1;
  const hasSandbox = await checkSandbox(args.includes("--fix"));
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
  return hasSandbox && !hasFault ? 0 : 1;
}
