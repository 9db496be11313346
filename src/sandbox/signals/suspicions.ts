import type { Touch } from "../strace/accesses.ts";
import { type Event, type Process, type Processes, programOf } from "../strace/processes.ts";
import type { RunState } from "./signal.ts";

/** What the sandbox may have caused, and is harmless unless something fails afterwards. */
export interface Suspicion {
  cause: "own-timeout" | "makes-hard-link" | "writes-outside";
  inClone?: true;
  /** Whose failure counts. A script may swallow that of the process, or only report it. */
  fails: "the process" | "the process or the command";
  example: string;
  arises(event: Event, touches: readonly Touch[], state: RunState): boolean;
}

/** Helpers that their parent ends when it has no more work for them, whether its tests pass or fail. */
const WORKERS = /node_modules\/.*(worker|tinypool)|--service=|foreground-child watchdog/i;
const SHELLS = /^(ba|da|z)?sh$|^kill$/;
/** Tracing this many calls takes about 40 ms, which is less than two live runs differ by. */
const FEW_CALLS = 500;

export const SUSPICIONS: readonly Suspicion[] = [
  {
    // The child may have outlasted its parent's patience only because tracing slowed it.
    cause: "own-timeout",
    fails: "the process or the command",
    example: `node -e 'child_process.execSync("exec sleep 600", { timeout: 50 })' 2>&1 | cat`,
    arises: (event, _, { processes }) => signalToBusyProcess(event, processes) !== undefined,
  },
  {
    // git's alarm only redraws its progress.
    cause: "own-timeout",
    fails: "the process or the command",
    example: "perl -e 'alarm 1; sleep 600'; true",
    arises: ({ call, process }) => call.name === "alarm" && !programOf(process).startsWith("git"),
  },
  {
    // A link copies the file up, which gives it another inode. A local `git clone` checks for that.
    // Rust's tools link their outputs and never look, and their failures are the user's own.
    cause: "makes-hard-link",
    fails: "the process",
    example: "git clone -q . copy; true",
    arises: ({ call, process }, [source]) =>
      call.name.startsWith("link") &&
      source?.before?.kind === "file" &&
      !/^(cargo|rustc|clippy-driver)$/.test(programOf(process)),
  },
  {
    cause: "writes-outside",
    inClone: true,
    fails: "the process or the command",
    example: "touch ~/.cache/go-build/entry | cat",
    arises: (event, touches, state) => touches.some((touch) => isCacheRefused(touch, event, state)),
  },
];

/**
 * A clone cannot write to a tool's cache, logs or counters, and most tools then do without. A shell's redirection
 * is no tool's.
 */
export function isCacheRefused(
  { path, uses }: Touch,
  { call, process }: Event,
  { sight }: RunState,
): boolean {
  if (call.error !== "EACCES" || SHELLS.test(programOf(process))) return false;
  return uses.some((use) => use === "create" || use === "alter") && sight.copy?.isToolsOwn(path) === true;
}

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

function signalToBusyProcess(event: Event, processes: Processes): string | undefined {
  const { call } = event;
  if (call.error || (call.name !== "kill" && call.name !== "pidfd_send_signal")) return undefined;
  const signal = /\bSIG(KILL|TERM|INT|QUIT|ABRT|ALRM)\b/.exec(call.flags)?.[0];
  const target = targetOf(event, processes);
  if (target?.exitCode !== undefined) return undefined;
  return target && WORKERS.test(target.args.join(" ")) ? undefined : signal;
}

/** The suspicions that one command has given rise to. */
export class Suspicions {
  readonly #arisen = new Map<Suspicion, Set<Process>>();
  readonly #state: RunState;

  constructor(state: RunState) {
    this.#state = state;
  }

  note(event: Event, touches: readonly Touch[]): void {
    for (const suspicion of SUSPICIONS) {
      if (!suspicion.arises(event, touches, this.#state)) continue;
      this.#arisen.set(suspicion, (this.#arisen.get(suspicion) ?? new Set<Process>()).add(event.process));
    }
  }

  /** The first that a failure followed, once the command has ended. */
  confirmed(): Suspicion | undefined {
    for (const [suspicion, suspects] of this.#arisen) {
      if ([...suspects].some(({ exitCode }) => exitCode)) return suspicion;
      if (suspicion.fails !== "the process" && this.#state.processes.failed) return suspicion;
    }
    return undefined;
  }
}
