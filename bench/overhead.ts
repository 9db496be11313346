// What forerun adds to bare pi: start-up time, memory, and stalls of the event loop while it speculates.
//
// Medians of 11 starts and 3 sessions, with a scripted model. The engine loads after pi's first screen, so its
// loading is not in the start-up figure. The stall is that of a session's first speculation.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Reply } from "../src/cli/demo/scripted-model.ts";
import { onStage, openPi, type Stage, settledStatus, submit } from "../src/cli/demo/stage.ts";
import type { Terminal } from "../src/cli/demo/terminal.ts";
import { findPi } from "../src/cli/pi-package.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { scriptTurns } from "../test/support/turns.ts";
import { median } from "./support/median.ts";

const STARTS = 11;
const SESSIONS = 3;
const IDLE_MS = 1500;
const checkout = resolve(import.meta.dirname, "..");

/**
 * Loaded into pi. On each signal it writes down the longest stall since the one before, by the clock and by
 * the thread's own processor time. The second leaves out waits for a core, and for the disk too.
 */
const STALL_PROBE = `data:text/javascript,${encodeURIComponent(`
  import { renameSync, writeFileSync } from "node:fs";
  const now = (cpu = process.threadCpuUsage()) => ({ clock: performance.now(), cpu: (cpu.user + cpu.system) / 1000 });
  let last = now();
  let stallMs = 0;
  let stallCpuMs = 0;
  setInterval(() => {
    const next = now();
    stallMs = Math.max(stallMs, next.clock - last.clock - 1);
    stallCpuMs = Math.max(stallCpuMs, next.cpu - last.cpu);
    last = next;
  }, 1).unref();
  process.on("SIGUSR2", () => {
    writeFileSync(process.env.HOME + "/stall.part", JSON.stringify({ stallMs, stallCpuMs }));
    renameSync(process.env.HOME + "/stall.part", process.env.HOME + "/stall");
    stallMs = stallCpuMs = 0;
  });`)}`;

type Stall = Record<"stallMs" | "stallCpuMs", number>;

/** The package as npm installs it: compiled, with no tsconfig.json. */
function buildPackage(): string {
  const folder = mkdtempSync(join(tmpdir(), "forerun-built-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  for (const name of ["bin", "package.json"])
    cpSync(join(checkout, name), join(folder, name), { recursive: true });
  symlinkSync(join(checkout, "node_modules"), join(folder, "node_modules"));
  const tsc = join(checkout, "node_modules/typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, "--project", checkout, "--noCheck", "--outDir", join(folder, "dist")]);
  return folder;
}

const BARE = "bare pi";
const WAYS: Record<string, string[]> = {
  [BARE]: [findPi().bin],
  forerun: [join(buildPackage(), "bin/forerun.js")],
  "by pi install": [findPi().bin, "--extension", checkout],
};

function residentMb({ pid }: Terminal): number {
  return Number(execFileSync("ps", ["-o", "rss=", "-p", String(pid)], { encoding: "utf8" })) / 1024;
}

async function start(stage: Stage, args: string[]): Promise<{ startMs: number }> {
  const began = performance.now();
  const terminal = await openPi(stage, { argv: [process.execPath, ...args] });
  const startMs = performance.now() - began;
  await terminal.close();
  return { startMs };
}

/** From the end of a turn until the next one is speculated, first use of everything included. Bare pi idles. */
function speculate(
  args: string[],
  bare: boolean,
  sandboxed: boolean,
): Promise<Stall & { idleMb: number; laterMb: number }> {
  const call = (name: string, args: Record<string, unknown>): Reply => ({
    calls: [{ name, args }],
    delayMs: 200,
  });
  const turnEnd = Promise.withResolvers<void>();
  const script = scriptTurns({
    hello: { steps: [{ text: "Hello there. What now?", midGate: turnEnd.promise }], next: "add a test" },
    "add a test": {
      steps: [
        call("read", { path: "sum.js" }),
        call("write", {
          path: "sum.test.js",
          content: 'require("assert").equal(require("./sum.js")(1, 2), 3);\n',
        }),
        call("bash", { command: sandboxed ? "node --test && git add -A && git commit -m Test" : "ls" }),
        "Added.",
      ],
    },
  });
  const files = { "sum.js": "module.exports = (a, b) => a + b;\n" };
  return onStage({ script, files, git: true }, async (stage) => {
    const terminal = await openPi(stage, { argv: [process.execPath, "--import", STALL_PROBE, ...args] });
    const longestStall = async (): Promise<Stall> => {
      const file = join(stage.home, "stall");
      rmSync(file, { force: true });
      process.kill(terminal.pid, "SIGUSR2");
      await terminal.waitUntil(() => existsSync(file));
      return JSON.parse(readFileSync(file, "utf8"));
    };
    try {
      // The engine loads after pi's first screen.
      await sleep(IDLE_MS);
      const idleMb = residentMb(terminal);
      submit(terminal, "hello");
      await terminal.waitFor("Hello there.");
      await longestStall();
      turnEnd.resolve();
      await (bare ? sleep(IDLE_MS) : terminal.waitUntil(() => settledStatus(terminal)));
      return { ...(await longestStall()), idleMb, laterMb: residentMb(terminal) };
    } finally {
      await terminal.close();
    }
  });
}

/** Medians for each way. They take turns, so that a busy moment costs them all alike. */
async function inTurns<K extends string>(
  times: number,
  run: (way: string, args: string[]) => Promise<Record<K, number>>,
) {
  const samples: { way: string; figures: Record<K, number> }[] = [];
  for (let time = 0; time < times; time++) {
    for (const [way, args] of Object.entries(WAYS)) samples.push({ way, figures: await run(way, args) });
  }
  return (way: string, key: K): number =>
    median(samples.filter((s) => s.way === way).map((s) => s.figures[key]));
}

const sandboxed = await ensureSandboxPrograms(console.error);
const started = await onStage({ script: () => "" }, (stage) =>
  inTurns(STARTS, (_, args) => start(stage, args)),
);
const speculated = await inTurns(SESSIONS, (way, args) => speculate(args, way === BARE, sandboxed));
const figuresOf = (way: string) => ({
  startMs: started(way, "startMs"),
  idleMb: speculated(way, "idleMb"),
  laterMb: speculated(way, "laterMb"),
  stallMs: speculated(way, "stallMs"),
  stallCpuMs: speculated(way, "stallCpuMs"),
});

if (process.argv.includes("--json")) {
  const ways = Object.fromEntries(Object.keys(WAYS).map((way) => [way, figuresOf(way)]));
  console.log(JSON.stringify({ model: "scripted", sandboxed, ways }));
} else {
  const row = (name: string, ...cells: string[]) =>
    console.log(name.padEnd(16) + cells.map((cell) => cell.padStart(19)).join(""));
  console.log(
    `Medians of ${STARTS} starts and ${SESSIONS} sessions, with the excess over bare pi. Scripted model.`,
  );
  row("", "start-up", "memory when idle", "after speculating", "longest stall");
  for (const way of Object.keys(WAYS)) {
    const cell = (key: "startMs" | "idleMb" | "laterMb", unit: string): string => {
      const excess = Math.round(figuresOf(way)[key] - figuresOf(BARE)[key]);
      return `${figuresOf(way)[key].toFixed(0)} ${unit}${way === BARE ? "" : ` (${excess < 0 ? "" : "+"}${excess})`}`;
    };
    const { stallMs, stallCpuMs } = figuresOf(way);
    const stall = `${stallMs.toFixed(0)} ms (CPU ${stallCpuMs.toFixed(0)})`;
    row(way, cell("startMs", "ms"), cell("idleMb", "MB"), cell("laterMb", "MB"), stall);
  }
  row("budget", "+60 ms", "+30 MB", "+30 MB", "16 ms");
}
