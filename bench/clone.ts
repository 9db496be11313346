// What a speculation costs in the clone of a project of 66,000 files. `--project DIR` makes the project there, and
// keeps it for the next run.
//
// Each scenario has a process of its own, and speculates twice: an edit, then its commands. CPU time includes the
// programs that were started. The stall is the longest turn of the event loop, by the clock and in CPU time.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { scratchParent } from "../src/base/files/folders.ts";
import { removeTree } from "../src/base/files/remove-tree.ts";
import { Overlay } from "../src/overlay/overlay.ts";
import { Recorder } from "../src/overlay/recorder.ts";
import { deniedCheck } from "../src/policy/denied.ts";
import { openSandbox, type Sandbox } from "../src/sandbox/sandbox.ts";
import { OverlayView } from "../src/workspace/view/view.ts";
import { IDENTITY, makeLargeProject } from "./support/large-project.ts";

const TEST = { script: "npm test --silent", prints: /^edited\n$/ };
const COMMIT = { script: "git add -A && git commit -m Edit", prints: /1 file changed/ };
const SCENARIOS: Record<string, { script: string; prints: RegExp }[]> = {
  commit: [COMMIT],
  test: [TEST],
  "test, commit": [TEST, COMMIT],
};
const MEGABYTE = 1 << 20;
/** Linux counts a process's children in hundredths of a second. */
const TICK_MS = 10;

async function speculate(sandbox: Sandbox, root: string, scenario: string): Promise<void> {
  const overlay = new Overlay(root);
  const given = { denied: deniedCheck(root), signal: new AbortController().signal };
  const view = new OverlayView(new Recorder(overlay), { ...given, writable: true });
  await view.write("src/part0/file0.js", 'exports.value = "edited";\n');
  const env = { PATH: process.env.PATH, HOME: process.env.HOME, ...IDENTITY };
  for (const { script, prints } of SCENARIOS[scenario] ?? []) {
    const { output } = await sandbox.run({ script, env }, { ...given, recorder: new Recorder(overlay) });
    if (!prints.test(String(output))) throw new Error(`${script} printed ${output}`);
  }
  await overlay.dispose();
}

function milliseconds({ user, system }: NodeJS.CpuUsage): number {
  return (user + system) / 1000;
}

function cpuMs(): number {
  const fields = existsSync("/proc/self/stat") ? readFileSync("/proc/self/stat", "latin1").split(" ") : [];
  return milliseconds(process.cpuUsage()) + (Number(fields[15]) + Number(fields[16])) * TICK_MS;
}

async function costOf(work: () => Promise<void>, restingBytes: number): Promise<Record<string, number>> {
  const now = () => ({ at: performance.now(), threadMs: milliseconds(process.threadCpuUsage()) });
  const began = { ...now(), cpuMs: cpuMs() };
  const most = { stallMs: 0, stallCpuMs: 0, bytes: 0 };
  let last = now();
  const sampler = setInterval(() => {
    const turn = now();
    most.stallMs = Math.max(most.stallMs, turn.at - last.at);
    most.stallCpuMs = Math.max(most.stallCpuMs, turn.threadMs - last.threadMs);
    most.bytes = Math.max(most.bytes, process.memoryUsage.rss());
    last = turn;
  }, 2);
  await work().finally(() => clearInterval(sampler));
  const ended = { ...now(), cpuMs: cpuMs() };
  const kilobytes = Number.parseInt(execFileSync("du", ["-sk", scratchParent()], { encoding: "utf8" }), 10);
  return {
    ms: Math.round(ended.at - began.at),
    cpuMs: Math.round(ended.cpuMs - began.cpuMs),
    mainThreadMs: Math.round(ended.threadMs - began.threadMs),
    stallMs: Math.round(most.stallMs),
    stallCpuMs: Math.round(most.stallCpuMs),
    addedMemoryMB: Math.round((most.bytes - restingBytes) / MEGABYTE),
    diskMB: Math.round(kilobytes / 1024),
  };
}

async function measure(root: string, scenario: string): Promise<void> {
  const status = await openSandbox();
  if (status.kind !== "ready") throw new Error(status.cloneReason ?? status.reason);
  const restingBytes = process.memoryUsage.rss();
  const rows: Record<string, Record<string, number>> = {};
  for (const turn of ["first", "second"])
    rows[`${scenario}: ${turn}`] = await costOf(
      () => speculate(status.sandbox, root, scenario),
      restingBytes,
    );
  console.log(JSON.stringify(rows));
}

async function measureAll(kept: string | undefined, asJson: boolean | undefined): Promise<void> {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "forerun-clone-")));
  const root = kept ?? join(base, "project");
  const scratch = mkdtempSync(join(process.platform === "linux" ? "/var/tmp" : tmpdir(), "forerun-clone-"));
  try {
    if (!existsSync(root)) makeLargeProject(root);
    mkdirSync(join(base, "home"));
    const rows = {};
    for (const [index, scenario] of Object.keys(SCENARIOS).entries()) {
      const env = {
        ...process.env,
        HOME: join(base, "home"),
        FORERUN_SANDBOX: process.env.FORERUN_SANDBOX ?? "clone",
        FORERUN_SCRATCH_DIR: join(scratch, String(index)),
      };
      const args = [import.meta.filename, "--project", realpathSync(root), "--scenario", scenario];
      Object.assign(rows, JSON.parse(execFileSync(process.execPath, args, { env, encoding: "utf8" })));
    }
    if (asJson) console.log(JSON.stringify(rows));
    else console.table(rows);
  } finally {
    await removeTree(base);
    // The last clone's own `rm` may still be at work there.
    execFileSync("rm", ["-rf", scratch]);
  }
}

const { values } = parseArgs({
  options: {
    project: { type: "string" },
    scenario: { type: "string" },
    json: { type: "boolean" },
    data: { type: "string" },
  },
});
if (values.project && values.scenario) await measure(values.project, values.scenario);
else await measureAll(values.project, values.json);
