// What ten times the usual size costs, from the turn's end through speculation and accept. The model is scripted.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import {
  type Load,
  longHistory,
  prepare,
  rewrittenFile,
  searchedFile,
} from "../test/support/differential/large.ts";
import { openWorkbench } from "../test/support/differential/workbench.ts";
import { untilIdle } from "./support/idle.ts";
import { median } from "./support/median.ts";

const ROUNDS = 7;

const json = process.argv.includes("--json");
const sandboxed = await ensureSandboxPrograms(console.error);
const bench = await openWorkbench();

async function timed<Value>(work: () => Promise<Value>) {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  // The monitor sees a stall only between two of its own ticks.
  await setTimeout(3);
  const began = performance.now();
  const value = await work();
  const ms = performance.now() - began;
  await setTimeout(3);
  delays.disable();
  return { value, ms, stallMs: delays.max / 1e6 };
}

async function measure(load: Load) {
  const { agent, runAhead } = prepare(bench, load);
  const speculation = await timed(async () => {
    const ahead = runAhead();
    await ahead.stopped;
    return ahead;
  });
  // The monitor's own ticks take up to a tenth of a core.
  const reading = await timed(() => untilIdle(0.2));
  const accept = await timed(speculation.value.accept);
  if (agent.served.calls.length !== load.calls.length) throw new Error("Not every call was served.");
  return {
    speculateMs: speculation.ms,
    acceptMs: accept.ms,
    stallMs: Math.max(speculation.stallMs, reading.stallMs, accept.stallMs),
  };
}

function summary(samples: Awaited<ReturnType<typeof measure>>[]) {
  return {
    speculateMs: median(samples.map(({ speculateMs }) => speculateMs)),
    acceptMs: median(samples.map(({ acceptMs }) => acceptMs)),
    stallMs: median(samples.map(({ stallMs }) => stallMs)),
    worstStallMs: Math.max(...samples.map(({ stallMs }) => stallMs)),
  };
}

async function tenfold(title: string, load: (size: number) => Load, size: number) {
  await measure(load(size));
  const pairs = [];
  for (let round = 0; round < ROUNDS; round++) {
    pairs.push({ usual: await measure(load(size)), large: await measure(load(size * 10)) });
  }
  const usual = summary(pairs.map((pair) => pair.usual));
  const large = summary(pairs.map((pair) => pair.large));
  const ratios = {
    speculate: large.speculateMs / usual.speculateMs,
    accept: large.acceptMs / usual.acceptMs,
  };
  const both = (key: keyof typeof usual) => `${usual[key].toFixed(1)} and ${large[key].toFixed(1)} ms`;
  if (!json) {
    console.log(`${title}, ${size} and ${size * 10}`);
    console.log(`  speculation    ${both("speculateMs")}: ${ratios.speculate.toFixed(1)} times`);
    console.log(`  accept         ${both("acceptMs")}: ${ratios.accept.toFixed(1)} times`);
    console.log(`  longest stall  ${both("stallMs")} (in the worst round ${both("worstStallMs")})`);
  }
  return { usual, large, ratios };
}

try {
  if (!json)
    console.log(
      `Medians of ${ROUNDS}. The scripted model answers at once, and its work counts in the stalls.`,
    );
  if (!sandboxed) console.error("There is no sandbox here, so the commands are left out.");
  const results = {
    model: "scripted",
    history: await tenfold("Messages in the history", longHistory, 200),
    search: await tenfold("Megabytes searched", searchedFile, 10),
    commands: sandboxed
      ? await tenfold("Megabytes changed and copied by commands", rewrittenFile, 10)
      : undefined,
  };
  if (json) console.log(JSON.stringify(results));
} finally {
  bench.close();
}
