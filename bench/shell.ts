// The share of recorded shell commands that the read-only check allows. No command is run.
import { parseArgs } from "node:util";
import { isShellCommandReadOnlyAST } from "../src/policy/shell/read-only.ts";
import { readRecords } from "./data.ts";
import { median } from "./support/median.ts";

function timed(command: string): { allowed: boolean; ms: number } {
  const start = performance.now();
  const allowed = isShellCommandReadOnlyAST(command);
  return { allowed, ms: performance.now() - start };
}

const { values } = parseArgs({ options: { data: { type: "string" }, json: { type: "boolean" } } });
if (values.data === undefined) {
  console.error("shell: skipped; it needs --data DIR, a folder of recorded commands");
} else {
  const records = readRecords<{ command: string; count: number }>(values.data, "commands");
  const verdicts = records.map(({ command, count }) => ({ count, ...timed(command) }));
  const allowed = verdicts.filter((verdict) => verdict.allowed);
  const uses = (list: typeof verdicts): number => list.reduce((sum, { count }) => sum + count, 0);
  const figures = {
    commands: verdicts.length,
    allowed: allowed.length / verdicts.length,
    allowedByUse: uses(allowed) / uses(verdicts),
    medianMs: median(verdicts.map(({ ms }) => ms)),
    megabyteMs: timed(`echo ${"a ".repeat(500_000)}`).ms,
    nestedMs: timed(`echo ${"$(".repeat(3000)}ls${")".repeat(3000)}`).ms,
  };
  if (values.json) console.log(JSON.stringify(figures));
  else {
    console.log(
      `Allowed: ${(figures.allowed * 100).toFixed(1)}% of ${figures.commands} distinct commands, ` +
        `${(figures.allowedByUse * 100).toFixed(1)}% by use.\n` +
        `A verdict takes ${figures.medianMs.toFixed(3)} ms (median), ${figures.megabyteMs.toFixed(1)} ms for 1 MB, ` +
        `${figures.nestedMs.toFixed(1)} ms for 3,000 levels of nesting.`,
    );
  }
}
