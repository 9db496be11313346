import type { Clock } from "../base/clock.ts";
import type { ModelAnswer, ToolCall, ToolResult } from "../base/host.ts";
import type { Effects } from "../workspace/view/recorder.ts";
import type { RequestShape } from "./match.ts";

export type Progress<Value> =
  { state: "running" } | { state: "done"; value: Value; ms: number } | { state: "failed"; error: unknown };

/** One piece of speculative work. Cancelling fails it at once, even if the host's code ignores the signal. */
abstract class Work<Value> {
  progress: Progress<Value> = { state: "running" };
  /** Whether the host has been given its result. */
  retired = false;
  readonly startedAt: number;
  protected readonly clock: Clock;
  readonly #abort = new AbortController();
  readonly #settled = Promise.withResolvers<void>();

  constructor(clock: Clock) {
    this.clock = clock;
    this.startedAt = clock.now();
  }

  /** Resolves when the work is no longer running. */
  get settled(): Promise<void> {
    return this.#settled.promise;
  }

  get cancelled(): boolean {
    return this.#abort.signal.aborted;
  }

  async run(work: (signal: AbortSignal) => Promise<Value>): Promise<Value> {
    Promise.resolve(this.#abort.signal)
      .then((signal) => {
        signal.throwIfAborted();
        return work(signal);
      })
      .then(
        (value) => this.#settle({ state: "done", value, ms: this.liveMs() }),
        (error: unknown) => this.#settle({ state: "failed", error }),
      );
    await this.settled;
    if (this.progress.state === "done") return this.progress.value;
    throw this.progress.state === "failed" ? this.progress.error : undefined;
  }

  /** How long the work would have taken live, which is what serving it saves. */
  protected liveMs(): number {
    return this.clock.now() - this.startedAt;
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

export class ModelStep<Message> extends Work<ModelAnswer<Message>> {
  readonly kind = "model";
  readonly expects: RequestShape<Message>;
  readonly chunks: unknown[] = [];
  /** When the model last sent anything. */
  heardAt = this.startedAt;
  listener: ((chunk: unknown) => void) | undefined;

  constructor(expects: RequestShape<Message>, clock: Clock) {
    super(clock);
    this.expects = expects;
  }

  hear(chunk: unknown): void {
    if (this.progress.state !== "running") return;
    this.chunks.push(chunk);
    this.heardAt = this.clock.now();
    this.listener?.(chunk);
  }
}

export interface ToolOutcome {
  result: ToolResult;
  effects: Effects;
  /** Why the result must not reach the model or the screen before the host executes the call. */
  held?: string;
  /** For work whose reads could not be observed: does it again, and says whether it came out the same. */
  rechecks: readonly ((signal: AbortSignal) => Promise<boolean>)[];
}

export class ToolStep extends Work<ToolOutcome> {
  readonly kind = "tool";
  readonly call: ToolCall;
  /** False while starting again live would be quicker than waiting. */
  worthJoining: () => boolean = () => true;
  /** The end of what its command has printed so far. */
  output: () => string = () => "";
  /** The part of its time that was the sandbox's. */
  overheadMs = 0;

  constructor(call: ToolCall, clock: Clock) {
    super(clock);
    this.call = call;
  }

  protected override liveMs(): number {
    return Math.max(0, super.liveMs() - this.overheadMs);
  }
}

export type Step<Message> = ModelStep<Message> | ToolStep;

/** Append-only, except that a step which fails is taken off the end. Only the last step can be running. */
export type Trace<Message> = Step<Message>[];
