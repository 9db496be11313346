import { setImmediate } from "node:timers/promises";
import type { CommandResult } from "../base/host.ts";
import type { Stream } from "../base/process.ts";

const TAIL_CHUNKS = 200;
const TAIL_BYTES = 8192;

/** A command's two streams, in the order they arrived. */
export class Output {
  bytes = 0;
  readonly #chunks: { stream: Stream; chunk: Buffer }[] = [];

  add(stream: Stream, chunk: Buffer): void {
    this.#chunks.push({ stream, chunk });
    this.bytes += chunk.length;
  }

  /**
   * Once every writer has exited, all the output is in the pipes. Their end comes much later, after the
   * kernel has unmounted the overlays, for which it syncs the whole disk.
   */
  async drain(): Promise<void> {
    for (let seen = -1; seen !== this.bytes; ) {
      seen = this.bytes;
      await setImmediate();
      await setImmediate();
    }
  }

  of(stream?: Stream): Buffer {
    return Buffer.concat(
      this.#chunks.filter((part) => !stream || part.stream === stream).map(({ chunk }) => chunk),
    );
  }

  tail(): string {
    const last = this.#chunks.slice(-TAIL_CHUNKS).map(({ chunk }) => chunk.subarray(-TAIL_BYTES));
    return Buffer.concat(last).subarray(-TAIL_BYTES).toString();
  }

  result(exitCode: number): CommandResult {
    const [stdout, stderr] = [this.of("stdout"), this.of("stderr")];
    return { stdout, stderr, output: stderr.length === 0 ? stdout : this.of(), exitCode };
  }
}
