import { readFileSync } from "node:fs";
import type { Syscall } from "./syscall.ts";

export interface Address {
  host: string;
  port: number;
  loopback: boolean;
}

const TCP_LISTEN = "0A";

/** The internet address in a call's arguments. */
export function addressOf(call: Syscall): Address | undefined {
  const port = /sin6?_port=htons\((\d+)\)/.exec(call.flags);
  if (!port) return undefined;
  const stringsBefore = call.flags.slice(0, port.index).split('""').length - 1;
  const host = call.strings[stringsBefore]?.text ?? "";
  return { host, port: Number(port[1]), loopback: /^((::ffff:)?(127\.|0\.0\.0\.0$)|::1?$)/.test(host) };
}

/** The loopback ports that a command has bound and those it has called. */
export class Ports {
  readonly bound = new Set<number>();
  readonly #called = new Set<number>();
  /** Whether the command has bound a port of its own choosing, as opposed to any free one. */
  serves = false;
  readonly #onHost = new Map<number, boolean>();

  /** A port that the command called and did not bind. No server outside the sandbox can answer there. */
  get unanswered(): number | undefined {
    return [...this.#called].find((port) => !this.bound.has(port));
  }

  note(call: Syscall): void {
    const address = addressOf(call);
    if (!address?.port) return;
    this.serves ||= call.name === "bind" && !call.error;
    if (call.name !== "bind" && call.name !== "getsockname") this.#called.add(address.port);
    else if (!call.error) this.bound.add(address.port);
  }

  /** Asked of the kernel's tables, since trying the port would be seen by whoever holds it. */
  busyOnHost(port: number): boolean {
    const busy = this.#onHost.get(port) ?? ["tcp", "tcp6", "udp", "udp6"].some((table) => holds(table, port));
    this.#onHost.set(port, busy);
    return busy;
  }
}

function holds(table: string, port: number): boolean {
  const local = port.toString(16).toUpperCase().padStart(4, "0");
  const state = table.startsWith("tcp") ? TCP_LISTEN : "";
  try {
    return new RegExp(`: \\w+:${local} \\w+:\\w+ ${state}`).test(
      readFileSync(`/proc/net/${table}`, "latin1"),
    );
  } catch {
    // A kernel without IPv6 has no such table.
    return false;
  }
}
