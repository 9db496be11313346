// Tab and tracing against a live run, for quick commands that write or look at much. The scripted model takes no time.
//
// One twin runs the command live. The other runs it ahead, accepts once forerun is idle, and runs it live if it
// was not served. They must end up alike. Ratios are medians of `--rounds N`; `--only NAME,NAME` picks commands.
import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { removeTree } from "../src/base/files/remove-tree.ts";
import { outputOf, runProcess } from "../src/base/process.ts";
import { abortSpeculation, acceptSpeculation, type HostTool, startSpeculation } from "../src/index.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { untilIdle } from "./support/idle.ts";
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
  files: { title: "Writes 5,000 files in a new folder", command: `mkdir out; ${write(5000)}`, check: COUNT },
  flat: {
    title: "Writes 5,000 files in a folder that exists",
    setUp: "mkdir out",
    command: write(5000),
    check: COUNT,
  },
  many: {
    title: "Writes 45,000 files in a new folder",
    command: `mkdir out; ${write(45_000)}`,
    check: COUNT,
  },
  sparse: {
    title: "Makes a 1 GB sparse file",
    command: "truncate -s 1G disk",
    check: "stat -c '%s %b' disk",
  },
  commit: {
    title: "Commits one file",
    setUp: "git init -q; git config user.name A; git config user.email a@example.com; echo 1 > a",
    command: "git add -A && git commit -qm Add",
    check: "git ls-tree HEAD",
  },
  find: {
    title: "`find` over 25,000 files",
    // A file younger than two seconds is checked by its content, which files in a real tree seldom need.
    setUp: "mkdir -p {0..49}/{0..49}; printf '%s\\n' {0..49}/{0..49}/{0..9} | xargs touch; sleep 2.1",
    command: "find . -size +1M",
    check: "find . | wc -l",
  },
  empty: { title: "Does nothing", command: "true", check: "ls -A" },
};

const options = {
  only: { type: "string" },
  rounds: { type: "string", default: "5" },
  toolchains: { type: "boolean" },
  json: { type: "boolean" },
  data: { type: "string" },
} as const;
const flags = parseArgs({ options }).values;
const names = flags.only?.split(",") ?? Object.keys(CASES);
if (!names.every((name) => Object.hasOwn(CASES, name)) || !(Number(flags.rounds) >= 1)) {
  console.error(
    `usage: npm run bench -- speed [--only ${Object.keys(CASES).join(",")}] [--rounds N] [--toolchains] [--json]`,
  );
  process.exit(2);
}

const bash = (script: string, cwd: string): Promise<string> =>
  outputOf(["bash", "-c", script], { cwd, timeoutMs: 120_000 });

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
  const tool = host.tools.bash as HostTool;
  let tracedMs = 0;
  const execute: HostTool["execute"] = async (call, context) => {
    const began = performance.now();
    const result = await tool.execute(call, context);
    tracedMs = performance.now() - began;
    return result;
  };
  const speculation = startSpeculation(
    { ...host, tools: { bash: { ...tool, execute } } },
    conversation,
    "go",
    { approvalMode: "yolo", pipeline: false },
  );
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
  return { liveMs, tabMs, tracedMs, served };
}

/** Traced ÷ live at the median of the toolchain table, which has its own benchmark. */
async function toolchainMedian(): Promise<number | undefined> {
  const argv = [process.execPath, join(import.meta.dirname, "toolchains.ts"), "--small", "--json"];
  // Its exit code says whether every turn equals its twin, which is not asked here.
  const { stdout, stderr } = await runProcess(argv);
  if (stdout.length === 0) throw new Error(String(stderr));
  return JSON.parse(String(stdout)).totals.medianRatio;
}

if (!(await ensureSandboxPrograms(console.error))) process.exit(0);
const toolchains = flags.toolchains ? await toolchainMedian() : undefined;
const base = realpathSync(mkdtempSync(join(tmpdir(), "forerun-speed-")));
process.env.FORERUN_STATE_DIR = join(base, "state");
const rows = [];
try {
  for (const name of names) {
    const each = CASES[name] as Case;
    const rounds: Awaited<ReturnType<typeof round>>[] = [];
    // Nothing is removed between rounds: ext4 is slow to make files where it has just freed inodes.
    for (let count = 0; count < Number(flags.rounds); count++)
      rounds.push(
        await round(each, [join(base, `${name}-${count}-live`), join(base, `${name}-${count}-tab`)]),
      );
    rows.push({
      name,
      title: each.title,
      liveMs: median(rounds.map(({ liveMs }) => liveMs)),
      tracedMs: median(rounds.map(({ tracedMs }) => tracedMs)),
      tabRatio: median(rounds.map(({ tabMs, liveMs }) => tabMs / liveMs)),
      tracedRatio: median(rounds.map(({ tracedMs, liveMs }) => tracedMs / liveMs)),
      served: rounds.filter(({ served }) => served).length,
    });
  }

  if (flags.json) console.log(JSON.stringify({ rows, toolchains }));
  else {
    console.log("| Command | Live | Tab ÷ live | Served | Traced ÷ live |\n|---|---|---|---|---|");
    for (const { title, liveMs, tracedMs, tabRatio, tracedRatio, served } of rows) {
      const traced = `${tracedRatio.toFixed(1)} (${tracedMs.toFixed(0)} ms)`;
      console.log(
        `| ${title} | ${liveMs.toFixed(0)} ms | ${tabRatio.toFixed(2)} | ${served} of ${flags.rounds} | ${traced} |`,
      );
    }
    if (toolchains) console.log(`| The median of the toolchain table | | | | ${toolchains.toFixed(1)} |`);
  }
} finally {
  await removeTree(base);
}
