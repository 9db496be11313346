import { closeSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { constants } from "node:os";
import { FAMILY } from "../../seccomp.ts";
import { NAME_CACHES } from "../../visible/name-caches.ts";
import { AT_FDCWD, type Call, Refusal } from "./call.ts";
import { cFunction, pooled, words } from "./libc.ts";
import { SEQPACKET, STREAM } from "./rules.ts";

/** The kernel makes the call itself. Safe only where nothing that the thread can still change matters. */
export const PASS = "pass";
export type Answer = number | typeof PASS;

/** A socket that the command has too. Calls are made on this descriptor, with a copy of the address. */
interface Shared {
  own: number;
  /** Where the command was given it. */
  theirs: string;
  family: number;
  /** A datagram can go anywhere with no `connect`, so the command gets a stream that leads nowhere in its place. */
  isStandIn: boolean;
}

const { EADDRNOTAVAIL, ECONNREFUSED, EINPROGRESS, EISCONN, ENETUNREACH, ENOENT } = constants.errno;
const SOCKET_TYPE = 0xf;
const SOCK_CLOEXEC = 0o2000000;
const SOL_SOCKET = 1;
const SO_BINDTODEVICE = 25;
const ADDRESS_BYTES = 110;
const DNS_PORT = 53;
/** C libraries connect to these, which sends nothing, to rank the addresses of a name. */
const RANKING_PORTS = [0, 65_535];
const LOOPBACK = /^(7f.{6}|0{8}|0{31}[01]|0{20}f{4}7f.{6})$/;

const socket = pooled("int socket(int, int, int)");
const bind = pooled("int bind(int, void *, int)");
const listen = pooled("int listen(int, int)");
const connect = pooled("int connect(int, void *, int)");
const getsockname = cFunction("int getsockname(int, void *, void *)");
const setsockopt = cFunction("int setsockopt(int, int, int, const char *, int)");

/** Lets a command talk to servers of its own, on a free loopback port or in its own folders, and to no other. */
export class Sockets {
  /** By the name that /proc gives each. One goes once it is connected or listens, so that the command can close it. */
  readonly #shared = new Map<string, Shared>();
  readonly #connected = new Set<string>();
  readonly #listening = new Set<string>();
  /** The ports that the kernel has picked for the command. */
  readonly #ports = new Set<number>();
  readonly #folders: readonly string[];

  constructor(folders: readonly string[]) {
    this.#folders = folders;
  }

  /** `give` puts a descriptor into the calling process, and returns its number there. */
  async socket(call: Call, give: (own: number, flags: number) => number): Promise<Answer> {
    for (const [name, { theirs }] of this.#shared) if (nameOf(theirs) !== name) this.#release(name);
    const family = call.integer(0);
    const type = call.integer(1) & SOCKET_TYPE;
    const flags = call.integer(1) & ~SOCKET_TYPE;
    const isStandIn = type !== STREAM && !(type === SEQPACKET && family === FAMILY.unix);
    const own = await socket(family, (isStandIn ? STREAM : type) | flags, 0);
    if (own < 0) return own;
    const isConfined = family === FAMILY.unix || setsockopt(own, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) === 0;
    if (!isConfined) throw new Refusal("needs-network");
    const given = give(own, flags & SOCK_CLOEXEC);
    const theirs = `/proc/${call.thread}/fd/${given}`;
    this.#shared.set(nameOf(`/proc/self/fd/${own}`), { own, theirs, family, isStandIn });
    return given;
  }

  async bind(call: Call): Promise<Answer> {
    const address = addressIn(call);
    const family = address.readUInt16LE();
    if (family === FAMILY.unix && address[2] === 0) throw new Refusal("needs-socket");
    // Landlock confines the path, and nothing can reach a socket until `listen`.
    if (family === FAMILY.unix || family === FAMILY.netlink) return PASS;
    const shared = this.#shared.get(nameIn(call));
    const port = address.readUInt16BE(2);
    // A fixed port would be the machine's own, where the user's programs would meet it.
    if (!shared || shared.isStandIn || (port !== 0 && !this.#ports.has(port))) throw new Refusal("own-port");
    if (!isLoopback(address)) return -EADDRNOTAVAIL;
    const result = await bind(shared.own, address, address.length);
    if (result === 0) this.#ports.add(localAddress(shared.own).readUInt16BE(2));
    return result;
  }

  async listen(call: Call): Promise<Answer> {
    const name = nameIn(call);
    const shared = this.#shared.get(name);
    if (this.#listening.has(name)) return 0;
    if (!shared) throw new Refusal("stopped");
    const address = localAddress(shared.own);
    const isOwn = shared.family === FAMILY.unix ? address[2] !== 0 : this.#ports.has(address.readUInt16BE(2));
    if (!isOwn || shared.isStandIn) throw new Refusal("own-port");
    const result = await listen(shared.own, call.integer(1));
    if (result !== 0) return result;
    this.#listening.add(name);
    this.#release(name);
    return 0;
  }

  async connect(call: Call): Promise<Answer> {
    const address = addressIn(call);
    const family = address.readUInt16LE();
    const name = nameIn(call);
    if (family === FAMILY.unix) return this.#connectToPath(call, name, address.subarray(2));
    if (family !== FAMILY.inet && family !== FAMILY.inet6) return 0;
    const port = address.readUInt16BE(2);
    const isStandIn = this.#shared.get(name)?.isStandIn;
    if (isStandIn && RANKING_PORTS.includes(port)) return -ENETUNREACH;
    if (port === DNS_PORT) throw new Refusal("needs-network", "DNS");
    if (!isLoopback(address)) throw new Refusal("needs-network");
    const listeners = listenersOn(port);
    if (isStandIn || !this.#ports.has(port) || listeners.some((other) => !this.#listening.has(other)))
      throw new Refusal("needs-server", `port ${port}`);
    return listeners.length === 0 ? -ECONNREFUSED : this.#connect(name, address);
  }

  async #connectToPath(call: Call, name: string, text: Buffer): Promise<number> {
    const path = text.subarray(0, text.includes(0) ? text.indexOf(0) : undefined);
    if (NAME_CACHES.test(String(path))) return -ENOENT;
    // An abstract socket has no path, and is open to the whole machine.
    if (path.length === 0) throw new Refusal("needs-socket");
    const place = { folders: this.#folders, outside: "needs-socket" } as const;
    return call.withFile({ at: AT_FDCWD, path, follow: true }, place, (file) => {
      // The clone has a FIFO in place of each socket of the real project.
      if (!statSync(file).isSocket() || this.#shared.get(name)?.isStandIn)
        throw new Refusal("needs-socket", readlinkSync(file));
      return this.#connect(
        name,
        Buffer.concat([words(FAMILY.unix).subarray(0, 2), Buffer.from(`${file}\0`)]),
      );
    });
  }

  async #connect(name: string, address: Buffer): Promise<number> {
    const shared = this.#shared.get(name);
    if (this.#connected.has(name)) return -EISCONN;
    if (!shared) throw new Refusal("stopped");
    // Out of the table, so that no other call closes the descriptor meanwhile.
    this.#shared.delete(name);
    const result = await connect(shared.own, address, address.length);
    if (result === 0 || result === -EINPROGRESS) {
      this.#connected.add(name);
      closeSync(shared.own);
    } else this.#shared.set(name, shared);
    return result;
  }

  #release(name: string): void {
    const shared = this.#shared.get(name);
    if (shared) closeSync(shared.own);
    this.#shared.delete(name);
  }
}

/** Padded, so that each field can be read. */
function addressIn(call: Call): Buffer {
  const length = Math.min(Math.max(call.integer(2), 0), ADDRESS_BYTES);
  return Buffer.concat([call.bytes(1, length)], Math.max(length, 28));
}

/** The unspecified address counts, since the socket is tied to the loopback interface. */
function isLoopback(address: Buffer): boolean {
  const host = address.readUInt16LE() === FAMILY.inet ? address.subarray(4, 8) : address.subarray(8, 24);
  return LOOPBACK.test(host.toString("hex"));
}

function localAddress(descriptor: number): Buffer {
  const address = words();
  getsockname(descriptor, address, words(address.length));
  return address;
}

function nameIn(call: Call): string {
  return nameOf(`/proc/${call.thread}/fd/${call.integer(0)}`);
}

function nameOf(link: string): string {
  try {
    return readlinkSync(link);
  } catch {
    return "";
  }
}

function listenersOn(port: number): string[] {
  const row = new RegExp(`: \\w+:${port.toString(16).padStart(4, "0")} \\S+ 0A(?: +\\S+){5} +(\\d+)`, "gi");
  return ["tcp", "tcp6"].flatMap((table) => {
    // A kernel without IPv6 has no such table.
    if (!statSync(`/proc/net/${table}`, { throwIfNoEntry: false })) return [];
    return [...readFileSync(`/proc/net/${table}`, "latin1").matchAll(row)].map(([, id]) => `socket:[${id}]`);
  });
}
