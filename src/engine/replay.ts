import { basename } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Clock } from "../base/clock.ts";
import { shortPath } from "../base/files/inside.ts";
import type { ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { applyEffects } from "../workspace/apply/apply.ts";
import { refreshGitIndex } from "../workspace/apply/git-index.ts";
import { firstBroken } from "../workspace/view/observation.ts";
import { sameCall } from "./match.ts";
import type { ModelStep, Step, ToolOutcome, ToolStep, Trace } from "./step.ts";

export interface AnswerOptions {
  signal?: AbortSignal;
  /** Given what has been streamed so far, then each later piece. The answer may still fail after that. */
  onChunks?(chunks: readonly unknown[]): void;
  /** True once the host has shown pieces that it cannot take back. Silence is then waited out, as it is live. */
  committed?(): boolean;
}

export interface ReplayEnd {
  retired: number;
  savedMs: number;
  /** Why steps were dropped. Undefined if the trace ran out. */
  reason?: string;
}

export interface ReplayOptions {
  root: string;
  clock: Clock;
  /** How long a joined model call may have been silent before it counts as hung. */
  patienceMs: number;
}

interface Arrival {
  call: ToolCall;
  resolve(result: ToolResult | undefined): void;
}

/** Retires a trace in order. Once either operation gives undefined, the host does the rest live. */
export class Replay<Message> {
  readonly #trace: Readonly<Trace<Message>>;
  readonly #options: ReplayOptions;
  readonly #stop = new AbortController();
  readonly #ended = Promise.withResolvers<ReplayEnd>();
  readonly #arrivals: Arrival[] = [];
  #queue: Promise<unknown> = Promise.resolve();
  #cursor = 0;
  #savedMs = 0;
  #indexChanged = false;

  /** Nothing may be appended to the trace from now on. */
  constructor(trace: Readonly<Trace<Message>>, options: ReplayOptions) {
    this.#trace = [...trace];
    this.#options = options;
    const last = trace.at(-1);
    if (last?.kind === "tool" && !last.worthJoining()) last.cancel();
  }

  /** Resolves when the replay is over and nothing more will touch the project. */
  get ended(): Promise<ReplayEnd> {
    return this.#ended.promise;
  }

  answer(
    request: ModelRequest<Message>,
    options: AnswerOptions = {},
  ): Promise<ModelAnswer<Message> | undefined> {
    return this.#inTurn(options.signal, async (step) => {
      if (step.kind !== "model") return "the host did not run a recorded tool call";
      return step.expects.difference(request) ?? (await this.#join(step, options));
    });
  }

  /** Siblings may arrive together and in any order; each waits for those recorded before it. */
  retire(call: ToolCall, signal?: AbortSignal): Promise<ToolResult | undefined> {
    return new Promise((resolve) => {
      this.#arrivals.push({ call, resolve });
      let arrival: Arrival | undefined;
      const retiring = this.#inTurn(signal, async (step) => {
        if (step.kind !== "tool") return "the host ran a call that was not recorded";
        arrival = this.#take(step) ?? (await setImmediate().then(() => this.#take(step)));
        return arrival ? this.#apply(step) : `${step.call.name} was blocked or rewritten`;
      });
      void retiring.then((result) => (arrival ?? this.#arrivals.shift())?.resolve(result));
    });
  }

  /** Drops every step that has not retired. A step that is being applied is finished first. */
  end(reason?: string): void {
    if (this.#stop.signal.aborted) return;
    this.#stop.abort();
    for (const step of this.#trace) step.cancel();
    void this.#queue.then(async () => {
      // Applied files have new inodes, so git would otherwise read each of them again.
      if (this.#indexChanged) await refreshGitIndex(this.#options.root).catch(() => {});
      const dropped = this.#cursor < this.#trace.length;
      this.#ended.resolve({
        retired: this.#cursor,
        savedMs: this.#savedMs,
        reason: dropped ? reason : undefined,
      });
    });
  }

  /** Gives the next step to `serve`, which returns its value or why it no longer holds. */
  async #inTurn<Value extends object>(
    signal: AbortSignal | undefined,
    serve: (step: Step<Message>) => Promise<Value | string>,
  ): Promise<Value | undefined> {
    const interrupt = (): void => this.end("interrupted");
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    const turn = this.#queue.then(async () => {
      const step = this.#trace[this.#cursor];
      if (!step || this.#stop.signal.aborted) return void this.end();
      const askedAt = this.#options.clock.now();
      const served = await serve(step).catch((error: unknown) => `forerun failed: ${error}`);
      if (typeof served === "string") return void this.end(served);
      step.retired = true;
      if (step.progress.state === "done")
        this.#savedMs += step.progress.ms - (this.#options.clock.now() - askedAt);
      if (++this.#cursor === this.#trace.length) this.end();
      return served;
    });
    this.#queue = turn;
    const served = await turn;
    signal?.removeEventListener("abort", interrupt);
    if (served === undefined) await this.ended;
    return served;
  }

  async #join(
    step: ModelStep<Message>,
    { onChunks, committed }: AnswerOptions,
  ): Promise<ModelAnswer<Message> | string> {
    const { clock, patienceMs } = this.#options;
    let cancelWatch = (): void => {};
    const watch = (): void => {
      if (committed?.()) return;
      const left = step.heardAt + patienceMs - clock.now();
      if (left <= 0) this.end("the model call hung");
      else cancelWatch = clock.after(left, watch);
    };
    if (step.progress.state === "running") watch();
    if (step.progress.state !== "failed") {
      onChunks?.([...step.chunks]);
      step.listener = (chunk) => onChunks?.([chunk]);
    }
    await step.settled;
    cancelWatch();
    return step.progress.state === "done" ? step.progress.value : "the model call failed";
  }

  #take(step: ToolStep): Arrival | undefined {
    const at = this.#arrivals.findIndex(({ call }) => sameCall(call, step.call));
    return at < 0 ? undefined : this.#arrivals.splice(at, 1)[0];
  }

  async #apply(step: ToolStep): Promise<ToolResult | string> {
    await step.settled;
    if (step.progress.state !== "done") return `${step.call.name} could not finish ahead`;
    const { result, effects } = step.progress.value;
    const stale = await this.#whyStale(step.progress.value);
    if (stale || this.#stop.signal.aborted) return stale ?? "interrupted";
    const applied = await applyEffects(effects, { root: this.#options.root });
    if (applied.kind !== "applied") return applied.reason;
    this.#indexChanged ||= effects.changes.some(
      ({ path }) => basename(path) === "index" && /\.git\b/.test(path),
    );
    return result;
  }

  async #whyStale({ effects, rechecks }: ToolOutcome): Promise<string | undefined> {
    for (const recheck of rechecks) {
      if (!(await recheck(this.#stop.signal))) return "a command's output changed";
    }
    const last = this.#trace.at(-1);
    if (effects.changes.length === 0 || last?.kind !== "tool" || last.progress.state !== "running") return;
    // The real tree is a layer under the running step, which must not see it change. Waiting costs
    // nothing, since the turn needs that step anyway, but a stale step is not worth waiting behind.
    const broken = await firstBroken(effects.observations);
    if (broken) return `${shortPath(this.#options.root, broken.path)} changed`;
    await last.settled;
    return undefined;
  }
}
