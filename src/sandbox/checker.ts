import { basename, resolve } from "node:path";
import type { DeniedCheck } from "../base/boundary.ts";
import { refusal } from "./causes.ts";
import { OutsideReads } from "./outside.ts";
import type { Leftover, RunState, Signal } from "./signal.ts";
import { SIGNALS } from "./signals.ts";
import { type Access, accessesOf, type Touch } from "./strace/accesses.ts";
import { FolderTimeUses } from "./strace/folder-times.ts";
import { Lookups } from "./strace/lookups.ts";
import type { Observer } from "./strace/observer.ts";
import type { Event } from "./strace/processes.ts";
import { Suspicions } from "./suspicions.ts";

/** Checks all that a command does against the signals and the denied paths. Throws at the first boundary. */
export class Checker {
  /** Why the command's result must not reach the model yet, once the command has read a denied path. */
  held: string | undefined;
  readonly outside: OutsideReads;
  readonly folderTimes: FolderTimeUses;
  readonly #state: RunState;
  readonly #observer: Observer;
  readonly #denied: DeniedCheck;
  readonly #lookups: Lookups;
  readonly #suspicions: Suspicions;

  constructor(state: RunState, observer: Observer, denied: DeniedCheck) {
    this.outside = new OutsideReads(state.project, state.overlay);
    this.folderTimes = new FolderTimeUses(state.project);
    this.#suspicions = new Suspicions(state.processes);
    this.#state = state;
    this.#observer = observer;
    this.#denied = denied;
    this.#lookups = new Lookups(state.project.workTree, observer);
  }

  async event(event: Event): Promise<void> {
    const { call } = event;
    const state = this.#state;
    const touches = this.#accessesOf(event).map((access) => ({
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
      this.#ask((signal) => signal.exec?.(exec, state));
    }
    for (const touch of touches) this.#touch(touch, event);
    this.#ask((signal) => signal.call?.(event, state));
    state.ports.note(call);
    this.#suspicions.note(event, touches);
    this.folderTimes.note(event, touches);

    // strace names the file really opened, which covers links that we cannot follow, like /proc/self/cwd.
    if (first && call.opened?.startsWith("/") && call.opened !== first.path) {
      const opened = { ...first, ...this.#observer.resolve(call.opened, false) };
      this.#touch(opened, event);
      await this.#observer.note(call, [opened]);
    }
    await this.#observer.note(call, touches);
  }

  end(): void {
    this.#ask((signal) => signal.end?.(this.#state));
    const { layout, project } = this.#state;
    const suspicion = this.#suspicions.confirmed();
    if (suspicion) throw refusal(suspicion.cause);
    for (const folder of this.folderTimes.read) {
      // The mounts in a rebuilt folder date it to the start of the command.
      if (layout.rebuilds(folder)) throw refusal("hidden-path", folder, project.root);
      this.#observer.readTime(folder);
    }
    this.#observer.settle();
  }

  async leftover(change: Omit<Leftover, "locked">): Promise<void> {
    const { path, before } = change;
    const locked =
      before.kind === "file" && this.#state.project.keeps(path) && this.#state.locks.has(before.stats.ino);
    const leftover = { ...change, locked };
    this.#ask((signal) => signal.left?.(leftover, this.#state) && leftover.path);
  }

  #accessesOf(event: Event): Access[] {
    const { name, descriptor } = event.call;
    if (name === "flock" && descriptor?.startsWith("/"))
      return [{ given: descriptor, uses: ["probe"], follow: false }];
    return accessesOf(event).flatMap((access) => this.#lookups.narrow(access, event));
  }

  #touch(touch: Touch, event: Event): void {
    this.#ask((signal) => signal.path?.(touch, event, this.#state) && touch.path);
    this.outside.note(touch, event.call, event.process.programs);
    // A file that the command made itself counts too: it may have come out of git or an archive.
    const isFile = touch.before ? touch.before.kind === "file" : !event.call.flags.includes("O_DIRECTORY");
    if (event.call.error || !isFile || !touch.uses.includes("read")) return;
    const { programs } = event.process;
    if (touch.given !== touch.path) this.held ??= this.#denied(resolve(touch.given), programs);
    this.held ??= this.#denied(touch.path, programs);
  }

  #ask(question: (signal: Signal) => string | boolean | undefined): void {
    for (const signal of SIGNALS) {
      const verdict = question(signal);
      if (!verdict) continue;
      throw refusal(signal.cause, verdict === true ? "" : verdict, this.#state.project.root);
    }
  }
}
