import { type Event, type Process, type Processes, programOf } from "../strace/processes.ts";

/** Helpers that their parent ends when it has no more work for them, whether its tests pass or fail. */
const WORKERS = /node_modules\/.*(worker|tinypool)|--service=|foreground-child watchdog/i;
export const SHELLS = /^(ba|da|z)?sh$|^kill$/;
/** Tracing this many calls takes about 40 ms, which is less than two live runs differ by. */
const FEW_CALLS = 500;

/**
 * Whether a program killed a process outright, as Python, Go and Rust do when a time limit passes. The program
 * may catch that and report it in its own words, with success. Tests also kill their workers so, and a process
 * that tracing has hardly slowed would have been killed live too.
 */
export function killsOutright(event: Event, processes: Processes): boolean {
  if (signalToBusyProcess(event, processes) !== "SIGKILL" || SHELLS.test(programOf(event.process)))
    return false;
  const target = targetOf(event, processes);
  return !target || processes.calls - target.callsBefore > FEW_CALLS;
}

/** The strace log does not say which process a descriptor stands for, so only `kill` has a known target. */
function targetOf({ call }: Event, processes: Processes): Process | undefined {
  if (call.name !== "kill") return undefined;
  return processes.innerPids.get(Math.abs(Number.parseInt(call.flags, 10)));
}

export function signalToBusyProcess(event: Event, processes: Processes): string | undefined {
  const { call } = event;
  if (call.error || (call.name !== "kill" && call.name !== "pidfd_send_signal")) return undefined;
  const signal = /\bSIG(KILL|TERM|INT|QUIT|ABRT|ALRM)\b/.exec(call.flags)?.[0];
  const target = targetOf(event, processes);
  if (target?.exitCode !== undefined) return undefined;
  return target && WORKERS.test(target.args.join(" ")) ? undefined : signal;
}
