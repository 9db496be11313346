// `supervisor.ts ORDERS PROGRAM…` starts the tracer and the command, and answers the calls that Landlock cannot judge.
// It makes each harmless one itself, on its own copy of the arguments, so no thread can change them after the check.
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { isInside } from "../../../base/files/inside.ts";
import { startProcess } from "../../../base/process.ts";
import { NEW_LISTENER, numberOf } from "../../seccomp.ts";
import { textOf } from "../../text-of.ts";
import { AT_FDCWD, Call, Refusal } from "./call.ts";
import type { Orders, Stop } from "./landlock.ts";
import { cFunction, installFilter, landlockVersion, pooled, words } from "./libc.ts";
import { LANDLOCK_SINCE, type Meaning, supervisedCalls } from "./rules.ts";
import { type Answer, PASS, Sockets } from "./sockets.ts";

/** From seccomp_unotify(2). With the first, a signal cannot interrupt a call that is being answered. */
const WAIT_KILLABLE = 32;
const RECEIVE = 0xc050_2100;
const SEND = 0xc018_2101;
const ADD_DESCRIPTOR = 0x4018_2103;
const AT_SYMLINK_NOFOLLOW = 0x100;
const TIMES_BYTES = 32;
/** An access list of this size has only the three entries that the mode has. */
const PLAIN_ACL_BYTES = 28;
const { EINTR, ENOENT, EOPNOTSUPP, ESRCH } = constants.errno;

const [, , file = "", ...argv] = process.argv;
const orders: Orders = JSON.parse(readFileSync(file, "utf8"));
const sockets = new Sockets(orders.rules.writable);
const ioctl = cFunction("int ioctl(int, unsigned long, void *)");
const receive = pooled("int ioctl(int, unsigned long, void *)");
const chmod = pooled("int chmod(const char *, int)");
const chown = pooled("int chown(const char *, int, int)");
const utimensat = pooled("int utimensat(int, const char *, void *, int)");
/** Node's own exit would wait for the thread that is receiving. */
const exit = cFunction("void _exit(int)");

function answer(call: Call, meaning: Meaning, listener: number): Answer | Promise<Answer> {
  switch (meaning.kind) {
    case "mode":
    case "owner":
    case "times":
      return change(call, meaning);
    case "attribute":
      return changeAttribute(call, meaning.sets);
    case "process":
      return aim(call, meaning);
    case "socket":
      return sockets.socket(call, (own, flags) =>
        ioctl(listener, ADD_DESCRIPTOR, words(call.id, BigInt(own) << 32n, BigInt(flags) << 32n)),
      );
    default:
      return sockets[meaning.kind](call);
  }
}

async function change(
  call: Call,
  { kind, file, value }: Extract<Meaning, { file: unknown }>,
): Promise<number> {
  const hasPath = file.path !== undefined && call.pointer(file.path) !== 0n;
  const target = {
    at: file.at === undefined ? AT_FDCWD : call.integer(file.at),
    path: hasPath ? call.text(file.path ?? 0) : Buffer.alloc(0),
    follow:
      file.follow === undefined ||
      (file.follow !== false && !(call.integer(file.follow) & AT_SYMLINK_NOFOLLOW)),
  };
  if (target.at === AT_FDCWD && target.path.length === 0) return -ENOENT;
  const { writable, caches } = orders.rules;
  const folders = kind === "times" ? [...writable, ...caches] : writable;
  return call.withFile(target, { folders, outside: "writes-outside" }, async (name, real) => {
    // A tool dates each entry of its cache that it uses, as Go does. That is dropped like any write there.
    if (!writable.some((folder) => isInside(folder, real))) return 0;
    if (kind === "mode") return chmod(name, call.integer(value));
    if (kind === "owner") return chown(name, call.integer(value), call.integer(value + 1));
    const times =
      call.pointer(value) === 0n ? null : Buffer.concat([call.bytes(value, TIMES_BYTES)], TIMES_BYTES);
    return utimensat(AT_FDCWD, name, times, 0);
  });
}

/** Copying a mode, as `cp -p` and `sed -i` do, also copies the plain access list and the security label. */
function changeAttribute(call: Call, sets: boolean): number {
  const attribute = String(call.text(1));
  if (attribute === "security.selinux") return 0;
  // They then set the mode alone.
  if (attribute.startsWith("system.posix_acl_") && (!sets || call.integer(3) <= PLAIN_ACL_BYTES))
    return -EOPNOTSUPP;
  throw new Refusal("sets-attributes");
}

/** The target is in a register, which cannot change. The tracer aims at processes of its own. */
function aim(call: Call, { target, which }: Extract<Meaning, { kind: "process" }>): Answer {
  if (!isCommands(call.thread)) return PASS;
  const pid = call.integer(target) || call.thread;
  // Signal 0 only asks whether a group exists, as zsh does at the end of each job.
  if (pid < -1 && target === 0 && call.integer(1) === 0) return PASS;
  const isOneProcess = pid > 0 && (which === undefined || call.integer(0) === which);
  if (isOneProcess && statusOf(pid) === "") return -ESRCH;
  if (!isOneProcess || !isCommands(pid)) throw new Refusal("needs-processes");
  return PASS;
}

/** The command cannot leave our group, and all else in it has no more filters than we have. */
function isCommands(pid: number): boolean {
  const [own, theirs] = [process.pid, pid].map(statusOf).map((status) => ({
    group: /^NSpgid:\s+(\d+)/m.exec(status)?.[1],
    filters: Number(/^Seccomp_filters:\s+(\d+)/m.exec(status)?.[1]),
  }));
  if (!own?.group || !own.filters) throw new Error("the kernel does not list a process's filters");
  return theirs?.group === own.group && theirs.filters > own.filters;
}

function statusOf(pid: number): string {
  return textOf(`/proc/${pid}/status`);
}

function stop(error: unknown): void {
  const reason = error instanceof Refusal ? error.reason : "sandbox-failed";
  // The host may look at any moment.
  const draft = `${orders.stopFile}.new`;
  writeFileSync(draft, JSON.stringify({ reason, about: (error as Error).message } satisfies Stop));
  renameSync(draft, orders.stopFile);
  exit(1);
}

async function serve(listener: number, call: Call, meaning: Meaning): Promise<void> {
  try {
    const result = await answer(call, meaning, listener);
    const [value, error, flags] =
      result === PASS ? [0, 0, 1n] : [Math.max(result, 0), Math.min(result, 0), 0n];
    ioctl(listener, SEND, words(call.id, value, BigInt.asUintN(32, BigInt(error)) | (flags << 32n)));
  } catch (error) {
    // The command itself may kill a thread while we read about it.
    if (error instanceof Refusal || statusOf(call.thread) !== "") stop(error);
  }
}

try {
  const version = landlockVersion(orders.mostLandlock);
  if (version < LANDLOCK_SINCE.truncate) throw new Error("the clone needs Linux 6.2 or later");
  const rows = supervisedCalls(version);
  const meanings = new Map(rows.map(({ call, meaning }) => [numberOf(call), meaning]));
  // This starts the pool's threads before the filter, so that their calls do not come back here.
  await pooled("int getpid()")();
  const listener = installFilter(rows, NEW_LISTENER | WAIT_KILLABLE);
  const { ended } = startProcess(argv, { stdio: "inherit", staysInGroup: true });
  ended.then(
    ({ exitCode, killed }) => (killed ? stop(new Refusal("killed-by-signal")) : exit(exitCode)),
    stop,
  );
  for (;;) {
    const notice = words();
    const received = await receive(listener, RECEIVE, notice);
    if (received === -EINTR || received === -ENOENT) continue;
    const call = new Call(notice, orders.missedFile);
    const meaning = meanings.get(call.number);
    if (received < 0 || !meaning) throw new Error("a call could not be received");
    const served = serve(listener, call, meaning);
    // A server that is busy keeps a connection waiting.
    if (meaning.kind !== "connect") await served;
  }
} catch (error) {
  stop(error);
}
