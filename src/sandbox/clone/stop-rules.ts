import { outputOf, type Started, startProcess } from "../../base/process.ts";
import type { Launched, ProcessUse, Starting } from "../isolation.ts";
import type { Job } from "./confinement.ts";

/** Leaves a watcher on our pipe: when this process dies, the pipe closes and the watcher kills the group. */
const SUPERVISOR = `exec 4<&0 </dev/null
/bin/sh -c 'read -r _; kill -KILL 0' forerun-supervisor <&4 >/dev/null 2>&1 &
exec "$@" 4<&-`;

interface Listed extends ProcessUse {
  pid: number;
  isStopped: boolean;
}

/** Runs a job behind `wrapper`, a program that stops each process which breaks a rule. */
export function underStopRules(
  wrapper: readonly string[],
  job: Job,
  { signal, onOutput }: Starting,
): Launched {
  const started = startProcess(["/bin/sh", "-c", SUPERVISOR, "forerun", ...wrapper, ...job.argv], {
    cwd: job.cwd,
    env: job.env,
    stdio: ["pipe", "pipe", "pipe"],
    signal,
    onOutput,
  });
  // Node closes a child's input when the child exits, and the supervisor would kill what is left unseen.
  const lifeline = started.child.stdin;
  started.child.stdin = null;
  let stopped: Listed | undefined;
  return {
    child: started.child,
    async processes() {
      const listed = await processesOf(started, job.temporary);
      stopped ??= listed.find(({ isStopped }) => isStopped);
      return listed;
    },
    refusal: () => stopped && job.refuse("stopped", stopped.program),
    async stop() {
      started.stop();
      lifeline?.destroy();
      for (const { pid } of await processesOf(started, job.temporary)) kill(pid);
    },
  };
}

/** The command's group, and whatever has left the group but still has the command's temporary folder. */
async function processesOf({ child }: Started, temporary: string): Promise<Listed[]> {
  const withEnvironment = process.platform === "darwin" ? "-axwwE" : "axwwe";
  const table = await outputOf(["/bin/ps", withEnvironment, "-o", "pid=,pgid=,stat=,rss=,command="], {
    env: { LC_ALL: "en_US.UTF-8" },
  });
  return table.split("\n").flatMap((line) => {
    const [pid, group, state = "", kilobytes, program = ""] = line.trim().split(/\s+/, 5);
    const isOurs = Number(group) === child.pid || line.includes(`TMPDIR=${temporary}`);
    if (!isOurs || state.startsWith("Z") || line.includes("kill -KILL 0 forerun-supervisor")) return [];
    return {
      pid: Number(pid),
      isStopped: state.startsWith("T"),
      ownBytes: Number(kilobytes) * 1024,
      program: program.replace(/.*\//, ""),
      threads: 1,
      sharedBytes: 0,
    };
  });
}

function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}
