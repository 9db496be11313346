import { readFile } from "node:fs/promises";
import { runProcess } from "../process.ts";

const LOCK = /^\d+: (\w+) +\w+ +(READ|WRITE) +\S+ +(\w+):(\w+):(\d+)/gm;
const MOUNTED_DEVICE = /(?<=^\d+ \d+ )\d+:\d+/gm;

/**
 * The locks that processes hold on real files, from Linux's table. A sandboxed command cannot meet them,
 * since the overlay's file is another inode. Locks are keyed by inode alone, because on btrfs the table and
 * `stat` name different devices.
 */
export class Locks {
  readonly #held = new Map<bigint, { kind: string; exclusive: boolean }[]>();

  /** Takes the kernel several milliseconds. */
  static async read(): Promise<Locks> {
    if (process.platform === "darwin") return Locks.#ofWriters();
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

  /** macOS has no table of locks. There, a file that one of the user's processes may write counts as locked. */
  static async #ofWriters(): Promise<Locks> {
    const argv = ["lsof", "-nPw", "-u", String(process.getuid?.()), "-F", "fai"];
    // lsof fails if it could not look at some process, and lists the others all the same.
    const { stdout } = await runProcess(argv, { env: { PATH: "/usr/sbin:/usr/bin" } });
    const locks = new Locks();
    for (const [inode] of String(stdout).matchAll(/(?<=^a[wu]\ni)\d+/gm))
      locks.#held.set(BigInt(inode), [{ kind: "POSIX", exclusive: true }]);
    return locks;
  }

  has(inode: bigint): boolean {
    return this.#held.has(inode);
  }

  /** Whether this lock would block. `flock` and `fcntl` locks ignore each other, as do shared locks. */
  block(inode: bigint, call: "flock" | "fcntl", exclusive: boolean): boolean {
    const held = this.#held.get(inode) ?? [];
    return held.some(
      (lock) => (lock.kind === "FLOCK") === (call === "flock") && (exclusive || lock.exclusive),
    );
  }
}
