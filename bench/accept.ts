// From Tab to the turn's last line on real pi's screen, against the same turn run live. The model is scripted.
import { setTimeout as sleep } from "node:timers/promises";
import { GLANCE_MS } from "../src/cli/demo/play.ts";
import type { Reply } from "../src/cli/demo/scripted-model.ts";
import { onStage, openPi, settledStatus, showsSuggestion, submit } from "../src/cli/demo/stage.ts";
import { scriptTurns } from "../src/cli/demo/turns.ts";
import { ensureSandboxPrograms } from "../src/sandbox/install.ts";
import { median } from "./support/median.ts";

const CALL_MS = 1500;
const ROUNDS = 7;
const LIVE_ROUNDS = 2;

interface Scenario {
  /** The model calls of one round, but for the last, which is its summary. */
  steps(round: number): Reply[];
  callMs: number;
  otherFiles: number;
}

const call = (name: string, args: Record<string, unknown>): Reply => ({ calls: [{ name, args }] });
const edit = (round: number): Reply =>
  call("edit", { path: "limit.js", edits: [{ oldText: `= ${round};`, newText: `= ${round + 1};` }] });
const fourSteps = (round: number): Reply[] => [
  call("read", { path: "limit.js" }),
  call("read", { path: "limit.test.js" }),
  edit(round),
];
const editAndTest = (testMs: number) => (round: number) => [
  edit(round),
  call("bash", { command: `TEST_MS=${testMs} node --test --test-reporter=spec limit.test.js` }),
];

const FILES = {
  "package.json": '{ "type": "module" }\n',
  "limit.js": "export const limit = 0;\n",
  "limit.test.js": `import assert from "node:assert";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { limit } from "./limit.js";

test("the limit is raised", async () => assert.ok(await setTimeout(Number(process.env.TEST_MS), limit)));
`,
};

/** The wait after Tab in each of several rounds of one session. */
function measure({ steps, callMs, otherFiles }: Scenario, speculation: boolean): Promise<number[]> {
  const rounds = Array.from({ length: speculation ? ROUNDS : LIVE_ROUNDS }, (_, round) => ({
    prompt: `raise the limit to ${round + 1}`,
    closing: `The limit is now ${round + 1}.`,
  }));
  const turns = rounds.map(({ prompt, closing }, round) => {
    const replies = [...steps(round), { text: closing }].map((reply) => ({ ...reply, delayMs: callMs }));
    return [prompt, { steps: replies, next: rounds[round + 1]?.prompt }];
  });
  const script = scriptTurns({
    hello: { steps: ["Hello."], next: rounds[0]?.prompt },
    ...Object.fromEntries(turns),
  });
  const others = Array.from({ length: otherFiles }, (_, n) => [
    `src/${n % 500}/${n}.js`,
    `export default ${n};\n`,
  ]);
  const files = { ...FILES, ...Object.fromEntries(others) };

  return onStage({ script, files, settings: { forerun: { speculation } } }, async (stage) => {
    const terminal = await openPi(stage);
    try {
      submit(terminal, "hello");
      const waits: number[] = [];
      for (const { prompt, closing } of rounds) {
        await terminal.waitUntil(() => showsSuggestion(terminal, prompt));
        await sleep(GLANCE_MS);
        if (speculation) await terminal.waitUntil(() => settledStatus(terminal));
        const status = settledStatus(terminal);
        if (speculation && !status?.startsWith("ready"))
          throw new Error(`The speculation stopped: ${status}`);
        await sleep(GLANCE_MS);
        const tab = performance.now();
        terminal.press("tab");
        await terminal.waitFor(closing);
        waits.push(performance.now() - tab);
      }
      return waits;
    } finally {
      await terminal.close();
    }
  });
}

const json = process.argv.includes("--json");
const say = (line: string): void => (json ? undefined : console.log(line));
const ms = (value: number): string => `${value.toFixed(0)} ms`;

async function againstLive(title: string, steps: Scenario["steps"], target: number) {
  const scenario = { steps, callMs: CALL_MS, otherFiles: 0 };
  const liveMs = Math.min(...(await measure(scenario, false)));
  const waitsMs = await measure(scenario, true);
  const acceptMs = median(waitsMs);
  const share = acceptMs / liveMs;
  const spread = `first ${ms(waitsMs[0] ?? 0)}, slowest ${ms(Math.max(...waitsMs))}`;
  say(`${title}: ${ms(acceptMs)} (${spread}) of ${ms(liveMs)} live`);
  say(`  ${(share * 100).toFixed(2)}% of live; the target is ${target * 100}%`);
  return { liveMs, acceptMs, share, target, waitsMs };
}

async function bySize(steps: Scenario["steps"]) {
  const acceptMs = async (otherFiles: number) =>
    median(await measure({ steps, callMs: 0, otherFiles }, true));
  const [smallMs, largeMs] = [await acceptMs(1_000), await acceptMs(100_000)];
  say(`Project size: ${ms(smallMs)} with 1,000 files, ${ms(largeMs)} with 100,000`);
  say(`  ${(largeMs / smallMs).toFixed(2)} times as long`);
  return { smallMs, largeMs, ratio: largeMs / smallMs };
}

const sandboxed = await ensureSandboxPrograms(console.error);
say(`Tab to the last line on screen, median of ${ROUNDS}. Scripted model, ${CALL_MS} ms a call.`);
if (!sandboxed) console.error("There is no sandbox here, so the turn that runs tests is left out.");
const results = {
  model: "scripted",
  fourSteps: await againstLive("Read, read, edit, summary", fourSteps, 0.02),
  editAndTest: sandboxed ? await againstLive("Edit, 3 s test, summary", editAndTest(3000), 0.04) : undefined,
  projectSize: await bySize(sandboxed ? editAndTest(0) : fourSteps),
};
if (json) console.log(JSON.stringify(results));
