// `watcher.ts JOB traced|untraced HOST_PID` runs a job's command under ptrace. When this process ends, for whatever
// reason, the kernel kills every process of the command.
import { readFileSync, writeSync } from "node:fs";
import { extname, join } from "node:path";
import { startProcess } from "../../../base/process.ts";
import type { Job } from "../confinement.ts";

try {
  const [, , file = "", mode, host] = process.argv;
  const job: Job = JSON.parse(readFileSync(file, "utf8"));
  const enter = join(import.meta.dirname, `enter${extname(import.meta.filename)}`);
  const { child } = startProcess([process.execPath, ...process.execArgv, enter, file], {
    stdio: ["pipe", 1, 2],
  });
  // Loaded only now, so that the two processes start side by side.
  const { endWithParent, Tracer } = await import("./tracer.ts");
  endWithParent();
  if (String(process.ppid) !== host) throw new Error("the host has ended");
  const tracer = new Tracer(job, child.pid ?? 0, mode === "traced");
  child.stdin?.destroy();
  tracer.follow();
} catch (error) {
  writeSync(2, (error as Error).message);
}
process.exit();
