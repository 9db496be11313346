// What single system calls mean, for the table of signals.
import { constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { mayAccess } from "../../base/files/node.ts";
import type { Touch } from "../strace/accesses.ts";
import { type Event, programOf } from "../strace/processes.ts";
import type { Syscall } from "../strace/syscall.ts";
import { BYTECODE } from "../visible/places.ts";
import { SHELLS } from "./kills.ts";
import type { RunState } from "./signal.ts";

const LINKS_TO_SAVE_A_COPY = /^(git(-.+)?|cargo|rustc|clippy-driver|s?ccache|go|uv|node|bun|pnpm|java)$/;
/** An access list of this size has only the three entries that the mode has. */
const PLAIN_ACL_BYTES = 28;

export function linksOnPurpose({ call, process }: Event): boolean {
  return call.name.startsWith("link") && !LINKS_TO_SAVE_A_COPY.test(programOf(process));
}

/** A `Change` cannot express an extended attribute. `at` is the place of its name among the call's strings. */
export function changesAttribute({ name, strings, flags, error }: Syscall, at: number): boolean {
  if (!/(set|remove)xattr/.test(name)) return false;
  const attribute = strings[at]?.text ?? "";
  const sets = name.includes("set");
  // Copying a mode, as `cp -p` and `sed -i` do, also copies the plain access list and the security label.
  const isRoutine = attribute.startsWith("system.posix_acl_")
    ? !sets || Number(/(\d+), \w+$/.exec(flags)?.[1]) <= PLAIN_ACL_BYTES
    : attribute === "security.selinux";
  return !isRoutine && (sets || !error);
}

/** The tracer cannot name the open files of a process that has made itself undumpable. */
export function hidesItsFiles({ name, flags, error, descriptor }: Syscall): boolean {
  if (error || descriptor !== undefined) return false;
  return (
    name.startsWith("open") || (/^\d+(,|$)/.test(flags) && /^(getdents|fchdir|statx)|at(2|64)?$/.test(name))
  );
}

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

/** Whether a failed write to this path makes no difference to the tool that tried it. */
export function mayFail(touch: Touch, event: Event, state: RunState): boolean {
  const { path } = touch;
  if (state.project.drops(path) || state.sight.copy?.isQuiet(path) || isCacheRefused(touch, event, state))
    return true;
  // Only asked, and the answer is no outside too.
  if (event.call.name.includes("access") && !mayAccess(path, constants.W_OK) && /W_OK/.test(event.call.flags))
    return true;
  // A starting JVM sets what its core dumps would hold, and javac asks whether it could write its table of symbols.
  return BYTECODE.test(path) || /^\/proc\/\w+\/coredump_filter$|\/lib\/ct\.sym$/.test(path);
}

/** The device of the nearest folder that exists in the real tree. */
export function deviceOf(folder: string): number {
  return existsSync(folder) ? statSync(folder).dev : deviceOf(dirname(folder));
}

export function gitCommand(program: string, args: readonly string[]): string | undefined {
  if (program !== "git") return undefined;
  return args.find(
    (arg, at) => !arg.startsWith("-") && !/^(-c|-C|--git-dir|--work-tree)$/.test(args[at - 1] ?? ""),
  );
}
