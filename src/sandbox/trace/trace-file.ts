import type { FileHandle } from "node:fs/promises";

/**
 * Reads the lines that strace has added to its file. A file rather than a pipe, so that the command never
 * waits for this process and this process is not woken for every line.
 */
export class TraceFile {
  bytes = 0;
  readonly #handle: FileHandle;
  readonly #buffer = Buffer.allocUnsafe(128 << 10);
  /** The last line while it has no end, as when its call has not returned. */
  partial = "";

  constructor(handle: FileHandle) {
    this.#handle = handle;
  }

  /** `caughtUp` is false while more is waiting. */
  async read(): Promise<{ lines: string[]; caughtUp: boolean }> {
    const { bytesRead } = await this.#handle.read(this.#buffer, 0, this.#buffer.length, this.bytes);
    this.bytes += bytesRead;
    const lines = (this.partial + this.#buffer.toString("latin1", 0, bytesRead)).split("\n");
    this.partial = lines.pop() ?? "";
    return { lines, caughtUp: bytesRead < this.#buffer.length };
  }
}
