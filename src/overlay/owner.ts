import { createHash } from "node:crypto";
import { lstatSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

const OWNER = /^(\w+)-(\w+)-(\w+)-(\d+)-(\d+)$/;
const UNKNOWN = "0";

/**
 * Names this process in a file name, as host-boot-namespace-pid-start. A pid alone will not do: it is
 * reused, and means another process in a container that shares the folder.
 */
export function ownName(): string {
  const boot = fromProc(() => shortHash(readFileSync("/proc/sys/kernel/random/boot_id", "utf8")));
  const namespace = fromProc(() => shortHash(readlinkSync("/proc/self/ns/pid")));
  return [shortHash(hostname()), boot, namespace, process.pid, startTime("self")].join("-");
}

/**
 * Whether the process that made `path` is gone. If that cannot be seen, as for another host or container, the
 * process is presumed gone once the path has been untouched for `patienceMs`.
 */
export function isAbandoned(owner: string, path: string, patienceMs: number): boolean {
  if (!OWNER.test(owner)) return false;
  const life = lifeOf(owner);
  if (life !== "unknown") return life === "dead";
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return !stats || Date.now() - stats.mtimeMs > patienceMs;
}

function lifeOf(owner: string): "alive" | "dead" | "unknown" {
  const me = ownName();
  if (owner === me) return "alive";
  const [host, boot, namespace, pid = "", start] = owner.split("-");
  const [myHost, myBoot, myNamespace] = me.split("-");
  if (boot === UNKNOWN || myBoot === UNKNOWN) {
    return host === myHost && !pidExists(Number(pid)) ? "dead" : "unknown";
  }
  if (boot !== myBoot) return host === myHost ? "dead" : "unknown";
  if (namespace !== myNamespace) return "unknown";
  return startTime(pid) === start ? "alive" : "dead";
}

function startTime(pid: string): string {
  return fromProc(() => {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The program's name comes first, in brackets, and may hold anything.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z" ? UNKNOWN : (fields[19] ?? UNKNOWN);
  });
}

function fromProc(read: () => string): string {
  try {
    return read();
  } catch {
    return UNKNOWN;
  }
}

function pidExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 8);
}
