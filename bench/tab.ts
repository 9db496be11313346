// Tab against a live run, for commands that are quick and write or look at much. The scripted model takes no time.
import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { removeTree } from "../src/base/files/remove-tree.ts";
import { outputOf } from "../src/base/process.ts";
import { abortSpeculation, acceptSpeculation, startSpeculation } from "../src/index.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { median } from "./support/median.ts";
import { scriptedHost } from "./toolchains/turn.ts";

interface Case {
  title: string;
  setUp?: string;
  command: string;
  /** Prints the same after a live run and after Tab. */
  check: string;
}

const write = (count: number): string => `for ((i = 0; i < ${count}; i++)); do echo $i > out/$i; done`;
const COUNT = "find out -type f -exec cat {} + | sort | cksum";
const CASES: Record<string, Case> = {
  files: { title: "5,000 files in a new folder", command: `mkdir out; ${write(5000)}`, check: COUNT },
  flat: {
    title: "5,000 files in a folder that exists",
    setUp: "mkdir out",
    command: write(5000),
    check: COUNT,
  },
  many: { title: "45,000 files in a new folder", command: `mkdir out; ${write(45_000)}`, check: COUNT },
  sparse: { title: "A 1 GB sparse file", command: "truncate -s 1G disk", check: "stat -c '%s %b' disk" },
  commit: {
    title: "A commit of one file",
    setUp: "git init -q; git config user.name A; git config user.email a@example.com; echo 1 > a",
    command: "git add -A && git commit -qm Add",
    check: "git ls-tree HEAD",
  },
};

const options = {
  only: { type: "string" },
  rounds: { type: "string", default: "5" },
  json: { type: "boolean" },
  data: { type: "string" },
} as const;
const flags = parseArgs({ options }).values;
const names = flags.only?.split(",") ?? Object.keys(CASES);
if (!names.every((name) => Object.hasOwn(CASES, name)) || !(Number(flags.rounds) >= 1)) {
  console.error(`usage: npm run bench -- tab [--only ${Object.keys(CASES).join(",")}] [--rounds N] [--json]`);
  process.exit(2);
}

const bash = (script: string, cwd: string): Promise<string> =>
  outputOf(["bash", "-c", script], { cwd, timeoutMs: 120_000 });

/** Stands for the time in which the user reads: until this process has nothing left to do. */
async function untilIdle(): Promise<void> {
  for (let used = Number.POSITIVE_INFINITY; used > 10_000; ) {
    const before = process.cpuUsage();
    await setTimeout(300);
    const { user, system } = process.cpuUsage(before);
    used = user + system;
  }
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

async function round({ setUp = "", command, check }: Case, [twin, project]: [string, string]) {
  for (const folder of [twin, project]) {
    mkdirSync(folder);
    await bash(setUp, folder);
  }
  const conversation = { model: "scripted", generationConfig: {}, history: [] };
  const host = scriptedHost({ project }, [command]);
  const speculation = startSpeculation(host, conversation, "go", { approvalMode: "yolo", pipeline: false });
  await speculation.settled;
  const { state } = speculation;
  if (state.status !== "completed")
    throw new Error(`${command}: ${"reason" in state ? state.reason : state.status}`);
  await untilIdle();

  const liveMs = await timed(() => bash(command, twin));
  let served = true;
  const tabMs = await timed(async () => {
    served = (await acceptSpeculation(speculation)).pendingCalls.length === 0;
    if (!served) await bash(command, project);
  });
  await abortSpeculation(speculation);
  if ((await bash(check, twin)) !== (await bash(check, project)))
    throw new Error(`${command}: Tab and live differ`);
  return { liveMs, tabMs, ratio: tabMs / liveMs, served };
}

if (!(await ensureSandboxPrograms(console.error))) process.exit(0);
const base = realpathSync(mkdtempSync(join(tmpdir(), "forerun-tab-")));
process.env.FORERUN_STATE_DIR = join(base, "state");
const rows = [];
try {
  for (const name of names) {
    const each = CASES[name] as Case;
    const rounds = [];
    // Nothing is removed between rounds: ext4 is slow to make files where it has just freed inodes.
    for (let count = 0; count < Number(flags.rounds); count++)
      rounds.push(
        await round(each, [join(base, `${name}-${count}-live`), join(base, `${name}-${count}-tab`)]),
      );
    const [liveMs, tabMs, ratio] = (["liveMs", "tabMs", "ratio"] as const).map((key) =>
      median(rounds.map((one) => one[key])),
    );
    rows.push({
      name,
      title: each.title,
      liveMs,
      tabMs,
      ratio,
      served: rounds.filter(({ served }) => served).length,
    });
  }
} finally {
  await removeTree(base);
}

if (flags.json) console.log(JSON.stringify(rows));
else {
  console.log(
    "| The command writes | Live | After Tab | Tab ÷ live | Applied, not run again |\n|---|---|---|---|---|",
  );
  for (const { title, liveMs = 0, tabMs = 0, ratio = 0, served } of rows)
    console.log(
      `| ${title} | ${liveMs.toFixed(0)} ms | ${tabMs.toFixed(0)} ms | ${ratio.toFixed(2)} | ${served} of ${flags.rounds} |`,
    );
}
