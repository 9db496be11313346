// `enter.ts JOB` confines its own main thread, and then becomes the job's command. watcher.ts starts it.
import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeSync,
} from "node:fs";
import { constants as os } from "node:os";
import { join } from "node:path";
import { isInside } from "../../../base/files/inside.ts";
import { isPresent } from "../../../base/files/node.ts";
import { HARMLESS_DEVICES, type Job, type Rules } from "../confinement.ts";
import { callFilter } from "./calls.ts";
import { addressOf, cFunction, checked, lastError } from "./libc.ts";

/** From landlock(7). Listing a folder is left to the watcher: that right cannot be had for `/` alone. */
const EXECUTE = 0x1;
const WRITE = 0x2;
const READ = 0x4;
const CHANGE_NAMES = 0x1ff0;
const MOVE = 0x2000;
const TRUNCATE = 0x4000;
const CREATE_RULESET = 444;
const ADD_RULE = 445;
const RESTRICT_SELF = 446;
const CLOSE_RANGE = 436;
/** The versions of Landlock that brought each right. */
const SINCE = { move: 2, truncate: 3, tcp: 4, scopes: 6 };
const O_PATH = 0o10000000;
const CLOSE_ON_EXEC = 4;
const F_SETFD = 2;
const SET_NO_NEW_PRIVS = 38;
const SET_SECCOMP = 22;
const FILTER_MODE = 2;
const SIG_SETMASK = 2;

const syscall = cFunction("long syscall(long, long, long, long, long)");
const prctl = cFunction("int prctl(int, long, long, long, long)");
/** Buffers of their own, which V8 does not move. */
const words = (...values: (number | bigint)[]): Buffer => {
  const bytes = Buffer.allocUnsafeSlow(128).fill(0);
  for (const [index, value] of values.entries()) bytes.writeBigUInt64LE(BigInt(value), 8 * index);
  return bytes;
};

function restrictFiles({ writable, hidden, closed }: Rules): void {
  const version = syscall(CREATE_RULESET, 0, 0, 1, 0);
  if (version < 0) throw new Error(`the kernel has no Landlock (${lastError()})`);
  if (version < SINCE.move) throw new Error("Landlock needs Linux 5.19 or later");
  const write = WRITE | (version >= SINCE.truncate ? TRUNCATE : 0);
  const all = EXECUTE | READ | write | CHANGE_NAMES | MOVE;
  // With no rule to allow them, TCP, abstract sockets and signals to the outside are refused.
  const handled = words(all, version >= SINCE.tcp ? 3 : 0, version >= SINCE.scopes ? 3 : 0);
  const ruleset = checked("Landlock", syscall(CREATE_RULESET, addressOf(handled), 24, 0, 0));
  const rule = words();
  const allow = (path: string, rights: number): void => {
    const file = attempt(() => openSync(path, O_PATH | constants.O_NOFOLLOW));
    if (file === undefined) return;
    rule.writeBigUInt64LE(BigInt(rights));
    rule.writeInt32LE(file, 8);
    if (!fstatSync(file).isSymbolicLink()) syscall(ADD_RULE, ruleset, 1, addressOf(rule), 0);
    closeSync(file);
  };
  // Landlock only allows, so a path is left out by allowing its siblings and those of its folders.
  const unreadable = [...hidden, ...closed].filter((path) => !writable.some((top) => isInside(top, path)));
  const allowReading = (path: string): void => {
    if (unreadable.includes(path) || !isPresent(path)) return;
    if (!unreadable.some((inner) => isInside(path, inner))) allow(path, EXECUTE | READ);
    else for (const name of readdirSync(path)) allowReading(join(path, name));
  };
  allowReading("/");
  for (const device of HARMLESS_DEVICES) allow(device, write);
  for (const folder of writable) allow(folder, all);
  checked("no_new_privs", prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  checked("Landlock", syscall(RESTRICT_SELF, ruleset, 0, 0, 0));
}

/** Undoes what Node did to this process that a program would inherit. */
function resetProcess(): void {
  const nothing = openSync("/dev/null", "r");
  cFunction("int dup2(int, int)")(nothing, 0);
  const fcntl = cFunction("int fcntl(int, int, int)");
  for (const stream of [0, 1, 2]) fcntl(stream, F_SETFD, 0);
  checked("close_range", syscall(CLOSE_RANGE, 3, 0x7fff_ffff, CLOSE_ON_EXEC, 0));
  const signal = cFunction("long signal(int, long)");
  for (const ignored of [os.signals.SIGPIPE, os.signals.SIGXFSZ]) signal(ignored, 0);
  cFunction("int sigprocmask(int, void *, void *)")(SIG_SETMASK, words(), null);
}

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

try {
  // The watcher closes our input once it is tracing us.
  readFileSync(0);
  const [, , file = ""] = process.argv;
  const { argv, cwd, env, rules }: Job = JSON.parse(readFileSync(file, "utf8"));
  rmSync(file);
  process.chdir(cwd);
  // execvpe searches this process's PATH, and not the one that it passes on.
  if (env.PATH !== undefined) process.env.PATH = env.PATH;
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const execute = cFunction("int execvpe(const char *, const char **, const char **)");
  const filter = callFilter();
  const program = words(filter.length / 8, addressOf(filter));
  resetProcess();
  restrictFiles(rules);
  checked("seccomp", prctl(SET_SECCOMP, FILTER_MODE, addressOf(program), 0, 0));
  checked(`starting ${argv[0]}`, execute(argv[0], [...argv, null], [...variables, null]));
} catch (error) {
  writeSync(2, (error as Error).message);
  process.exit(1);
}
