// forerun in real Claude Code, beside Claude Code alone. It takes under four minutes, on Linux with the sandbox.
// `--only waits|start-up|predictions` runs one part, and `--rounds N` sets the number of rounds.
//
// waits: the turn is an edit, a 3 s test that has had a yes before, and a summary, from a scripted model at 1.5 s a
// call. Each time runs from Enter to the next question or the last line on the screen, and is the median of the
// rounds, in which the two programs take turns. The user answers once the work ahead has stopped. The host's own loop
// is Claude Code alone with a model and a test that take no time. The turn with nothing served follows a wrong guess.
//
// start-up: from the start to a typed word in the prompt box, each time in a new home folder. Three times the rounds.
//
// predictions: the twenty turns of claude/turns.ts run live, on three models, with a model that takes no time. The
// counts are those of forerun's self-check, which compares each live request with the one that it would have sent.
// It takes a command's output from the live run, and predicts the rest. The first request of a conversation is left out.
import { parseArgs } from "node:util";
import { testedClaude } from "../src/cli/claude-package.ts";
import { canCutNetwork } from "../src/cli/demo/own-network.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { measurePredictions } from "./claude/predictions.ts";
import { measureStartUp } from "./claude/start-up.ts";
import { CALL_MS, measureWaits } from "./claude/waits.ts";

const { values } = parseArgs({
  options: { json: { type: "boolean" }, only: { type: "string" }, rounds: { type: "string", default: "3" } },
});
const rounds = Number(values.rounds);
const say = (line: string): void => (values.json ? undefined : console.log(line));
const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;
const signed = (ms: number): string => `${ms < 0 ? "" : "+"}${ms} ms`;

async function waits(program: string) {
  const ms = await measureWaits(program, rounds);
  const served = (title: string, wait: number, live: number, floor: number): void =>
    say(
      `  ${title}: ${wait} ms, ${percent(wait / live)} of ${live} ms live, ${signed(wait - floor)} on the host's own loop of ${floor} ms`,
    );
  say(`Waits, median of ${rounds}. Scripted model, ${CALL_MS} ms a call. The target is 5%, or +100 ms.`);
  served("After two yeses", ms.yes, ms.yesLive, ms.yesFloor);
  served("After a suggestion", ms.tab, ms.tabLive, ms.tabFloor);
  say(
    `With nothing served: ${ms.unserved} ms, ${percent(ms.unserved / ms.tabLive - 1)} slower. The target is 2%.`,
  );
  return ms;
}

async function startUp(program: string) {
  const ms = await measureStartUp(program, 3 * rounds);
  say(`Start-up, median of ${3 * rounds}: ${ms.alone} ms alone. The target is +100 ms.`);
  say(
    `  With the plugin: ${signed(ms.plugin - ms.alone)}. By \`forerun claude\`: ${signed(ms.command - ms.alone)}`,
  );
  return ms;
}

async function predictions(program: string) {
  const tallies = await measurePredictions(program);
  const total = (key: "held" | "requests"): number => tallies.reduce((sum, each) => sum + each[key], 0);
  const share = percent(total("held") / total("requests"));
  say(
    `Requests predicted in twenty turns: ${total("held")} of ${total("requests")}, ${share}. The target is 90%.`,
  );
  for (const { model, held, requests, causes } of tallies) {
    say(`  ${model}: ${held} of ${requests}`);
    for (const [cause, times] of Object.entries(causes)) say(`    ${times} × ${cause}`);
  }
  return tallies;
}

const parts = Object.entries({ waits, "start-up": startUp, predictions }).filter(
  ([name]) => name === (values.only ?? name),
);
if (parts.length === 0) throw new Error("--only takes waits, start-up or predictions.");
if (!(Number.isInteger(rounds) && rounds > 0)) throw new Error("--rounds takes a whole number above 0.");
if (!canCutNetwork()) throw new Error("This needs a network namespace, with unshare and ip.");
if (!(await ensureSandboxPrograms(console.error))) throw new Error("This needs the sandbox.");
const program = await testedClaude(console.error);
const results: Record<string, unknown> = { model: "scripted" };
for (const [name, measure] of parts) results[name] = await measure(program);
if (values.json) console.log(JSON.stringify(results));
