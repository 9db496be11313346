// `enter.ts ORDERS` confines its own main thread, and then becomes the command. supervisor.ts starts it.
import { closeSync, constants, openSync, readFileSync, rmSync, writeSync } from "node:fs";
import { constants as os } from "node:os";
import { HARMLESS_DEVICES } from "../confinement.ts";
import type { Orders } from "./landlock.ts";
import {
  addressOf,
  CREATE_RULESET,
  cFunction,
  checked,
  installFilter,
  landlockVersion,
  O_PATH,
  syscall,
  words,
} from "./libc.ts";
import { CLONE_RULES, LANDLOCK_SINCE } from "./rules.ts";

/** From landlock(7). Listing a folder is left to the tracer: that right cannot be had for `/` alone. */
const EXECUTE = 0x1;
const WRITE = 0x2 | 0x4000;
const READ = 0x4;
const CHANGE_NAMES = 0x3ff0;
const MAKE_DEVICES = 0x840;
const ADD_RULE = 445;
const RESTRICT_SELF = 446;
const CLOSE_RANGE = 436;
const CLOSE_ON_EXEC = 4;
const F_SETFD = 2;
const SIG_SETMASK = 2;
const RLIMIT = { fsize: 1, core: 4, nproc: 6 };
const CAPABILITIES_VERSION = 0x2008_0522;
const CAP_DAC_OVERRIDE = 1 << 1;

function restrictFiles({ rules, mostLandlock }: Orders): void {
  const version = landlockVersion(mostLandlock);
  const all = EXECUTE | READ | WRITE | CHANGE_NAMES;
  // With no rule to allow them, TCP, abstract sockets and signals to the outside are refused.
  const handled = words(all, version >= LANDLOCK_SINCE.tcp ? 3 : 0, version >= LANDLOCK_SINCE.scopes ? 3 : 0);
  const ruleset = checked("Landlock", syscall(CREATE_RULESET, addressOf(handled), 24, 0, 0));
  const allow = (path: string, rights: number): void => {
    try {
      const file = openSync(path, O_PATH | constants.O_NOFOLLOW);
      const rule = words(rights, file);
      syscall(ADD_RULE, ruleset, 1, addressOf(rule), 0);
      closeSync(file);
    } catch {
      // What cannot be opened stays closed to the command.
    }
  };
  // A terminal among the other devices would give away what the user types.
  for (const path of rules.open) if (path !== "/dev") allow(path, EXECUTE | READ);
  for (const device of HARMLESS_DEVICES) allow(device, READ | WRITE);
  for (const folder of rules.writable) allow(folder, all & ~MAKE_DEVICES);
  checked("Landlock", syscall(RESTRICT_SELF, ruleset, 0, 0, 0));
}

/** Live, root can write a file whatever its mode. Its other powers would reach past the confinement. */
function restrictPowers({ limits }: Orders): void {
  const kept = process.getuid?.() === 0 ? CAP_DAC_OVERRIDE : 0;
  const sets = words();
  sets.writeUInt32LE(kept, 0);
  sets.writeUInt32LE(kept, 4);
  const capset = cFunction("int capset(void *, void *)");
  // Root in a container may lack even that one.
  if (capset(words(CAPABILITIES_VERSION), sets) < 0)
    checked("capset", capset(words(CAPABILITIES_VERSION), words()));
  const setrlimit = cFunction("int setrlimit(int, void *)");
  for (const name of ["fsize", "core", "nproc"] as const)
    checked("setrlimit", setrlimit(RLIMIT[name], words(limits[name], limits[name])));
}

/** Undoes what Node did to this process that a program would inherit. */
function resetProcess(): void {
  const fcntl = cFunction("int fcntl(int, int, int)");
  for (const stream of [0, 1, 2]) fcntl(stream, F_SETFD, 0);
  checked("close_range", syscall(CLOSE_RANGE, 3, 0x7fff_ffff, CLOSE_ON_EXEC, 0));
  const signal = cFunction("long signal(int, long)");
  for (const ignored of [os.signals.SIGPIPE, os.signals.SIGXFSZ]) signal(ignored, 0);
  cFunction("int sigprocmask(int, void *, void *)")(SIG_SETMASK, words(), null);
}

try {
  const [, , file = ""] = process.argv;
  const orders: Orders = JSON.parse(readFileSync(file, "utf8"));
  const { argv, cwd, env } = orders;
  rmSync(file);
  process.chdir(cwd);
  // execvpe searches this process's PATH, and not the one that it passes on.
  if (env.PATH !== undefined) process.env.PATH = env.PATH;
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const execute = cFunction("int execvpe(const char *, const char **, const char **)");
  resetProcess();
  installFilter(CLONE_RULES, 0);
  restrictFiles(orders);
  restrictPowers(orders);
  checked(`starting ${argv[0]}`, execute(argv[0], [...argv, null], [...variables, null]));
} catch (error) {
  writeSync(2, (error as Error).message);
  process.exit(1);
}
