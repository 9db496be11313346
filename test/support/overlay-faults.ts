// Runs the jobs in the JSON file named by its argument, with a fault at one write of each, and prints the outcomes.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { undo } from "../../src/conversation/undo.ts";
import type { Effects } from "../../src/overlay/recorder.ts";
import { Scratch } from "../../src/overlay/scratch.ts";
import { Prepared } from "../../src/workspace/apply/prepared.ts";
import { recover } from "../../src/workspace/apply/recover.ts";
import { UndoLog } from "../../src/workspace/undo/log.ts";

export interface Job {
  root: string;
  state: string;
  /** Without them, the job is to recover. */
  effects?: Effects;
  /** `keep` applies with an undo log. `undo` then undoes, and the fault is in the undo. */
  log?: "keep" | "undo";
  /**
   * `dead` fails that write and every later one. That leaves the disk as `kill` does, without a process for each job.
   * `full` fails that write and every later one that needs space. `wait` stops until the file of jobs is removed.
   */
  fault?: { kind: "kill" | "dead" | "once" | "full" | "wait"; at: number };
}

const NEED_SPACE = ["writeFileSync", "renameSync", "linkSync", "symlinkSync", "mkdirSync", "copyFileSync"];
const OTHERS = [
  "chmodSync",
  "chownSync",
  "lutimesSync",
  "unlinkSync",
  "rmdirSync",
  "writeSync",
  "ftruncateSync",
];

let fault: Job["fault"];
let writes: string[] = [];
let nested = false;

function intercept(owner, name: string) {
  const real = owner[name];
  owner[name] = (...args) => {
    if (nested) return real(...args);
    const write = `${name} ${args[0]} ${name === "renameSync" ? args[1] : ""}`;
    // How often a time is set again depends on the clock.
    if (name === "lutimesSync" && write === writes.at(-1)) return real(...args);
    const index = writes.push(write) - 1;
    if (fault?.kind === "dead" && index > fault.at) throw new Error("dead");
    const stillFull = fault?.kind === "full" && index > fault.at && NEED_SPACE.includes(name);
    nested = true;
    try {
      if (index === fault?.at && fault.kind === "wait") {
        fs.writeSync(2, "waiting");
        const idle = new Int32Array(new SharedArrayBuffer(4));
        while (fs.existsSync(process.argv[2])) Atomics.wait(idle, 0, 0, 10);
      } else if (index === fault?.at || stillFull) {
        if (name === "writeFileSync") real(args[0], args[1].slice(0, args[1].length / 2), args[2]);
        if (name === "writeSync") real(args[0], args[1], args[2], args[3] >> 1, args[4]);
        if (fault?.kind === "kill") process.kill(process.pid, "SIGKILL");
        throw Object.assign(new Error(`ENOSPC: no space left on device, ${name} '${args[0]}'`), {
          code: "ENOSPC",
        });
      }
      return real(...args);
    } finally {
      nested = false;
    }
  };
}

for (const name of [...NEED_SPACE, ...OTHERS]) intercept(fs, name);
for (const name of ["open", "unlink", "rmdir", "rename"]) intercept(fs.promises, name);
const { rmSync } = fs;
fs.rmSync = (...args) => {
  if (fault?.kind !== "dead" || writes.length <= fault.at) rmSync(...args);
};
syncBuiltinESMExports();

const outcomes = [];
for (const job of JSON.parse(fs.readFileSync(process.argv[2], "utf8")) as Job[]) {
  process.env.FORERUN_STATE_DIR = job.state;
  const prepared = job.effects && new Prepared(job.effects, 0, { root: job.root, scratch: new Scratch() });
  await prepared?.settled;
  const log = job.log && new UndoLog(job.root);
  log?.begin("step");
  if (job.log === "undo") await prepared?.apply(log);
  const confirm = log && job.log === "undo" ? (await undo(log)).confirm : undefined;
  fault = job.fault;
  writes = [];
  const result = await (confirm?.() ?? prepared?.apply(log) ?? recover());
  outcomes.push({ result, writes });
  fault = undefined;
  writes = [];
  await prepared?.discard();
}
console.log(JSON.stringify(outcomes));
