import { basename } from "node:path";
import type { Boundary, DeniedCheck } from "../../base/boundary.ts";
import { isInside } from "../../base/files/inside.ts";
import type { Locks } from "../../base/files/locks.ts";
import { refusal } from "../causes.ts";
import type { Project } from "../project.ts";
import { type Access, accessesOf, overwrites, type Touch } from "../strace/accesses.ts";
import { DeniedReads } from "../strace/denied-reads.ts";
import { FolderTimeUses } from "../strace/folder-times.ts";
import { Lookups } from "../strace/lookups.ts";
import type { Observer } from "../strace/observer.ts";
import { type Event, type Process, programOf } from "../strace/processes.ts";
import type { Syscall } from "../strace/syscall.ts";
import { PACKAGE_FOLDERS, SOUGHT_ABOVE } from "../visible/toolchain.ts";
import { linksOnPurpose } from "./calls.ts";
import type { Leftover, Printed, RunState, Signal, Verdict } from "./signal.ts";
import { SIGNALS } from "./signals.ts";

/** A trace has tens of thousands of calls, so each is put only to the signals that have such a question. */
const ASKED = {
  exec: SIGNALS.filter(({ exec }) => exec),
  path: SIGNALS.filter(({ path }) => path),
  call: SIGNALS.filter(({ call }) => call),
};
const SHELL = /^(ba|da|z)?sh$|\.sh$/;

/** Checks all that a command does against the signals and the denied paths. Throws at the first boundary. */
export class Checker {
  readonly denied: DeniedReads;
  /** The first file that the command read in the work tree around the project. */
  readOutside: string | undefined;
  readonly folderTimes: FolderTimeUses;
  /** The files of a clone that a shell has opened, as it does to run a script. */
  readonly readByShells = new Set<string>();
  /** Whether a file that the command leaves with two names may be meant to stay one file. */
  hasLinked = false;
  readonly #state: RunState;
  readonly #observer: Observer;
  readonly #lookups: Lookups;
  /** The processes that have tripped each signal which counts only if something fails. */
  readonly #suspects = new Map<Signal, Set<Process>>();

  constructor(state: RunState, observer: Observer, denied: DeniedCheck) {
    this.folderTimes = new FolderTimeUses(state.project, state.sight);
    this.#state = state;
    this.#observer = observer;
    this.denied = new DeniedReads(state, denied);
    this.#lookups = new Lookups(state.project, observer, state.sight);
  }

  async event(seen: Event): Promise<void> {
    const state = this.#state;
    const event = state.sight.copy ? { ...seen, call: this.#asLive(seen.call) } : seen;
    const { call } = event;
    const touches = this.#accessesOf(seen).map((access) => ({
      ...access,
      ...this.#observer.resolve(access.given, access.follow),
    }));
    const [first] = touches;
    if (first && call.name === "execve" && !call.error) {
      const exec = {
        ...event,
        program: basename(first.given),
        args: call.strings.slice(2).map(({ text }) => text),
      };
      this.#ask(ASKED.exec, event, (signal) => signal.exec?.(exec, state));
    }
    for (const touch of touches) this.#touch(touch, event);
    this.#ask(ASKED.call, event, (signal) => signal.call?.(event, state));
    state.ports.note(call);
    this.hasLinked ||= linksOnPurpose(event);
    this.folderTimes.note(event, touches);

    // strace names the file really opened, which covers links that we cannot follow, like /proc/self/cwd.
    if (first && call.opened?.startsWith("/") && call.opened !== first.path) {
      const isMoved = call.opened !== seen.call.opened;
      const opened = { ...first, isMoved, ...this.#observer.resolve(call.opened, false) };
      this.#touch(opened, event);
      await this.#observer.note(call, [opened]);
    }
    await this.#observer.note(call, touches);
  }

  end(): void {
    const { sight, project, processes } = this.#state;
    ask((signal) => signal.end?.(this.#state), project);
    for (const [{ cause, ifFails }, suspects] of this.#suspects) {
      const hasFailed = [...suspects].some(({ exitCode }) => exitCode);
      if (hasFailed || (ifFails !== "the process" && processes.failed)) throw refusal(cause);
    }
    for (const folder of this.folderTimes.read) {
      // The mounts in a rebuilt folder date it to the start of the command.
      if (sight.rebuilds(folder)) throw refusal("hidden-path", folder, project.root);
      this.#observer.readTime(folder);
    }
    this.#observer.settle();
  }

  /** The call with real paths for its descriptors and for a symlink's target. */
  #asLive(call: Syscall): Syscall {
    const { sight } = this.#state;
    const real = (path: string | undefined): string | undefined => path && (sight.real(path) ?? "own");
    const isLink = call.name.startsWith("symlink");
    const strings = call.strings.map((string) => (isLink ? { text: real(string.text) ?? "" } : string));
    return { ...call, strings, descriptor: real(call.descriptor), opened: real(call.opened) };
  }

  /** By their real paths. */
  #accessesOf(event: Event): Access[] {
    const { name, descriptor } = event.call;
    const accesses: Access[] =
      name === "flock" && descriptor?.startsWith("/")
        ? [{ given: descriptor, uses: ["probe"], follow: false }]
        : accessesOf(event);
    return accesses.flatMap((access) => {
      const given = this.#state.sight.real(access.given);
      if (given === undefined) return [];
      return this.#lookups.narrow({ ...access, given, isMoved: given !== access.given }, event);
    });
  }

  #touch(touch: Touch, event: Event): void {
    this.#state.sight.copy?.leftOut?.used(touch.path, touch.uses, event.process.programs.at(-1) ?? "");
    this.#state.sight.skeletons?.used(touch, event.call);
    this.#ask(ASKED.path, event, (signal) => signal.path?.(touch, event, this.#state) && touch.path);
    const { project, overwritten } = this.#state;
    if (overwrites(touch, event.call) && !project.holds(touch.path)) overwritten.add(touch.path);
    this.denied.note(touch, event);
    if (event.call.error || !touch.uses.includes("read")) return;
    if (touch.before?.kind === "file" && isAround(project, touch.path)) this.readOutside ??= touch.path;
    if (touch.isMoved && SHELL.test(programOf(event.process))) this.readByShells.add(touch.path);
  }

  #ask(signals: readonly Signal[], { process }: Event, question: Question): void {
    for (const signal of signals) {
      const verdict = question(signal);
      if (!verdict) continue;
      if (!signal.ifFails) throw boundaryOf(signal, verdict, this.#state.project);
      this.#suspects.set(signal, (this.#suspects.get(signal) ?? new Set<Process>()).add(process));
    }
  }
}

/** From a subfolder, git needs its whole work tree, so a command can see more of that than the project. */
function isAround(project: Project, path: string): boolean {
  if (project.holds(path) || !isInside(project.workTree, path)) return false;
  return !SOUGHT_ABOVE.has(basename(path)) && !PACKAGE_FOLDERS.test(path);
}

type Question = (signal: Signal) => Verdict;

/** Throws if a command's output trips a signal. */
export function checkOutput(printed: Printed, project: Project): void {
  ask((signal) => signal.printed?.(printed), project);
}

/** Throws if a change that a command left trips a signal. */
export function checkLeftover(change: Omit<Leftover, "locked">, project: Project, locks: Locks): void {
  const { path, before } = change;
  const locked = before.kind === "file" && project.keeps(path) && locks.has(before.stats.ino);
  const leftover = { ...change, locked };
  ask((signal) => signal.left?.(leftover, { project }) && path, project);
}

function ask(question: Question, project: Project): void {
  for (const signal of SIGNALS) {
    const verdict = question(signal);
    if (verdict) throw boundaryOf(signal, verdict, project);
  }
}

function boundaryOf({ cause }: Signal, verdict: string | true, { root }: Project): Boundary {
  return refusal(cause, verdict === true ? "" : verdict, root);
}
