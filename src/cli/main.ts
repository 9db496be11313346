import { ensurePi, installedPi, ownManifest } from "./pi-package.ts";
import { startPi } from "./start-pi.ts";

interface Command {
  usage: string;
  summary: string;
  run(args: string[]): Promise<number>;
}

/** Each is imported only when it runs, to keep it out of pi's start-up. */
const COMMANDS = new Map<string | undefined, Command>([
  [
    "demo",
    {
      usage: "demo [--host NAME]",
      summary: "Try it in pi, claude or opencode, with a scripted model and no key",
      run: async (args) => (await import("./demo/demo.ts")).demo(args),
    },
  ],
  [
    "doctor",
    {
      usage: "doctor [--fix]",
      summary: "Check the sandbox, and say how to mend it",
      run: async (args) => (await import("./doctor.ts")).doctor(args),
    },
  ],
  [
    "stats",
    {
      usage: "stats [--json]",
      summary: "Show the time that forerun saved and the tokens that it cost",
      run: async (args) => (await import("./stats.ts")).stats(args),
    },
  ],
]);

export async function main(args: string[]): Promise<void> {
  const [first, ...rest] = args;
  const command = COMMANDS.get(first);
  if (command) {
    process.exitCode = await command.run(rest).catch((error: Error) => {
      console.error(`forerun ${first}: ${error.message}`);
      return 1;
    });
    return;
  }
  if (first === "--version" || first === "-v") {
    console.log(
      `forerun ${ownManifest().version} (pi ${installedPi()?.version ?? "is fetched on first use"})`,
    );
    return;
  }
  if (first === "--help" || first === "-h") {
    console.log(help());
    // Someone who uses another host should not wait for pi to be fetched.
    if (!installedPi()) return;
    console.log("Everything below works with `forerun` in place of `pi`.\n");
  }
  const pi = await ensurePi(console.error).catch((error: Error) => {
    console.error(`forerun: ${error.message}`);
    process.exitCode = 1;
  });
  if (pi) await startPi(pi, args);
}

function help(): string {
  const rows = [
    // bin/claude.js runs this one.
    {
      usage: "claude [--install]",
      summary: "Start your Claude Code with forerun, or add forerun to it for good",
    },
    { usage: "[pi's arguments]", summary: "Start pi with forerun" },
    ...COMMANDS.values(),
  ];
  return [
    "forerun - runs your coding agent's next steps ahead, and shows what a yes will do.",
    "",
    "Usage:",
    ...rows.map(({ usage, summary }) => `  forerun ${usage.padEnd(20)}${summary}`),
    "",
  ].join("\n");
}
