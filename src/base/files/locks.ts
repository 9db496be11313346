import { readFile } from "node:fs/promises";

const LOCK = /^\d+: (\w+) +\w+ +(READ|WRITE) +\S+ +(\w+):(\w+):(\d+)/gm;
const MOUNTED_DEVICE = /(?<=^\d+ \d+ )\d+:\d+/gm;

/**
 * The locks that processes hold on real files, from Linux's table. A sandboxed command cannot meet them, since
 * the overlay's file is another inode. They go by inode alone: on btrfs, stat gives another device.
 */
export class Locks {
  readonly #held = new Map<bigint, { kind: string; exclusive: boolean }[]>();

  /** Takes the kernel several milliseconds. */
  static async read(): Promise<Locks> {
    const [table, mounts] = await Promise.all([
      readFile("/proc/locks", "latin1"),
      readFile("/proc/self/mountinfo", "latin1"),
    ]);
    // A sandbox's own locks have the real files' inode numbers, but lie on overlays that are not mounted here.
    const devices = new Set(mounts.match(MOUNTED_DEVICE));
    const locks = new Locks();
    for (const [, kind = "", mode, major, minor, number = ""] of table.matchAll(LOCK)) {
      if (!devices.has(`${Number(`0x${major}`)}:${Number(`0x${minor}`)}`)) continue;
      const inode = BigInt(number);
      locks.#held.set(inode, [...(locks.#held.get(inode) ?? []), { kind, exclusive: mode === "WRITE" }]);
    }
    return locks;
  }

  has(inode: bigint): boolean {
    return this.#held.has(inode);
  }

  /** The two calls keep separate locks, and shared locks do not block each other. */
  block(inode: bigint, call: "flock" | "fcntl", exclusive: boolean): boolean {
    const held = this.#held.get(inode) ?? [];
    return held.some(
      (lock) => (lock.kind === "FLOCK") === (call === "flock") && (exclusive || lock.exclusive),
    );
  }
}
