import { appendFileSync, closeSync, constants, openSync, readlinkSync, readSync } from "node:fs";
import { isInside } from "../../../base/files/inside.ts";
import type { Cause } from "../../causes.ts";
import { O_PATH } from "./libc.ts";

export const AT_FDCWD = -100;
const PAGE_BYTES = 4096;

/** Ends the whole command, since a script could swallow an error. */
export class Refusal extends Error {
  readonly reason: Cause;

  constructor(reason: Cause, about = "") {
    super(about);
    this.reason = reason;
  }
}

/** A system call that a confined thread is waiting in. Another thread may change what it points at, at any time. */
export class Call {
  readonly thread: number;
  readonly #notice: Buffer;
  readonly #missedFile: string;

  /** `notice` is the kernel's `seccomp_notif`. */
  constructor(notice: Buffer, missedFile: string) {
    this.#missedFile = missedFile;
    this.#notice = notice;
    this.thread = notice.readUInt32LE(8);
  }

  get id(): bigint {
    return this.#notice.readBigUInt64LE(0);
  }

  get number(): number {
    return this.#notice.readInt32LE(16);
  }

  integer(argument: number): number {
    return this.#notice.readInt32LE(32 + 8 * argument);
  }

  pointer(argument: number): bigint {
    return this.#notice.readBigUInt64LE(32 + 8 * argument);
  }

  /** A copy of what an argument points at. It is shorter where the memory ends. */
  bytes(argument: number, length: number): Buffer {
    const memory = openSync(`/proc/${this.thread}/mem`, "r");
    try {
      const bytes = Buffer.alloc(length);
      return bytes.subarray(0, readSync(memory, bytes, 0, length, this.pointer(argument)));
    } finally {
      closeSync(memory);
    }
  }

  text(argument: number): Buffer {
    const bytes = this.bytes(argument, PAGE_BYTES);
    return bytes.subarray(0, Math.max(0, bytes.indexOf(0)));
  }

  /**
   * Opens what the thread means by a path, and gives `use` a name for that very file, and its path. Throws `outside` unless the
   * file lies in one of `folders`. The open file is what is checked, so no change of a path can get round it.
   */
  async withFile(
    { at, path, follow }: { at: number; path: Buffer; follow: boolean },
    { folders, outside }: { folders: readonly string[]; outside: Cause },
    use: (name: string, real: string) => Promise<number>,
  ): Promise<number> {
    const own = `/proc/${this.thread}`;
    const text = path.toString("latin1").replace(/^\/proc\/(thread-)?self(?=\/)/, own);
    const base = at === AT_FDCWD ? `${own}/cwd` : `${own}/fd/${at}`;
    const whole = text.startsWith("/") ? text : text === "" ? base : `${base}/${text}`;
    let file: number;
    try {
      file = openSync(Buffer.from(whole, "latin1"), O_PATH | (follow || !text ? 0 : constants.O_NOFOLLOW));
    } catch (error) {
      const { code, errno = -1 } = error as NodeJS.ErrnoException;
      // The trace does not show this call, so the host must check that the real tree lacks the file too.
      if (code === "ENOENT" && text !== "") {
        const folder = text.startsWith("/") ? "" : `${readlinkSync(base)}/`;
        appendFileSync(this.#missedFile, `${folder}${path}\0`);
      }
      return errno;
    }
    try {
      const name = `/proc/self/fd/${file}`;
      const real = readlinkSync(name);
      if (!folders.some((folder) => isInside(folder, real))) throw new Refusal(outside, real);
      return await use(name, real);
    } finally {
      closeSync(file);
    }
  }
}
