// What the sandbox adds to real commands, how well its rule for a Tab in mid-command does, and how fast it stops.
//
// Each workload runs live and traced (medians of 3). The rule's figure is the share of moments at which a Tab
// would wait longer than starting the command live.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { firstBroken } from "../src/overlay/observation.ts";
import { Overlay } from "../src/overlay/overlay.ts";
import { Recorder } from "../src/overlay/recorder.ts";
import { openSandbox, type RunOptions, type Sandbox } from "../src/sandbox/sandbox.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { median } from "./support/median.ts";

const ROUNDS = 3;
const SAMPLE_MS = 20;
const root = realpathSync(join(import.meta.dirname, ".."));
/** The project's own test set-up probes the sandbox, and a sandbox cannot run inside another. */
const env = { ...process.env, FORERUN_SANDBOX: "off" };

const WORKLOADS = {
  "empty command": "true",
  "type check": "node_modules/.bin/tsc --noEmit",
  tests: "node_modules/.bin/vitest run src/cache --no-cache",
  "file walk": "find node_modules -size +1M",
  computing: `node -e 'for (let i = 0, x = 0; i < 5e7; i++) x += Math.sin(i)'`,
};

async function sandboxed(sandbox: Sandbox, script: string, options: Partial<RunOptions>) {
  const recorder = new Recorder(new Overlay(root));
  const defaults = { recorder, denied: () => undefined, signal: new AbortController().signal };
  try {
    const { exitCode } = await sandbox.run({ script, env }, { ...defaults, ...options });
    return { exitCode, observations: recorder.effects().observations };
  } finally {
    await recorder.overlay.dispose();
  }
}

async function round(sandbox: Sandbox, script: string) {
  let began = performance.now();
  const live = spawnSync("bash", ["-c", script], { cwd: root, env });
  const liveMs = performance.now() - began;

  const tabs: { atMs: number; joins: boolean }[] = [];
  let sampler: NodeJS.Timeout | undefined;
  began = performance.now();
  const { exitCode, observations } = await sandboxed(sandbox, script, {
    onStart(running) {
      sampler = setInterval(
        () => tabs.push({ atMs: performance.now() - began, joins: running.worthJoining() }),
        SAMPLE_MS,
      );
    },
  }).finally(() => clearInterval(sampler));
  const sandboxMs = performance.now() - began;
  if (exitCode !== live.status)
    throw new Error(`${script}: exit ${exitCode} in the sandbox, ${live.status} live`);

  began = performance.now();
  await firstBroken(observations);
  const checkMs = performance.now() - began;
  const outcome = (joins: (tab: { joins: boolean }) => boolean) => {
    const waits = tabs.map((tab) => (joins(tab) ? sandboxMs - tab.atMs : liveMs) / liveMs);
    return { wait: mean(waits), longer: mean(waits.map((wait) => Number(wait > 1))) };
  };
  const rule = outcome((tab) => tab.joins);
  const always = outcome(() => true);
  return {
    liveMs,
    sandboxMs,
    ratio: sandboxMs / liveMs,
    observed: observations.length,
    checkMs,
    rule,
    always,
  };
}

/** From the abort until a daemon that the command started is gone. */
async function abortMs(sandbox: Sandbox): Promise<number> {
  const name = randomUUID();
  const controller = new AbortController();
  const script = `setsid bash -c 'exec -a ${name} sleep 600' & wait`;
  const running = sandboxed(sandbox, script, { signal: controller.signal }).catch(() => {});
  const isDaemon = (pid: string): boolean => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith(name);
    } catch {
      return false;
    }
  };
  let pid: string | undefined;
  for (; !pid; await sleep(SAMPLE_MS)) pid = readdirSync("/proc").find(isDaemon);
  const began = performance.now();
  controller.abort();
  while (isDaemon(pid)) await sleep(1);
  const tookMs = performance.now() - began;
  await running;
  return tookMs;
}

function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

await ensureSandboxPrograms(console.error);
const status = await openSandbox();
if (status.kind === "unavailable") process.exit(0);

const json = process.argv.includes("--json");
const percent = (share: number): string => `${(share * 100).toFixed(0)}%`;
const workloads: Record<string, Awaited<ReturnType<typeof round>>> = {};
for (const [name, script] of Object.entries(WORKLOADS)) {
  const rounds = [];
  for (let count = 0; count < ROUNDS; count++) rounds.push(await round(status.sandbox, script));
  const middle = median(rounds.map(({ ratio }) => ratio));
  const result = rounds.find(({ ratio }) => ratio === middle);
  if (!result) continue;
  workloads[name] = result;
  if (json) continue;
  const { liveMs, sandboxMs, observed, checkMs, rule, always } = result;
  console.log(
    `${name}: ${middle.toFixed(2)} times live (${sandboxMs.toFixed(0)} ms against ${liveMs.toFixed(0)} ms)`,
  );
  console.log(`  ${observed} observations, checked in ${checkMs.toFixed(0)} ms`);
  for (const [policy, { wait, longer }] of Object.entries({
    "by the rule": rule,
    "always joining": always,
  })) {
    console.log(
      `  Tab at any moment, ${policy}: waits ${percent(wait)} of live, longer than live ${percent(longer)} of the time`,
    );
  }
}

const aborts = [];
for (let count = 0; count < 11; count++) aborts.push(await abortMs(status.sandbox));
const abort = { medianMs: median(aborts), slowestMs: Math.max(...aborts) };
if (json) console.log(JSON.stringify({ workloads, abort }));
else console.log(`abort: ${abort.medianMs.toFixed(0)} ms, slowest ${abort.slowestMs.toFixed(0)} ms`);
