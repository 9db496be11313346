import { setTimeout } from "node:timers/promises";
import { outputOf, type Started, startProcess } from "../../base/process.ts";
import {
  type Confined,
  type Confiner,
  HARMLESS_DEVICES,
  type Job,
  type Listeners,
  QUIET_ANYWHERE,
  type Rules,
} from "./confinement.ts";
import { ancestorsOf } from "./mirror.ts";

/** A stopped process cannot go on to swallow the error, and `ps` shows it. */
const STOP = "(with send-signal SIGSTOP)";
/** What any program asks about users and time zones. The rest, such as the key chain, are processes outside. */
const SERVICES = [
  "com.apple.system.opendirectoryd.libinfo",
  "com.apple.system.opendirectoryd.membership",
  "com.apple.system.notification_center",
  "com.apple.bsd.dirhelper",
];
/** Programs carry on without these: the system's log, crash reports and preferences. */
const QUIET_SERVICES = [
  "com.apple.logd",
  "com.apple.system.logger",
  "com.apple.diagnosticd",
  "com.apple.analyticsd",
  "com.apple.cfprefsd",
];
/** The dynamic loader opens the first for writing in every process. */
const DEVICES = ["/dev/dtracehelper", "/dev/fd", "/dev/stdout", "/dev/stderr", ...HARMLESS_DEVICES];
const LOOK_MS = 100;
/** Leaves a watcher on our pipe: when this process dies, the pipe closes and the watcher kills the group. */
const SUPERVISOR = `exec 4<&0 </dev/null
/bin/sh -c 'read -r _; kill -KILL 0' forerun-supervisor <&4 >/dev/null 2>&1 &
exec "$@" 4<&-`;

/** Confines with macOS's `sandbox-exec`, which cannot say what a command read. */
export const seatbelt: Confiner = {
  traces: false,
  start: (job, listeners) =>
    underStopRules(["/usr/bin/sandbox-exec", ...profileOf(job.rules)], job, listeners),
};

/** The arguments of `sandbox-exec`. Paths go in as parameters. Of two rules that match, the later one decides. */
export function profileOf({ writable, hidden, fenced, open, closed, unlisted, quiet }: Rules): string[] {
  const parameters: string[] = [];
  const named = (filter: string, paths: readonly string[]): string[] =>
    paths.map((path) => `(${filter} (param "P${parameters.push(path) - 1}"))`);
  // A rule without a filter would cover everything.
  const rule = (head: string, filters: readonly string[]): string[] =>
    filters.length > 0 ? [`(${head} ${filters.join(" ")})`] : [];
  const own = named("subpath", writable);
  const profile = [
    "(version 1)",
    "(allow default)",
    `(deny file-write* file-link network* mach-lookup signal appleevent-send lsopen ipc-sysv* ${STOP})`,
    "(allow signal (target same-sandbox))",
    '(deny network-outbound (literal "/private/var/run/syslog"))',
    ...rule(
      "allow mach-lookup",
      SERVICES.map((name) => `(global-name "${name}")`),
    ),
    ...rule(
      "deny mach-lookup",
      QUIET_SERVICES.map((name) => `(global-name-prefix "${name}")`),
    ),
    ...rule("deny file-write*", [...named("subpath", quiet), `(regex #"${QUIET_ANYWHERE}")`]),
    ...rule("allow file-write-data", named("subpath", DEVICES)),
    ...rule("allow file-write* file-link", own),
    ...rule(
      "allow network-bind network-inbound",
      own.map((filter) => `(local unix-socket ${filter})`),
    ),
    ...rule(
      "allow network-outbound",
      own.map((filter) => `(remote unix-socket ${filter})`),
    ),
    ...rule(`deny file-read* ${STOP}`, named("subpath", fenced)),
    ...rule("allow file-read-metadata", named("literal", [...new Set(open.flatMap(ancestorsOf))])),
    ...rule("allow file-read*", named("subpath", open)),
    ...rule(
      `deny file-read-data ${STOP}`,
      named(
        "literal",
        unlisted.filter((path) => path !== "/"),
      ),
    ),
    ...rule(`deny file-read-data file-write* file-link ${STOP}`, named("subpath", closed)),
    ...rule(`deny file-read* process-exec* ${STOP}`, named("subpath", hidden)),
  ];
  return [...parameters.flatMap((path, index) => ["-D", `P${index}=${path}`]), "-p", profile.join("\n")];
}

interface Listed {
  pid: number;
  isStopped: boolean;
  bytes: number;
  program: string;
}

/** Runs a job behind `wrapper`, a program that stops each process which breaks a rule. */
export function underStopRules(
  wrapper: readonly string[],
  job: Job,
  { onNews, onOutput }: Listeners,
): Confined {
  const started = startProcess(["/bin/sh", "-c", SUPERVISOR, "forerun", ...wrapper, ...job.argv], {
    cwd: job.cwd,
    env: job.env,
    stdio: ["pipe", "pipe", "pipe"],
    onOutput,
  });
  // Node closes a child's input when the child exits, and the supervisor would kill what is left unseen.
  const lifeline = started.child.stdin;
  started.child.stdin = null;
  started.ended.catch(() => {});
  let listed: Listed[] = [];
  let isOver = false;
  const exited = Promise.withResolvers<void>();
  started.child.on("spawn", () => onNews({ kind: "started" }));
  started.child.on("error", () => exited.resolve());
  started.child.on("exit", (code) => {
    // Any failure runs live, so it does not matter which signal it was.
    onNews({ kind: "exit", code: code ?? 128 });
    exited.resolve();
  });

  async function follow(): Promise<unknown> {
    for (let hasExited = false; !isOver; ) {
      const pause: Promise<boolean> = setTimeout(LOOK_MS, hasExited);
      hasExited = await (hasExited ? pause : Promise.race([pause, exited.promise.then(() => true)]));
      listed = await processesOf(started, job.temporary);
      onNews({
        kind: "processes",
        pids: listed.map(({ pid }) => pid),
        programs: listed.map(({ program }) => program),
      });
      const stopped = listed.find(({ isStopped }) => isStopped);
      if (stopped) onNews({ kind: "refused", reason: "stopped", about: stopped.program });
      if (hasExited && listed.length === 0) break;
    }
    lifeline?.destroy();
    return started.ended;
  }

  return {
    ended: follow(),
    memoryBytes: () => listed.reduce((sum, { bytes }) => sum + bytes, 0),
    async stop() {
      isOver = true;
      const mayHaveStrays = listed.length > 0 || started.child.exitCode === null;
      started.stop();
      lifeline?.destroy();
      for (const { pid } of mayHaveStrays ? await processesOf(started, job.temporary) : []) kill(pid);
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
    const bytes = Number(kilobytes) * 1024;
    return {
      pid: Number(pid),
      isStopped: state.startsWith("T"),
      bytes,
      program: program.replace(/.*\//, ""),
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
