import { isInside } from "../../../base/files/inside.ts";
import { outputOf, runProcess, startProcess } from "../../../base/process.ts";
import type { Launched, ProcessUse, Starting } from "../../isolation.ts";
import type { Job } from "../confinement.ts";

/**
 * Leaves a watcher on our pipe: when this process dies, the pipe closes and the watcher kills the group. A subshell
 * starts it, or a command that waits for all of its children would wait for the watcher.
 */
const SUPERVISOR = `exec 4<&0 </dev/null
(/bin/sh -c 'read -r _; kill -KILL 0' forerun-supervisor <&4 >/dev/null 2>&1 &)
exec "$@" 4<&-`;

interface Listed extends ProcessUse {
  pid: number;
  isStopped: boolean;
  /** In the command's group, or with its temporary folder in its environment. */
  isKnown: boolean;
  /** The user's, with no terminal, and younger than the command. */
  isSuspect: boolean;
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
  const { child } = started;
  const startedAt = performance.now();
  let stopped: Listed | undefined;
  const list = async (isOver: boolean): Promise<Listed[]> => {
    const all = await processTable(child.pid, job.temporary, startedAt);
    const suspects = isOver ? all.filter(({ isKnown, isSuspect }) => isSuspect && !isKnown) : [];
    const strays = await workingIn(job.rules.writable, suspects);
    return all.filter(({ pid, isKnown }) => isKnown || strays.has(pid));
  };
  return {
    child,
    async processes() {
      const listed = await list((child.exitCode ?? child.signalCode) !== null);
      stopped ??= listed.find(({ isStopped }) => isStopped);
      return listed;
    },
    refusal: () => stopped && job.refuse("stopped", stopped.program),
    async stop() {
      started.stop();
      lifeline?.destroy();
      for (const { pid } of await list(true)) kill(pid);
    },
  };
}

async function processTable(
  group: number | undefined,
  temporary: string,
  startedAt: number,
): Promise<Listed[]> {
  const withEnvironment = process.platform === "darwin" ? "-axwwE" : "axwwe";
  const columns = "pid=,pgid=,uid=,tty=,etime=,stat=,rss=,command=";
  const table = await outputOf(["/bin/ps", withEnvironment, "-o", columns], {
    env: { LC_ALL: "en_US.UTF-8" },
  });
  const seconds = (performance.now() - startedAt) / 1000;
  return table.split("\n").flatMap((line) => {
    const [pid, pgid, uid, terminal = "", age = "", state = "", kilobytes, program] = line
      .trim()
      .split(/\s+/, 8);
    if (!program || state.startsWith("Z") || line.includes("kill -KILL 0 forerun-supervisor")) return [];
    return {
      pid: Number(pid),
      isStopped: state.startsWith("T"),
      isKnown: Number(pgid) === group || line.includes(`TMPDIR=${temporary}`),
      isSuspect:
        Number(uid) === process.getuid?.() && terminal.startsWith("?") && secondsOf(age) <= seconds + 1,
      ownBytes: Number(kilobytes) * 1024,
      program: program.replace(/.*\//, ""),
      threads: 1,
      sharedBytes: 0,
    };
  });
}

/** `ps` gives an age as `[[days-]hours:]minutes:seconds`. No command runs for a day. */
function secondsOf(age: string): number {
  return age.includes("-") ? Infinity : age.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
}

/**
 * `posix_spawn` can leave the group with no call for Seatbelt to deny, and macOS hides the environment of a system
 * program such as `/bin/sh`. Such a process is known by the folder that it works in.
 */
async function workingIn(folders: readonly string[], suspects: readonly Listed[]): Promise<Set<number>> {
  if (suspects.length === 0) return new Set();
  const argv = ["lsof", "-nPw", "-a", "-d", "cwd", "-F", "pn", "-p", suspects.map(({ pid }) => pid).join()];
  // lsof fails if one of the processes has ended, and lists the others all the same.
  const { stdout } = await runProcess(argv, { env: { PATH: "/usr/sbin:/usr/bin", LC_ALL: "C" } });
  const found = [...String(stdout).matchAll(/^p(\d+)\n(?:f.*\n)?n(.*)$/gm)];
  const isOwn = (name = ""): boolean => folders.some((folder) => isInside(folder, unescaped(name)));
  return new Set(found.flatMap(([, pid, name]) => (isOwn(name) ? Number(pid) : [])));
}

/** lsof spells each byte that is not ASCII as `\xNN`. */
function unescaped(name: string): string {
  const bytes = name.replace(/\\x([\da-f]{2})/g, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return Buffer.from(bytes, "latin1").toString();
}

function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}
