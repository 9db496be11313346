import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { ensureSandboxPrograms } from "../../sandbox/setup/install.ts";
import { testedClaude } from "../claude-package.ts";
import { ensureOpenCode } from "../opencode-package.ts";
import { ensurePi } from "../pi-package.ts";
import type { DemoHost } from "./demo-host.ts";
import { inClaude } from "./in-claude.ts";
import { inOpenCode } from "./in-opencode.ts";
import { inPi } from "./in-pi.ts";
import { type Play, play } from "./play.ts";
import { timeline, verdict } from "./report.ts";
import type { Stage } from "./stage.ts";
import { MODEL_CALL_MS, onStoryStage } from "./story.ts";
import { ensureTerminalPackages } from "./terminal-packages.ts";

const USAGE = `Usage: forerun demo [--host pi|claude|opencode] [--headless]

Starts a real agent on a sample repository in a temp folder, with a scripted model. It needs no key.

  --host      The agent, pi by default. It is fetched from npm if forerun finds none that it knows.
              Claude Code always is, so that your own, and its login, take no part.
  --headless  Play the story with speculation off and on, and compare the results.
              This is also what happens without a terminal.`;

const HOSTS = new Map<string, () => Promise<DemoHost>>([
  ["pi", () => ensurePi(console.error).then(() => inPi())],
  ["claude", () => testedClaude(console.error).then((program) => inClaude(program))],
  ["opencode", () => ensureOpenCode(console.error).then((program) => inOpenCode(program))],
]);

export async function demo(args: string[]): Promise<number> {
  const options = {
    host: { type: "string", default: "pi" },
    headless: { type: "boolean" },
    help: { type: "boolean", short: "h" },
  } as const;
  const { values } = parseArgs({ args, options });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  const findHost = HOSTS.get(values.host);
  if (!findHost) throw new Error(`--host takes one of ${[...HOSTS.keys()].join(", ")}`);
  if (spawnSync("git", ["--version"]).error)
    throw new Error("the sample repository needs git, which is not installed");
  const host = await findHost();
  await ensureSandboxPrograms(console.error);
  const interactive = !values.headless && process.stdin.isTTY && process.stdout.isTTY;
  if (!interactive) await ensureTerminalPackages(console.error);

  // Caught, so that the temp folder is removed whatever ends the demo.
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(name, () => stop.abort(name));
  try {
    return await (interactive
      ? onStoryStage(true, (stage) => handOver(host, stage, stop.signal), host.story)
      : compare(host, stop.signal));
  } catch (error) {
    if (stop.signal.aborted) return 128 + constants.signals[stop.signal.reason as NodeJS.Signals];
    throw error;
  }
}

async function handOver(host: DemoHost, stage: Stage, signal: AbortSignal): Promise<number> {
  const { argv, env } = host.launch(stage, true);
  // The user may quit at any moment. Temporary files that the agent then leaves go with the stage.
  const TMPDIR = join(stage.root, "tmp");
  mkdirSync(TMPDIR, { recursive: true });
  const agent = spawn(argv[0], argv.slice(1), {
    cwd: stage.project,
    env: { ...env, TMPDIR },
    stdio: "inherit",
  });
  signal.addEventListener("abort", () => agent.kill());
  const [code] = (await once(agent, "exit")) as [number | null];
  signal.throwIfAborted();
  console.log(`That was a scripted model. To use your own, ${host.story.nextStep}.`);
  return code ?? 1;
}

async function compare(host: DemoHost, signal: AbortSignal): Promise<number> {
  console.log(
    `Playing one story twice in real ${host.name}, with a scripted model that takes ${MODEL_CALL_MS} ms a call.\n`,
  );
  const playAndPrint = async (speculation: boolean): Promise<Play> => {
    const played = await onStoryStage(
      speculation,
      (stage) => play(stage, { speculation, signal, host }),
      host.story,
    );
    console.log(timeline(`Speculation ${speculation ? "on" : "off"}`, played));
    return played;
  };
  const { text, passed } = verdict(await playAndPrint(false), await playAndPrint(true));
  console.log(text);
  return passed ? 0 : 1;
}
