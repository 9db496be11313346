import type { Clock } from "../base/clock.ts";
import type { ModelAnswer, ModelRequest, ToolCall, ToolResult, Usage } from "../base/host.ts";
import type { RunnableKind } from "../policy/verdict.ts";
import type { ToolOutcome } from "../workspace/workspace.ts";
import type { RequestShape } from "./match.ts";

export interface AnswerOptions {
  signal?: AbortSignal;
  /** Given what has been streamed so far, then each later piece. The answer may still fail after that. */
  onChunks?(chunks: readonly unknown[]): void;
  /** True once the host has shown pieces that it cannot take back. Silence is then waited out, as it is live. */
  committed?(): boolean;
}

export type Progress<Value> =
  { state: "running" } | { state: "done"; value: Value } | { state: "failed"; error: unknown };

/** One piece of speculative work. Cancelling fails it at once, even if the host's code ignores the signal. */
abstract class Work<Value> {
  progress: Progress<Value> = { state: "running" };
  /** How the step left the trace. */
  fate: "retired" | "dropped" | undefined;
  readonly #abort = new AbortController();
  readonly #settled = Promise.withResolvers<void>();

  /** Resolves when the work is no longer running. */
  get settled(): Promise<void> {
    return this.#settled.promise;
  }

  get cancelled(): boolean {
    return this.#abort.signal.aborted;
  }

  get value(): Value | undefined {
    return this.progress.state === "done" ? this.progress.value : undefined;
  }

  start(work: (signal: AbortSignal) => Promise<Value>): void {
    Promise.resolve(this.#abort.signal)
      .then((signal) => {
        signal.throwIfAborted();
        return work(signal);
      })
      .then(
        (value) => this.#settle({ state: "done", value }),
        (error: unknown) => this.#settle({ state: "failed", error }),
      );
  }

  cancel(): void {
    if (this.progress.state !== "running") return;
    this.#abort.abort();
    this.#settle({ state: "failed", error: this.#abort.signal.reason });
  }

  #settle(progress: Progress<Value>): void {
    if (this.progress.state === "running") this.progress = progress;
    this.#settled.resolve();
  }
}

export class ModelStep<Message> extends Work<{ answer: ModelAnswer<Message>; liveMs: number }> {
  readonly kind = "model";
  /** What was sent, which may name another model than the request that it answers. */
  readonly sent: ModelRequest<Message>;
  readonly expects: RequestShape<Message>;
  readonly chunks: unknown[] = [];
  /** The usage that the stream has reported so far. */
  reported: Usage | undefined;
  /** When the model last sent anything. */
  #heardAt: number;
  #listener: ((chunk: unknown) => void) | undefined;
  readonly #clock: Clock;

  constructor(sent: ModelRequest<Message>, expects: RequestShape<Message>, clock: Clock) {
    super();
    this.sent = sent;
    this.expects = expects;
    this.#heardAt = clock.now();
    this.#clock = clock;
  }

  hear(chunk: unknown): void {
    if (this.progress.state !== "running") return;
    this.chunks.push(chunk);
    this.#heardAt = this.#clock.now();
    this.#listener?.(chunk);
  }

  /** Waits for the answer and forwards its stream. `giveUp` is called if the model is silent for `patienceMs`. */
  async join({ onChunks, committed }: AnswerOptions, patienceMs: number, giveUp: () => void): Promise<void> {
    let cancelWatch = (): void => {};
    const watch = (): void => {
      if (committed?.()) return;
      const left = this.#heardAt + patienceMs - this.#clock.now();
      if (left <= 0) giveUp();
      else cancelWatch = this.#clock.after(left, watch);
    };
    if (this.progress.state === "running") watch();
    if (this.progress.state !== "failed") {
      onChunks?.([...this.chunks]);
      this.#listener = (chunk) => onChunks?.([chunk]);
    }
    await this.settled;
    cancelWatch();
  }
}

export class ToolStep extends Work<ToolOutcome> {
  readonly kind = "tool";
  /** The step's name in the workspace. */
  readonly number: number;
  readonly call: ToolCall;
  /** The end of what its command has printed. Empty until the host executes the call, as the step may be held. */
  output = "";
  /** Set once the host executes the call. */
  listener: ((output: string) => void) | undefined;
  /** Set once the gate has let the call through. */
  kindOfCall: RunnableKind | undefined;
  /** Whether the host is known to ask the user about the call. */
  asks = false;
  readonly #clock: Clock;
  readonly #expiresAt: number;

  constructor(number: number, call: ToolCall, clock: Clock, expiryMs: number) {
    super();
    this.number = number;
    this.call = call;
    this.#clock = clock;
    this.#expiresAt = clock.now() + expiryMs;
  }

  /** Only a command goes stale with time: it can read the clock, and much else that no observation covers. */
  get expired(): boolean {
    const { isCommand, runsAgain, liveMs = 0 } = this.value ?? {};
    return isCommand === true && !runsAgain && this.#clock.now() - liveMs >= this.#expiresAt;
  }

  /** The result as the host is given it. */
  served(): ToolResult | undefined {
    const { result, liveMs } = this.value ?? {};
    // Not enumerable: a host that copies a result into a message must get the message that was recorded.
    return result && Object.defineProperty({ ...result }, "ranMs", { value: liveMs, enumerable: false });
  }

  hear(output: string): void {
    if (!this.listener || !output) return;
    this.output = output;
    this.listener(output);
  }
}

export type Step<Message> = ModelStep<Message> | ToolStep;
