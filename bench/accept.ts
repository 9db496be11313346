// From Tab, or from a yes, to the turn's last line on real pi's screen, against the same turn run live. The model is scripted.
//
// Medians of seven rounds, with a model that takes 1.5 s a call. One turn is also played behind two questions, and
// each yes comes once the work ahead has ended. Its first round waits longer, because the test command has had no
// yes yet.
import { setTimeout as sleep } from "node:timers/promises";
import { GLANCE_MS } from "../src/cli/demo/play.ts";
import { sayYes } from "../src/cli/demo/questions.ts";
import type { Reply } from "../src/cli/demo/scripted-model.ts";
import { onStage, openPi, settledStatus, showsSuggestion, submit } from "../src/cli/demo/stage.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { scriptTurns } from "../test/support/turns.ts";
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

const promptOf = (round: number): string => `raise the limit to ${round + 1}`;
const closingOf = (round: number): string => `The limit is now ${round + 1}.`;

/** Opens pi and hands over a function that plays one round and gives the wait after Tab. */
function inSession<T>(
  { steps, callMs, otherFiles }: Scenario,
  speculation: boolean,
  use: (playRound: (round: number) => Promise<number>) => Promise<T>,
  claimsMs: number[] = [],
): Promise<T> {
  const turns = Array.from({ length: ROUNDS }, (_, round) => {
    const replies = [...steps(round), { text: closingOf(round) }].map((reply) => ({
      ...reply,
      delayMs: callMs,
    }));
    return [promptOf(round), { steps: replies, next: round + 1 < ROUNDS ? promptOf(round + 1) : undefined }];
  });
  const script = scriptTurns({
    hello: { steps: ["Hello."], next: promptOf(0) },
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
      return await use(async (round) => {
        await terminal.waitUntil(() => showsSuggestion(terminal, promptOf(round)));
        await sleep(GLANCE_MS);
        if (speculation) await terminal.waitUntil(() => settledStatus(terminal));
        const status = settledStatus(terminal);
        if (speculation && !status?.startsWith("ready"))
          throw new Error(`The speculation stopped: ${status}`);
        claimsMs.push(1000 * Number(status?.match(/saves ([\d.]+) s/)?.[1]));
        await sleep(GLANCE_MS);
        const tab = performance.now();
        terminal.press("tab");
        await terminal.waitFor(closingOf(round));
        return performance.now() - tab;
      });
    } finally {
      await terminal.close();
    }
  });
}

async function repeat<T>(rounds: number, playRound: (round: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let round = 0; round < rounds; round++) results.push(await playRound(round));
  return results;
}

const json = process.argv.includes("--json");
const say = (line: string): void => (json ? undefined : console.log(line));
const ms = (value: number): string => `${value.toFixed(0)} ms`;

async function againstLive(title: string, steps: Scenario["steps"], target: number) {
  const scenario = { steps, callMs: CALL_MS, otherFiles: 0 };
  const liveMs = Math.min(...(await inSession(scenario, false, (play) => repeat(LIVE_ROUNDS, play))));
  const claimsMs: number[] = [];
  const waitsMs = await inSession(scenario, true, (play) => repeat(ROUNDS, play), claimsMs);
  const acceptMs = median(waitsMs);
  const share = acceptMs / liveMs;
  const spread = `first ${ms(waitsMs[0] ?? 0)}, slowest ${ms(Math.max(...waitsMs))}`;
  say(`${title}: ${ms(acceptMs)} (${spread}) of ${ms(liveMs)} live`);
  say(`  ${(share * 100).toFixed(2)}% of live; the target is ${target * 100}%`);
  const claimed = median(claimsMs) / (liveMs - acceptMs);
  say(`  the status line claimed ${claimed.toFixed(2)} times what was saved`);
  return { liveMs, acceptMs, share, target, waitsMs, claimed };
}

const GATE = `export default (pi) => pi.on("tool_call", async ({ toolName }, { ui }) =>
  (await ui.confirm("Allow " + toolName + "?", "")) ? undefined : { block: true });`;

/** The waits after the two yeses of a turn that was not guessed, summed for each round. */
function behindQuestions(approvals: boolean, rounds: number): Promise<number[]> {
  const turns = Array.from({ length: rounds }, (_, round) => {
    const replies = [...editAndTest(3000)(round), { text: closingOf(round) }];
    return [promptOf(round), { steps: replies.map((reply) => ({ ...reply, delayMs: CALL_MS })) }];
  });
  const options = { script: scriptTurns(Object.fromEntries(turns)), files: FILES };
  const agentFiles = { "extensions/gate.ts": GATE };
  return onStage({ ...options, agentFiles, settings: { forerun: { approvals } } }, async (stage) => {
    const terminal = await openPi(stage);
    const user = { speculation: approvals, weigh: () => sleep(GLANCE_MS) };
    return repeat(rounds, async (round) => {
      await terminal.waitForGone("Working");
      submit(terminal, promptOf(round));
      return sayYes(terminal, { tools: ["edit", "bash"], closing: closingOf(round) }, user);
    }).finally(() => terminal.close());
  });
}

async function twoYeses(target: number) {
  const liveMs = Math.min(...(await behindQuestions(false, LIVE_ROUNDS)));
  const waitsMs = await behindQuestions(true, ROUNDS);
  const acceptMs = median(waitsMs);
  const spread = `first ${ms(waitsMs[0] ?? 0)}, slowest ${ms(Math.max(...waitsMs))}`;
  say(`Edit, 3 s test, summary, behind two questions: ${ms(acceptMs)} (${spread}) of ${ms(liveMs)} live`);
  say(`  ${((acceptMs / liveMs) * 100).toFixed(2)}% of live; the target is ${target * 100}%`);
  return { liveMs, acceptMs, share: acceptMs / liveMs, target, waitsMs };
}

async function bySize(steps: Scenario["steps"]) {
  // The two take turns, so that a busy moment costs both alike.
  const pairs = await inSession({ steps, callMs: 200, otherFiles: 100_000 }, true, (large) =>
    inSession({ steps, callMs: 200, otherFiles: 1_000 }, true, (small) =>
      repeat(ROUNDS, async (round) => ({ small: await small(round), large: await large(round) })),
    ),
  );
  const smallMs = median(pairs.map(({ small }) => small));
  const largeMs = median(pairs.map(({ large }) => large));
  say(`Project size: ${ms(smallMs)} with 1,000 files, ${ms(largeMs)} with 100,000`);
  say(`  ${(largeMs / smallMs).toFixed(2)} times as long`);
  return { smallMs, largeMs, ratio: largeMs / smallMs };
}

const sandboxed = await ensureSandboxPrograms(console.error);
say(`Tab to the last line on screen, median of ${ROUNDS}. Scripted model, ${CALL_MS} ms a call.`);
if (!sandboxed) console.error("There is no sandbox here, so the turn that runs tests is left out.");
const results = {
  model: "scripted",
  fourSteps: await againstLive("Read, read, edit, summary", fourSteps, 0.01),
  editAndTest: sandboxed ? await againstLive("Edit, 3 s test, summary", editAndTest(3000), 0.01) : undefined,
  twoYeses: sandboxed ? await twoYeses(0.03) : undefined,
  projectSize: await bySize(sandboxed ? editAndTest(0) : fourSteps),
};
if (json) console.log(JSON.stringify(results));
