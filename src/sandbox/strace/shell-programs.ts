import type { ProgramEnd } from "../../base/process.ts";
import type { Syscall } from "./syscall.ts";

/** The shell's first process or a fork of it. With `argv` it has become a program, whose children do not count. */
interface Fork {
  /** Its place in the script. The members of a pipeline are forked in order, but race to their exec. */
  position: number;
  argv?: readonly string[];
  hasForked: boolean;
}

/** What a shell exits with for a program that it may not run, and for one that it cannot find. */
const NOT_STARTED = [126, 127];

/** Follows the programs that a script's own shell starts, also in pipelines, subshells and substitutions. */
export class ShellPrograms {
  readonly #forks = new Map<number, Fork>();
  readonly #ended: (ProgramEnd & { position: number })[] = [];
  #count = 0;

  /** A program that could not be started has an empty `argv`, since the shell's search does not show its name. */
  get programs(): ProgramEnd[] {
    const inOrder = this.#ended.toSorted((a, b) => a.position - b.position);
    return inOrder.map(({ argv, exitCode }) => ({ argv, exitCode }));
  }

  called(pid: number, call: Syscall): void {
    // A shell itself interprets a script that has no `#!` line, in the process that failed to exec it.
    const starts = call.name === "execve" && (!call.error || call.error === "ENOEXEC");
    if (this.#count === 0) {
      if (starts) this.#add(pid);
      return;
    }
    const fork = this.#forks.get(pid);
    if (!fork || fork.argv) return;
    if (starts) fork.argv = call.strings.slice(1).map(({ text }) => text);
    else if (call.child !== undefined) {
      this.#add(call.child);
      // A shell may exec its last program in place of a fork.
      fork.position = this.#count++;
      fork.hasForked = true;
    }
  }

  ended(pid: number, exitCode: number): void {
    const fork = this.#forks.get(pid);
    this.#forks.delete(pid);
    if (!fork) return;
    if (fork.argv || (!fork.hasForked && NOT_STARTED.includes(exitCode)))
      this.#ended.push({ argv: fork.argv ?? [], exitCode, position: fork.position });
  }

  #add(pid: number): void {
    this.#forks.set(pid, { position: this.#count++, hasForked: false });
  }
}
