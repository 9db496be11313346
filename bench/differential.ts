// The differential test at any length: `--count N`, `--seed N`, `--sandbox PERCENT`, and `--only KIND` for one kind
// of case, such as `questions`. The model is scripted.
// `--clone` takes user namespaces away, so that commands run in a clone, and `--untraced` also hides their reads.
//
// A case is a generated project, a turn whose answers depend on its tool results, and outside edits at random
// moments. It is accepted and compared with a twin that ran live, or aborted and found traceless.
// test/support/differential/kinds.ts has the kinds.
import { spawnSync } from "node:child_process";
import { parseArgs } from "node:util";
import { openSandbox } from "../src/sandbox/sandbox.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { KINDS } from "../test/support/differential/kinds.ts";
import { prove } from "../test/support/differential/property.ts";
import { openWorkbench } from "../test/support/differential/workbench.ts";
import { mayMakeNamespace, withoutNamespaces } from "../test/support/no-namespaces.ts";

const { values: flags } = parseArgs({
  options: {
    count: { type: "string", default: "50" },
    seed: { type: "string", default: "1" },
    sandbox: { type: "string", default: "70" },
    clone: { type: "boolean" },
    untraced: { type: "boolean" },
    only: { type: "string" },
    json: { type: "boolean" },
    data: { type: "string" },
  },
});

function whole(flag: "count" | "seed" | "sandbox", least: number, most: number): number {
  const value = Number(flags[flag]);
  if (/^\d+$/.test(flags[flag]) && value >= least && value <= most) return value;
  console.error(`--${flag} must be a whole number from ${least} to ${most}.`);
  process.exit(2);
}

const count = whole("count", 1, 1e7);
const seed = whole("seed", 0, 2 ** 31 - 1);
const percent = whole("sandbox", 0, 100);
const inClone = flags.clone || flags.untraced;
if (inClone && mayMakeNamespace()) {
  const [program = "", ...args] = withoutNamespaces(process.argv);
  process.exit(spawnSync(program, args, { stdio: "inherit" }).status ?? 1);
}
if (flags.untraced) process.env.FORERUN_SANDBOX = "clone-untraced";
const status = inClone ? await openSandbox() : undefined;
if (status?.kind === "unavailable") throw new Error(status.cloneReason ?? status.reason);
if (status) console.error(`Commands run in the ${status.isolator}: ${status.missed}`);
const kinds = KINDS.filter((kind) => kind === (flags.only ?? kind));
if (kinds.length === 0) {
  console.error(`--only must be one of: ${KINDS.join(", ")}.`);
  process.exit(2);
}
// Spares each case the failed try of bubblewrap, and tells the labels which isolator is in use.
if (status) process.env.FORERUN_SANDBOX ||= "clone";
const sandboxPercent = status || (await ensureSandboxPrograms(console.error)) ? percent : 0;
const bench = await openWorkbench();
try {
  const onCase = (done: number) => done % 500 === 0 && console.error(`${done} of ${count}`);
  const split = await prove(bench, { seed, count, sandboxPercent, kinds, onCase });
  if (flags.json) console.log(JSON.stringify({ model: "scripted", seed, count, sandboxPercent, split }));
  else {
    console.log(`All ${count} cases of seed ${seed} kept the three promises, with a scripted model.`);
    for (const label of Object.keys(split).sort())
      console.log(`${String(split[label]).padStart(8)}  ${label}`);
  }
} finally {
  bench.close();
}
