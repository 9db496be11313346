import { readdirSync, readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { type ProcessOptions, type Started, startProcess } from "../base/process.ts";

const O_CLOEXEC = 0o2000000;

/**
 * Makes the sandbox the kernel's first choice when memory runs out. Then it leaves a watcher on our pipe:
 * when this process dies, by whatever signal, the pipe closes and the watcher kills the group. A second
 * watcher does so when this process is suspended, as by Ctrl-Z, since nobody then checks the command's limits.
 *
 * The priority stays as it is. A lower one cannot be raised again on Tab, and starves on a busy machine.
 */
const SUPERVISOR = `echo 1000 2>/dev/null >/proc/self/oom_score_adj
exec 4<&0 </dev/null
{ read -r _; kill -KILL 0; } <&4 >/dev/null 2>&1 3<&- &
while sleep 0.2 && read -r own </proc/$PPID/stat; do
  case \${own##*) } in T*) kill -KILL 0;; esac
done >/dev/null 2>&1 3<&- 4<&- &
"$@" 4<&-`;

/**
 * Starts `argv` in a new session, with `input` on descriptor 3. Killing that session's group ends the whole
 * sandbox: the kernel kills a namespace with its process 1, and a clone's processes cannot leave the group.
 */
export function launch(
  argv: readonly string[],
  { input = "", env = {}, ...options }: Pick<ProcessOptions, "signal" | "onOutput" | "input" | "env">,
): Started {
  const given: "pipe"[] = ["pipe", "pipe", "pipe", "pipe"];
  // What our own parent left open would be a way out of the sandbox.
  for (const descriptor of inheritable()) given[descriptor] = "pipe";
  const stdio = Array.from(given, (io) => io ?? "ignore");
  const supervised = ["/bin/sh", "-c", SUPERVISOR, "forerun", ...argv];
  const started = startProcess(supervised, { ...options, cwd: "/", env, stdio });
  (started.child.stdio[3] as Duplex).end(input);
  return started;
}

function inheritable(): number[] {
  return readdirSync("/proc/self/fdinfo")
    .map(Number)
    .filter((descriptor) => {
      try {
        const [, flags = ""] =
          /flags:\s*(\d+)/.exec(readFileSync(`/proc/self/fdinfo/${descriptor}`, "latin1")) ?? [];
        return !(Number.parseInt(flags, 8) & O_CLOEXEC);
      } catch {
        // Closed since it was listed.
        return false;
      }
    });
}
