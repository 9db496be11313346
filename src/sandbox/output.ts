import { nextTurn } from "../base/clock.ts";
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
   * Waits until no more output arrives. Once every writer has exited, all of it is in the pipes, but they
   * close much later: the kernel first unmounts the overlays, which syncs the whole disk.
   */
  async drain(): Promise<void> {
    for (let seen = -1; seen !== this.bytes; ) {
      seen = this.bytes;
      await nextTurn();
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
    const stdout = this.of("stdout");
    const stderr = this.of("stderr");
    return { stdout, stderr, output: stderr.length === 0 ? stdout : this.of(), exitCode };
  }
}
