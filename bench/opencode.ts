// In real OpenCode's screen: Tab against the same turn run live, and what forerun adds to a turn that it does not
// serve. The model is scripted, at 1.5 s a call. Each time runs from the key to the turn's last line on the screen,
// and is the median of ROUNDS rounds, in which an OpenCode with forerun and one without take turns. The floor is
// OpenCode alone with a model and a test that take no time. `--snapshots-off` adds a run without git snapshots.
import { setTimeout as sleep } from "node:timers/promises";
import {
  furnishOpenCode,
  type OpenCodeSetup,
  openOpenCode,
  settledInOpenCode,
  suggestsInOpenCode,
} from "../src/cli/demo/opencode-stage.ts";
import type { Reply, Script } from "../src/cli/demo/scripted-model.ts";
import { onStage } from "../src/cli/demo/stage.ts";
import { testedOpenCode } from "../src/cli/opencode-package.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { median } from "./support/median.ts";

const CALL_MS = 1500;
const TEST_SECONDS = 3;
const ROUNDS = Number(process.env.ROUNDS ?? 3);
/** For OpenCode to finish what it does after a turn, so that no round pays for the one before. */
const REST_MS = 1000;

const call = (name: string, args: Record<string, unknown>): Reply => ({ calls: [{ name, args }] });
const edit = (n: string): Reply =>
  call("edit", { path: "limit.js", oldString: "// end", newString: `// ${n}\n// end` });
const TURNS: Record<string, (n: string, seconds: number) => Reply[]> = {
  "Read, read, edit, summary": (n) => [
    call("read", { path: "limit.js" }),
    call("read", { path: "notes.md" }),
    edit(n),
  ],
  "Edit, 3 s test, summary": (n, seconds) => [edit(n), call("shell", { command: `sh test.sh ${seconds}` })],
};

/** A prompt is "PACE TURN NUMBER". `instant` is a model and a test that take no time. `offer` sets the next guess. */
const script: Script = ({ prompt, step, isSuggestion }) => {
  const [pace = "", turn = "", n = ""] = prompt.split(" ");
  if (isSuggestion) return pace === "offer" ? `0.9 paced ${turn} ${n}0` : "";
  const steps =
    pace === "offer"
      ? []
      : (Object.values(TURNS)[Number(turn)]?.(n, pace === "paced" ? TEST_SECONDS : 0) ?? []);
  return { ...(steps[step] ?? { text: closingOf(prompt) }), delayMs: pace === "paced" ? CALL_MS : 0 };
};
const closingOf = (prompt: string): string => `Finished ${prompt.replaceAll(" ", "-")}.`;

interface Player {
  typed(pace: string, turn: number): Promise<number>;
  /** Has forerun run the turn ahead, and gives the wait after Tab. Without `tab`, the guess is left on show. */
  guessed(turn: number, tab: boolean): Promise<number>;
}

function inOpenCode<T>(setup: OpenCodeSetup, use: (player: Player) => Promise<T>): Promise<T> {
  return onStage(
    {
      script,
      git: true,
      files: { "limit.js": "// end\n", "notes.md": "Notes.\n", "test.sh": "sleep $1; wc -l limit.js\n" },
    },
    async (stage) => {
      const terminal = await openOpenCode(stage, [program], { env: furnishOpenCode(stage, setup) });
      let count = 0;
      const timed = async (key: "tab" | "enter", prompt: string): Promise<number> => {
        await sleep(REST_MS);
        const start = performance.now();
        terminal.press(key);
        await terminal.waitFor(closingOf(prompt));
        const ms = performance.now() - start;
        await terminal.waitForGone("esc interrupt");
        return ms;
      };
      const typed = (pace: string, turn: number): Promise<number> => {
        const prompt = `${pace} ${turn} ${++count}1`;
        terminal.type(prompt);
        return timed("enter", prompt);
      };
      const guessed = async (turn: number, tab: boolean): Promise<number> => {
        await typed("offer", turn);
        const prompt = `paced ${turn} ${count}10`;
        await terminal.waitUntil(() => suggestsInOpenCode(terminal, prompt) && settledInOpenCode(terminal));
        if (!settledInOpenCode(terminal)?.startsWith("ready"))
          throw new Error(`It stopped: ${settledInOpenCode(terminal)}`);
        return tab ? timed("tab", prompt) : 0;
      };
      try {
        await typed("instant", 1);
        return await use({ typed, guessed });
      } finally {
        await terminal.close();
      }
    },
  );
}

/** The two take turns, so that a busy moment costs both alike. */
function compare(snapshots: boolean) {
  const settings = { maxWasteShare: 10, history: false };
  return inOpenCode({ config: { snapshots } }, (bare) =>
    inOpenCode({ config: { snapshots }, settings }, async (forerun) => {
      const rows = [];
      for (const [turn, title] of Object.keys(TURNS).entries()) {
        const rounds = [];
        for (let round = 0; round < ROUNDS; round++) {
          const liveMs = await bare.typed("paced", turn);
          const floorMs = await bare.typed("instant", turn);
          const tabMs = await forerun.guessed(turn, true);
          // The wrong guess is the other turn, so that none of its work fits.
          await forerun.guessed(1 - turn, false);
          rounds.push({ liveMs, floorMs, tabMs, unservedMs: await forerun.typed("paced", turn) });
        }
        const of = (key: keyof (typeof rounds)[number]): number =>
          Math.round(median(rounds.map((it) => it[key])));
        const liveMs = of("liveMs");
        const floorMs = of("floorMs");
        const tabMs = of("tabMs");
        const unservedMs = of("unservedMs");
        const share = tabMs / liveMs;
        const slowdown = unservedMs / liveMs - 1;
        rows.push({ title, snapshots, liveMs, tabMs, share, floorMs, unservedMs, slowdown });
        say(`${title}, snapshots ${snapshots ? "on" : "off"}: ${liveMs} ms in OpenCode alone`);
        say(
          `  Tab: ${tabMs} ms, ${percent(share)}; the target is 5%. OpenCode alone, with nothing to wait for: ${floorMs} ms`,
        );
        say(`  After a wrong guess: ${unservedMs} ms, ${percent(slowdown)} slower; the target is 2%`);
      }
      return rows;
    }),
  );
}

const json = process.argv.includes("--json");
const say = (line: string): void => (json ? undefined : console.log(line));
const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;
const program = await testedOpenCode(console.error);
if (!(await ensureSandboxPrograms(console.error))) throw new Error("This needs the sandbox.");
say(`Key to the last line on screen, median of ${ROUNDS}. Scripted model, ${CALL_MS} ms a call.`);
const turns = [
  ...(await compare(true)),
  ...(process.argv.includes("--snapshots-off") ? await compare(false) : []),
];
if (json) console.log(JSON.stringify({ model: "scripted", turns }));
