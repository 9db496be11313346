// `confining-host.ts FILE` runs the scripts that FILE lists in the sandbox, as the user that it names, and
// replaces its content with what came of each.
import { readFileSync, writeFileSync } from "node:fs";
import { Overlay } from "../../src/overlay/overlay.ts";
import { Recorder } from "../../src/overlay/recorder.ts";
import { LIMITS, type Limits } from "../../src/sandbox/limits.ts";
import { Run } from "../../src/sandbox/run.ts";
import { bubblewrapSeams } from "../../src/sandbox/setup/seams.ts";

export interface Orders {
  root: string;
  user?: number;
  scripts: { script: string; limits?: Partial<Limits> }[];
}

const [file = ""] = process.argv.slice(2);
const { root, user, scripts }: Orders = JSON.parse(readFileSync(file, "utf8"));
if (user !== undefined) {
  process.setgroups?.([]);
  process.setgid?.(user);
  process.setuid?.(user);
}
const seams = await bubblewrapSeams();
const outcomes: string[] = [];
for (const { script, limits } of scripts) {
  const overlay = new Overlay(root);
  const options = {
    recorder: new Recorder(overlay),
    denied: () => undefined,
    signal: new AbortController().signal,
  };
  const run = new Run(seams, { ...LIMITS, ...limits }, options).perform({ script });
  outcomes.push(
    await run.then(
      ({ output }) => `served: ${output}`.trim(),
      (error) => error.details?.cause ?? error.code ?? error.message,
    ),
  );
  await overlay.dispose();
}
writeFileSync(file, JSON.stringify({ bwrap: seams.bwrap, outcomes }));
