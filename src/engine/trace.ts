import { setImmediate } from "node:timers/promises";
import type { Clock } from "../base/clock.ts";
import { untilAborted } from "../base/deadline.ts";
import { callSafely } from "../base/error.ts";
import type { ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import type { ModelStep, Step, ToolStep } from "./step.ts";

export interface AnswerOptions {
  signal?: AbortSignal;
  /** Given what has been streamed so far, then each later piece. The answer may still fail after that. */
  onChunks?(chunks: readonly unknown[]): void;
  /** True once the host has shown pieces that it cannot take back. Silence is then waited out, as it is live. */
  committed?(): boolean;
}

export interface TraceEnd {
  retired: number;
  /** What the retired steps would have taken live, less what the host waited for them. */
  savedMs: number;
  /** Why steps were dropped. Undefined if all retired. */
  reason?: string;
}

export interface TraceOptions<Message> {
  workspace: Workspace;
  clock: Clock;
  /** Hears each step once, when its `fate` is known. */
  onLeave?(step: Step<Message>): void;
}

/** A call that the host is executing, while it waits for its turn. */
interface Arrival {
  call: ToolCall;
  /** When the host would have started it in a live turn. */
  liveAt: number;
  onOutput?(text: string): void;
  resolve(result: ToolResult | undefined): void;
}

/**
 * A speculation's steps. They are added at the tail, where only the last can be running, and retire at the
 * head. The first that no longer holds is dropped with all after it, and the host does the rest live.
 */
export class Trace<Message> {
  readonly #steps: Step<Message>[] = [];
  readonly #options: TraceOptions<Message>;
  readonly #stop = new AbortController();
  readonly #ended = Promise.withResolvers<TraceEnd>();
  readonly #arrivals: Arrival[] = [];
  #queue: Promise<unknown> = Promise.resolve();
  #retired = 0;
  #savedMs = 0;
  /** Where a live turn's clock would stand after the steps that have retired. */
  #liveAt = 0;
  /** How long a joined model call may be silent. Set once the trace is open to the host. */
  #patienceMs: number | undefined;

  constructor(options: TraceOptions<Message>) {
    this.#options = options;
  }

  get steps(): readonly Step<Message>[] {
    return this.#steps;
  }

  /** The step that is next to retire. */
  get head(): Step<Message> | undefined {
    return this.#stop.signal.aborted ? undefined : this.#steps[this.#retired];
  }

  /** Resolves when every step has retired or been dropped, and nothing more will touch the project. */
  get ended(): Promise<TraceEnd> {
    return this.#ended.promise;
  }

  add(step: Step<Message>): void {
    this.#steps.push(step);
  }

  /** Drops the last step unless it has finished. In an open trace it keeps its place, to say why serving ends. */
  trim(): void {
    const last = this.#steps.at(-1);
    if (!last || last.progress.state === "done") return;
    this.#leave(last, "dropped");
    if (this.#patienceMs === undefined) this.#steps.pop();
  }

  /** Lets the host take the steps. None may be added from now on; one that is running is joined. */
  open(patienceMs: number, onProgress: () => void): void {
    this.#patienceMs = patienceMs;
    const last = this.#steps.at(-1);
    if (last?.kind !== "tool") return;
    this.#options.workspace.join(last.number, (output) => {
      last.hear(output);
      onProgress();
    });
  }

  answer(
    request: ModelRequest<Message>,
    options: AnswerOptions = {},
  ): Promise<ModelAnswer<Message> | undefined> {
    const liveAt = this.#liveNow();
    return this.#atHead(options.signal, async (step) => {
      if (step.kind !== "model") return "the host did not run a recorded tool call";
      const difference = step.expects.difference(request);
      if (difference) return difference;
      await this.#join(step, options);
      this.#save(liveAt, step.value?.liveMs);
      return step.value?.answer ?? "the model call failed";
    });
  }

  /** Sibling calls may arrive together and in any order; each waits for those recorded before it. */
  retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined> {
    return new Promise((resolve) => {
      this.#arrivals.push({ call, liveAt: this.#liveNow(), onOutput, resolve });
      let arrival: Arrival | undefined;
      const retiring = this.#atHead(signal, async (step) => {
        if (step.kind !== "tool") return "the host ran a call that was not recorded";
        arrival = this.#take(step) ?? (await setImmediate().then(() => this.#take(step)));
        return arrival ? this.#apply(step, arrival) : `${step.call.name} was blocked or rewritten`;
      });
      void retiring.then((result) =>
        (arrival ?? this.#arrivals.shift())?.resolve(result?.provisional ? undefined : result),
      );
    });
  }

  /** Waits for a running tool step, since only a finished one is known to be held. */
  async headIsHeld(signal: AbortSignal = this.#stop.signal): Promise<boolean> {
    const step = this.head;
    if (step?.kind !== "tool") return false;
    const liveAt = this.#liveNow();
    await untilAborted(step.settled, signal).catch(() => {});
    const held = step.value?.held !== undefined;
    // The host may well run a held call itself, on the project as the earlier steps have left it.
    if (held) await this.#options.workspace.finish();
    this.#save(liveAt);
    return held;
  }

  /** Drops every step that has not retired. A step that is being applied is finished first. */
  end(reason?: string): void {
    if (this.#stop.signal.aborted) return;
    this.#stop.abort();
    this.trim();
    const dropRest = (): Step<Message>[] => {
      const rest = this.#steps.slice(this.#retired);
      for (const step of rest) this.#leave(step, "dropped");
      return rest;
    };
    // Nothing can be retiring, and the cost belongs to the conversation as it is now.
    if (this.#patienceMs === undefined) dropRest();
    void this.#queue.then(async () => {
      const rest = dropRest();
      await this.#options.workspace.finish();
      const [retired, savedMs] = [this.#retired, Math.round(this.#savedMs)];
      this.#ended.resolve({ retired, savedMs, reason: rest.length > 0 ? reason : undefined });
    });
  }

  /** The one way out of the trace, for every step. */
  #leave(step: Step<Message>, fate: "retired" | "dropped"): void {
    if (step.fate) return;
    step.fate = fate;
    step.cancel();
    if (step.kind === "tool" && fate === "dropped") this.#options.workspace.drop(step.number);
    this.#options.onLeave?.(step);
  }

  /** Gives the head to `serve`, which returns the step's value or why the step no longer holds. */
  async #atHead<Value extends object>(
    signal: AbortSignal | undefined,
    serve: (step: Step<Message>) => Promise<Value | string>,
  ): Promise<Value | undefined> {
    const interrupt = (): void => this.end("interrupted");
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    const turn = this.#queue.then(async () => {
      const step = this.head;
      if (!step) return void this.end();
      const served = await serve(step).catch((error: unknown) => `forerun failed: ${error}`);
      if (typeof served === "string") return void this.end(served);
      this.#leave(step, "retired");
      if (++this.#retired === this.#steps.length) this.end();
      return served;
    });
    this.#queue = turn;
    const served = await turn;
    signal?.removeEventListener("abort", interrupt);
    if (served === undefined) await this.ended;
    return served;
  }

  /** Waits for a model step, forwarding its stream, and gives up on one that has gone silent. */
  async #join(step: ModelStep<Message>, { onChunks, committed }: AnswerOptions): Promise<void> {
    const { clock } = this.#options;
    let cancelWatch = (): void => {};
    const watch = (): void => {
      if (committed?.()) return;
      const left = step.heardAt + (this.#patienceMs ?? 0) - clock.now();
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
  }

  #take(step: ToolStep): Arrival | undefined {
    const at = this.#arrivals.findIndex(({ call }) => sameCall(call, step.call));
    return at < 0 ? undefined : this.#arrivals.splice(at, 1)[0];
  }

  async #apply(step: ToolStep, { liveAt, onOutput }: Arrival): Promise<ToolResult | string> {
    step.listener = (text) => callSafely("onOutput", () => onOutput?.(text));
    await step.settled;
    const outcome = step.value;
    const stale = outcome && (await this.#options.workspace.retire(step.number, this.#stop.signal));
    this.#save(liveAt, stale || outcome?.result.provisional ? 0 : outcome?.liveMs);
    if (!outcome) return `${step.call.name} could not finish ahead`;
    // Not enumerable: a host that copies a result into a message must get the message that was recorded.
    return (
      stale ??
      Object.defineProperty({ ...outcome.result }, "ranMs", { value: outcome.liveMs, enumerable: false })
    );
  }

  #liveNow(): number {
    return this.#options.clock.now() + this.#savedMs;
  }

  /** Calls that the host starts together would overlap in a live turn too. Waiting in vain counts against. */
  #save(liveAt: number, liveMs = 0): void {
    this.#liveAt = Math.max(this.#liveAt, liveAt + liveMs);
    this.#savedMs = this.#liveAt - this.#options.clock.now();
  }
}
