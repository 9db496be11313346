import { closeSync, constants, existsSync, openSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { constants as os } from "node:os";
import { basename } from "node:path";
import { isInside } from "../../../base/files/inside.ts";
import { mayAccess } from "../../../base/files/node.ts";
import type { Cause } from "../../causes.ts";
import { HARMLESS_DEVICES, QUIET_ANYWHERE, type Rules, type Touch } from "../confinement.ts";
import { CALLS, type Meaning, type Operand, type Use } from "./calls.ts";
import type { Found, Tracees } from "./tracee.ts";

export class Refusal extends Error {
  readonly reason: Cause;

  constructor(reason: Cause, about = "") {
    super(about);
    this.reason = reason;
  }
}

/** A call that a thread is about to make. */
interface Call {
  thread: number;
  name: string;
  argument(position: number): bigint;
}

/** An `open` comes to `probe`, `stat`, `read` or `make`, or to one of these. */
type Act = Exclude<Use, "open"> | "write" | "write or make";

const AT_FDCWD = -100;
const AT_SYMLINK_NOFOLLOW = 0x100;
const O_PATH = 0o10000000;
const O_ACCESS = 3;
const AF = { UNSPEC: 0, UNIX: 1, INET: 2, INET6: 10, NETLINK: 16 };
const CLONE_UNTRACED = 0x80_0000;
const PRIO_USER = 2;
const ADDRESS_BYTES = 110;
const SHEBANG_BYTES = 256;
/** An access list of this size has only the three entries that the mode has. */
const PLAIN_ACL_BYTES = 28n;
/** A starting JVM also chooses what its core dump would hold. */
const QUIET = new RegExp(`${QUIET_ANYWHERE}|^/proc/\\d+/coredump_filter$`);
/** These list each folder above the project only to find a few names, so a look for those names will do. */
const LIST_ANCESTORS = /^(bunx?|esbuild)(\.exe)?$/;
const SOUGHT_ABOVE = ["package.json", "tsconfig.json", "jsconfig.json", "node_modules"];
/** With no terminal, these wait for ever. */
const EDITORS = /^(vi|vim(\.\w+)?|nvim|nano|pico|emacs|editor|sensible-editor|hx|micro)$/;

/**
 * Judges each call before it is made. Landlock would fail a forbidden call, and a script could swallow the
 * error. So the call is never made: `judge` throws `Refusal`, and the whole command ends.
 */
export class CallChecker {
  /** The processes to which the command itself has sent SIGKILL. */
  readonly killed = new Set<number>();
  readonly #rules: Rules;
  readonly #tracees: Tracees;
  readonly #onTouch: (touch: Touch) => void;

  constructor(rules: Rules, tracees: Tracees, onTouch: (touch: Touch) => void) {
    this.#rules = rules;
    this.#tracees = tracees;
    this.#onTouch = onTouch;
  }

  judge(thread: number, row: number, argument: Call["argument"]): void {
    const [name = "", , , meaning] = CALLS[row] ?? [];
    const call = { thread, name, argument };
    if (!meaning) throw new Refusal("sandbox-failed", "a 32-bit program");
    if (meaning.kind === "refused") throw new Refusal(meaning.reason);
    // LeakSanitizer starts such a thread, to debug its own process. With no tracer, its filtered calls would fail.
    if (meaning.kind === "fork") {
      if (integer(argument(0)) & CLONE_UNTRACED) throw new Refusal("needs-privilege");
    } else if (meaning.kind === "process") this.#process(call, meaning);
    else if (meaning.kind === "address") this.#address(call, meaning);
    else for (const operand of meaning.operands) this.#operand(call, operand);
    if (meaning.kind !== "attribute") return;
    // Copying a mode, as `cp -p` and `sed -i` do, also copies the plain access list and the security label.
    const attribute = this.#tracees.textAt(thread, argument(1));
    const isRoutine = attribute.startsWith("system.posix_acl_")
      ? !meaning.sets || argument(3) <= PLAIN_ACL_BYTES
      : attribute === "security.selinux";
    if (!isRoutine) throw new Refusal("sets-attributes");
  }

  #operand(call: Call, operand: Operand): void {
    const { thread, name, argument } = call;
    const text = operand.path === undefined ? "" : this.#tracees.textAt(thread, argument(operand.path));
    // An empty path means the descriptor itself, which was judged for reading when it was opened.
    if (text === "" && (operand.at === undefined || operand.use === "stat" || operand.use === "probe"))
      return;
    const descriptor = operand.at === undefined ? AT_FDCWD : integer(argument(operand.at));
    const given = text.startsWith("/") ? text : `${folderOf(thread, descriptor)}/${text}`;
    if (!given.startsWith("/")) return;
    if (name.startsWith("execve")) this.#execute(call, given);
    const { follow } = operand;
    const follows = typeof follow === "boolean" ? follow : !(integer(argument(follow)) & AT_SYMLINK_NOFOLLOW);
    if (operand.use === "open") this.#path(call, given, ...this.#open(call, operand));
    else this.#path(call, given, operand.use, follows);
  }

  /** The kernel opens a script's interpreter by itself, and Landlock would refuse it one in the real project. */
  #execute(call: Call, given: string): void {
    const argv = this.#tracees.textsAt(call.thread, call.argument(call.name === "execve" ? 1 : 2));
    this.#tracees.of(call.thread).starting = { program: basename(given), argv };
    const { path = "", stats } = this.#tracees.walk(call.thread, given, true).at(-1) ?? {};
    if (stats && EDITORS.test(basename(given))) throw new Refusal("waits-for-editor", basename(given));
    const interpreter = stats?.isFile() && /^#![ \t]*(\/\S+)/.exec(startOf(path))?.[1];
    if (interpreter) this.#path(call, interpreter, "read", true);
  }

  #open({ thread, name, argument }: Call, { path = 0 }: Operand): [act: Act, follow: boolean] {
    if (name === "creat") return ["write or make", true];
    const given = argument(path + 1);
    const flags = name === "openat2" ? this.#tracees.bytesAt(thread, given, 4).readInt32LE() : integer(given);
    const follow = !(flags & constants.O_NOFOLLOW);
    if (flags & O_PATH) return ["stat", follow];
    if (flags & constants.O_CREAT)
      return flags & constants.O_EXCL ? ["make", false] : ["write or make", follow];
    return [flags & (O_ACCESS | constants.O_TRUNC) ? "write" : "read", follow];
  }

  #path(call: Call, given: string, act: Act, follow: boolean): void {
    const walked = this.#tracees.walk(call.thread, given, follow);
    const { programs } = this.#tracees.of(call.thread);
    for (const [index, found] of walked.entries()) {
      const { path, stats } = found;
      if (path === "") return;
      const isLast = index === walked.length - 1;
      const done = isLast ? act : "probe";
      const reason = this.#objection(call, found, done);
      if (reason) throw new Refusal(reason, path);
      if (done === "list" && this.#rules.unlisted.includes(path)) {
        for (const name of SOUGHT_ABOVE) this.#path(call, `${path}/${name}`, "probe", false);
        return;
      }
      if (stats?.isDirectory() && (done === "remove" || done === "replace")) this.#tracees.forgetFolders();
      const use = learnt(found, done);
      this.#onTouch({ path, given: isLast ? given : undefined, use, found: stats !== undefined, programs });
    }
  }

  #objection({ thread }: Call, { path, stats }: Found, act: Act): Cause | undefined {
    const { writable, hidden, fenced, open, closed, unlisted, quiet } = this.#rules;
    const within = (folders: readonly string[]): boolean => folders.some((folder) => isInside(folder, path));
    const program = (): string => this.#tracees.of(thread).programs.at(-1) ?? "";
    // A name that is left in the clone is refused when the differences are collected.
    if (path.includes("\uFFFD") && !within(writable)) return "name-not-utf8";
    if (within(hidden)) return "real-path";
    if (stats && within(fenced) && !within(open)) {
      const isOnTheWay = open.some((inner) => isInside(path, inner));
      if (!isOnTheWay || (act === "list" && !unlisted.includes(path))) return "outside-read";
    }
    const inProc = /^\/proc\/(\d+)(\/net\/(tcp|udp|unix)|\/fd\/)?/.exec(path);
    if (inProc && stats && !this.#isOwn(Number(inProc[1]))) return "needs-processes";
    if (inProc?.[3]) return "needs-network-state";
    // What a closed folder holds is not in the clone, so a missing path there may exist.
    if (!stats && within(closed) && within(writable)) return "closed-path";
    if (inProc?.[2] || act === "probe" || act === "stat") return undefined;
    // These calls fail as they would live.
    if (stats ? act === "make" : !/make|replace/.test(act)) return undefined;
    if (stats && within(closed)) return "closed-path";
    if (act === "list") {
      if (path === "/proc") return "needs-processes";
      return unlisted.includes(path) && !LIST_ANCESTORS.test(program()) ? "outside-read" : undefined;
    }
    if (within(writable)) return undefined;
    if (HARMLESS_DEVICES.includes(path) && /^(read|write)/.test(act)) return undefined;
    if (stats && !stats.isFile() && !stats.isDirectory() && !stats.isSymbolicLink()) return "needs-socket";
    if (act === "read") return undefined;
    return act !== "mark" && (within(quiet) || QUIET.test(path)) ? undefined : "writes-outside";
  }

  #address(call: Call, { argument, inMessage }: { argument: number; inMessage?: boolean }): void {
    const { thread, name } = call;
    let pointer = call.argument(argument);
    if (inMessage) pointer = this.#tracees.bytesAt(thread, pointer, 8).readBigUInt64LE();
    if (pointer === 0n) return;
    const address = this.#tracees.bytesAt(thread, pointer, ADDRESS_BYTES);
    const family = address.readUInt16LE();
    if (family === AF.UNSPEC || family === AF.NETLINK) return;
    if (family === AF.INET || family === AF.INET6) {
      // The C library connects to port 0, which sends nothing, to rank the addresses of a name.
      if (name === "connect" && address.readUInt16BE(2) === 0) return;
      if (name === "bind") throw new Refusal("own-port");
    }
    if (family !== AF.UNIX) throw new Refusal("needs-network");
    const end = inMessage ? ADDRESS_BYTES : integer(call.argument(argument + 1));
    const [text = ""] = address.toString("utf8", 2, end).split("\0", 1);
    // An abstract socket has no path, and is open to the whole machine.
    if (text === "") throw new Refusal("needs-socket");
    const given = text.startsWith("/") ? text : `${folderOf(thread, AT_FDCWD)}/${text}`;
    this.#path(call, given, name === "bind" ? "make" : "write", name !== "bind");
  }

  #process({ name, argument }: Call, meaning: Extract<Meaning, { kind: "process" }>): void {
    const target = integer(argument(meaning.argument));
    if (name === "setpriority" && integer(argument(0)) === PRIO_USER) throw new Refusal("needs-processes");
    if (meaning.signal !== undefined && integer(argument(meaning.signal)) === os.signals.SIGKILL)
      this.killed.add(target);
    // 0 is the caller or its group, and a negative number is a group, named after its first process.
    if (target !== 0 && !this.#isOwn(Math.abs(target))) throw new Refusal("needs-processes");
  }

  /** A new process is traced before its first stop has been heard of. */
  #isOwn(pid: number): boolean {
    if (this.#tracees.known.has(pid)) return true;
    const status = `/proc/${pid}/status`;
    return existsSync(status) && readFileSync(status, "latin1").includes(`TracerPid:\t${process.pid}\n`);
  }
}

/** Whether a folder can be removed depends on what is in it, and a moved file can be read by its new name. */
function learnt({ stats }: Found, act: Act): Touch["use"] {
  if (act === "probe" || act === "stat" || act === "list") return act;
  if (stats?.isDirectory()) return act === "remove" || act === "replace" ? "list" : "probe";
  return act === "make" ? "probe" : "read";
}

function startOf(file: string): string {
  if (!mayAccess(file, constants.R_OK)) return "";
  const descriptor = openSync(file, "r");
  const bytes = Buffer.alloc(SHEBANG_BYTES);
  const length = readSync(descriptor, bytes);
  closeSync(descriptor);
  return bytes.toString("utf8", 0, length);
}

function folderOf(thread: number, descriptor: number): string {
  try {
    return readlinkSync(descriptor === AT_FDCWD ? `/proc/${thread}/cwd` : `/proc/${thread}/fd/${descriptor}`);
  } catch {
    return "a bad descriptor";
  }
}

function integer(argument: bigint): number {
  return Number(BigInt.asIntN(32, argument));
}
