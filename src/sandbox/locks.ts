import { readFile } from "node:fs/promises";

const LOCK = /^\d+: (FLOCK|POSIX|OFDLCK) +\w+ +(READ|WRITE) +\S+ +\w+:\w+:(\d+)/gm;

/**
 * The locks that processes held just before a command started. The command cannot meet them, since the
 * overlay's file is another inode. Devices are left out: on btrfs they differ from those that stat gives.
 */
export class Locks {
  readonly #held = new Map<bigint, { call: "flock" | "fcntl"; exclusive: boolean }[]>();

  static async read(): Promise<Locks> {
    const locks = new Locks();
    for (const [, kind, mode, inode = ""] of (await readFile("/proc/locks", "latin1")).matchAll(LOCK)) {
      const lock = { call: kind === "FLOCK" ? "flock" : "fcntl", exclusive: mode === "WRITE" } as const;
      locks.#held.set(BigInt(inode), [...(locks.#held.get(BigInt(inode)) ?? []), lock]);
    }
    return locks;
  }

  has(inode: bigint): boolean {
    return this.#held.has(inode);
  }

  /** The two calls keep separate locks, and shared locks do not block each other. */
  block(inode: bigint, call: "flock" | "fcntl", exclusive: boolean): boolean {
    return (
      this.#held.get(inode)?.some((lock) => lock.call === call && (exclusive || lock.exclusive)) ?? false
    );
  }
}
