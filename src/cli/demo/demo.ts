import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { parseArgs } from "node:util";
import { ensureSandboxPrograms } from "../../sandbox/setup/install.ts";
import { ensurePi } from "../pi-package.ts";
import { type Play, play, STORY_ARGS } from "./play.ts";
import { timeline, verdict } from "./report.ts";
import { FORERUN_BIN, type Stage } from "./stage.ts";
import { MODEL_CALL_MS, onStoryStage } from "./story.ts";

const USAGE = `Usage: forerun demo [--headless]

Starts real pi on a sample repository in a temp folder, with a scripted model. It needs no key.

  --headless  Play the story with speculation off and on, and compare the results.
              This is also what happens without a terminal.`;

export async function demo(args: string[]): Promise<number> {
  const options = { headless: { type: "boolean" }, help: { type: "boolean", short: "h" } } as const;
  const { values } = parseArgs({ args, options });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  if (spawnSync("git", ["--version"]).error)
    throw new Error("the sample repository needs git, which is not installed");
  await ensurePi(console.error);
  await ensureSandboxPrograms(console.error);

  // Caught, so that the temp folder is removed whatever ends the demo.
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(name, () => stop.abort(name));
  const interactive = !values.headless && process.stdin.isTTY && process.stdout.isTTY;
  try {
    return await (interactive
      ? onStoryStage(true, (stage) => handOver(stage, stop.signal))
      : compare(stop.signal));
  } catch (error) {
    if (stop.signal.aborted) return 128 + constants.signals[stop.signal.reason as NodeJS.Signals];
    throw error;
  }
}

async function handOver({ project, env }: Stage, signal: AbortSignal): Promise<number> {
  const pi = spawn(process.execPath, [FORERUN_BIN, ...STORY_ARGS], { cwd: project, env, stdio: "inherit" });
  signal.addEventListener("abort", () => pi.kill());
  const [code] = (await once(pi, "exit")) as [number | null];
  signal.throwIfAborted();
  console.log("That was a scripted model. To use your own, run `forerun` in a project, as you would `pi`.");
  return code ?? 1;
}

async function compare(signal: AbortSignal): Promise<number> {
  console.log(
    `Playing one story twice in real pi, with a scripted model that takes ${MODEL_CALL_MS} ms a call.\n`,
  );
  const playAndPrint = async (speculation: boolean): Promise<Play> => {
    const played = await onStoryStage(speculation, (stage) => play(stage, { speculation, signal }));
    console.log(timeline(`Speculation ${speculation ? "on" : "off"}`, played));
    return played;
  };
  const { text, passed } = verdict(await playAndPrint(false), await playAndPrint(true));
  console.log(text);
  return passed ? 0 : 1;
}
