// Whether the overlay's costs grow with the project, and how they grow with a file.
import {
  appendFileSync,
  closeSync,
  fsyncSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  realpathSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "../src/base/files/remove-tree.ts";
import { Overlay } from "../src/overlay/overlay.ts";
import { Recorder } from "../src/overlay/recorder.ts";
import { type ApplyResult, applyEffects } from "../src/workspace/apply/apply.ts";
import { OverlayFs } from "../src/workspace/overlay-fs.ts";
import { OverlayView } from "../src/workspace/view/view.ts";
import { median } from "./support/median.ts";

const FILES_PER_FOLDER = 100;

type Times = Record<string, number>;

function makeProject(root: string, files: number): string {
  for (let index = 0; index < files; index++) {
    const folder = join(root, `d${Math.floor(index / FILES_PER_FOLDER)}`);
    if (index % FILES_PER_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `f${index}.ts`), "");
  }
  return root;
}

function check(result: ApplyResult): void {
  if (result.kind !== "applied") throw new Error(result.reason);
}

async function editStep(root: string, files: number): Promise<{ startMs: number; applyMs: number }> {
  const began = performance.now();
  const overlay = new Overlay(root);
  const recorder = new Recorder(overlay);
  const signal = new AbortController().signal;
  const view = new OverlayView(recorder, { denied: () => undefined, writable: true, signal });
  for (let index = 0; index < files; index++) {
    const path = `d0/f${index}.ts`;
    await view.write(path, `${await view.read(path)}// edited\n`);
  }
  const edited = performance.now();
  check(await applyEffects(recorder.effects(), { root }));
  const applied = performance.now();
  await overlay.dispose();
  return { startMs: edited - began, applyMs: applied - edited };
}

async function projectTimes(root: string): Promise<Times> {
  const one = await editStep(root, 1);
  const ten = await editStep(root, 10);
  return { startAndEdit: one.startMs, applyOneFile: one.applyMs, applyTenFiles: ten.applyMs };
}

async function fileTimes(root: string, megabytes: number): Promise<Times> {
  const file = openSync(join(root, "large"), "w");
  writeFileSync(file, Buffer.alloc(megabytes << 20, "some text\n"));
  fsyncSync(file);
  closeSync(file);
  const began = performance.now();
  const overlayFs = new OverlayFs(root);
  appendFileSync(await overlayFs.redirectWrite("large"), "edited\n");
  check(await overlayFs.applyToReal());
  await overlayFs.cleanup();
  return { copyAndApply: performance.now() - began };
}

/** The two take turns, so that load on the machine falls on both. */
async function compare(rounds: number, small: () => Promise<Times>, large: () => Promise<Times>) {
  const runs: { small: Times; large: Times }[] = [];
  for (let round = 0; round < rounds; round++) runs.push({ small: await small(), large: await large() });
  const rows = Object.keys(runs[0]?.small ?? {}).map((name) => {
    const smallMs = median(runs.map((run) => run.small[name] ?? Number.NaN));
    const largeMs = median(runs.map((run) => run.large[name] ?? Number.NaN));
    return [
      name,
      { smallMs: rounded(smallMs), largeMs: rounded(largeMs), ratio: rounded(largeMs / smallMs) },
    ] as const;
  });
  return Object.fromEntries(rows);
}

function rounded(value: number): number {
  return Number(value.toFixed(2));
}

const base = realpathSync(mkdtempSync(join(tmpdir(), "forerun-scale-")));
process.env.FORERUN_STATE_DIR = join(base, "state");
try {
  const small = makeProject(join(base, "small"), 1000);
  const large = makeProject(join(base, "large"), 100_000);
  const project = await compare(
    51,
    () => projectTimes(small),
    () => projectTimes(large),
  );
  const file = await compare(
    5,
    () => fileTimes(small, 10),
    () => fileTimes(small, 100),
  );
  if (process.argv.includes("--json")) console.log(JSON.stringify({ project, file }));
  else {
    console.log("A project of 1,000 files against one of 100,000 (medians)");
    console.table(project);
    console.log("A file of 10 MB against one of 100 MB, through OverlayFs (medians)");
    console.table(file);
  }
} finally {
  await removeTree(base);
}
