// Whether a turn that tests, lints or builds and then commits is served, and equals its live twin, in real toolchains.
//
// Each project is installed once and played as a non-root user. A published project has been through the turn four
// times, and its fifth is measured. One twin runs live. The other runs ahead, is accepted, and runs live what was not
// served. Equal means the same exit codes, output, files and git state, and that a following run prints and rewrites
// the same. What varies between two live runs is left out, and planted faults must be noticed first. Shown means
// that each command was served, or ran to its live exit code as a trial. In a clone, tools' caches are not compared.
// Ratios are of one sample.
// `--only NAME,NAME` picks projects; `--clone` and `--untraced` take user namespaces away.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { withoutNamespaces } from "../test/support/no-namespaces.ts";
import { prepareMachine } from "./toolchains/machine.ts";
import { PROJECTS, SMALL } from "./toolchains/projects/all.ts";
import { PUBLISHED } from "./toolchains/projects/published.ts";
import { markdown, type Row, totalsOf } from "./toolchains/table.ts";

const USAGE = `usage: npm run bench -- toolchains [--only NAME[,NAME]] [--small] [--json] [--live] [--clone] [--untraced] [--cache DIR] [--user NAME]

  --only   some of: ${Object.keys(PROJECTS).join(", ")}
  --small  instead of the published projects, the first two runs of a small one for each toolchain
  --json   print the rows and totals as JSON, with each difference in full
  --live   run both twins live, to show that the comparison finds no difference where there is none
  --clone  take user namespaces away, so that commands run in a clone; with --untraced, as on macOS
  --cache  where installs are kept between runs; outside the temporary folders
  --user   when started as root, the account that runs the rows`;

const text = { type: "string" } as const;
const flag = { type: "boolean" } as const;
const options = {
  only: text,
  cache: text,
  user: text,
  small: flag,
  json: flag,
  live: flag,
  clone: flag,
  untraced: flag,
};
const flags = orExit(() => parseArgs({ options }).values, `\n${USAGE}`);
const names = flags.only?.split(",") ?? Object.keys(flags.small ? SMALL : PUBLISHED);
const unknown = names.find((name) => !Object.hasOwn(PROJECTS, name));
if (unknown !== undefined) fail(`There is no project ${JSON.stringify(unknown)}.\n${USAGE}`);

const began = performance.now();
if (flags.untraced) process.env.FORERUN_SANDBOX = "clone-untraced";
const machine = orExit(() => prepareMachine(flags));

/** Each job has a process of its own, since forerun takes the home and temporary folders from its process. */
function work(job: string): Row[] | string {
  const script = join(machine.checkout, "bench/toolchains/job.ts");
  const inClone = flags.clone || flags.untraced;
  const mode = flags.live ? "live" : inClone ? "clone" : "ahead";
  const argv = [machine.node, script, machine.cache, job, mode];
  const [program = "", ...args] = inClone ? withoutNamespaces(argv, machine.asUser.uid) : argv;
  const { output, status, signal, error } = spawnSync(program, args, {
    ...machine.asUser,
    stdio: ["ignore", 2, 2, "pipe"],
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  return output?.[3] ? JSON.parse(output[3]) : `its process ended with ${error?.message ?? signal ?? status}`;
}

const control = work("control");
if (typeof control === "string") fail(`The comparison cannot be trusted: ${control}`);

const rows: Row[] = [];
const notRun: Record<string, string> = {};
for (const name of names) {
  const start = performance.now();
  const result = work(name);
  if (typeof result === "string") notRun[name] = result;
  else rows.push(...result);
  const misses = typeof result === "string" ? [result] : result.flatMap(({ miss }) => miss ?? []);
  console.error([`${name}: ${((performance.now() - start) / 1000).toFixed(0)} s`, ...misses].join("; "));
}

const totals = { ...totalsOf(rows, notRun), seconds: Math.round((performance.now() - began) / 1000) };
console.log(flags.json ? JSON.stringify({ rows, notRun, totals }) : markdown(rows, notRun));
if (totals.equal < totals.turns) process.exitCode = 1;

function orExit<T>(action: () => T, advice = ""): T {
  try {
    return action();
  } catch (error) {
    return fail(`${(error as Error).message}${advice}`);
  }
}

function fail(message: string): never {
  console.error(message);
  process.exit(2);
}
