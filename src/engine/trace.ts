import type { Clock } from "../base/clock.ts";
import type { ModelRequest, ToolCall } from "../base/host.ts";
import type { Reason } from "../base/reasons.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import { Savings } from "./savings.ts";
import { Spares } from "./spares.ts";
import type { ModelStep, Step, ToolStep } from "./step.ts";

export interface TraceEnd {
  retired: number;
  /** What the retired steps would have taken live, less what the host waited for them. */
  savedMs: number;
  /** Why steps were dropped. Undefined if all retired. */
  cause?: Reason;
}

export interface TraceOptions<Message> {
  workspace: Workspace;
  clock: Clock;
  /** Hears each step once, when its `fate` is known. */
  onLeave?(step: Step<Message>): void;
}

/**
 * A speculation's steps. They are added at the tail, where only the last can be running, and retire at the
 * head, also both at once. The first that no longer holds is dropped with all after it, and the host does the
 * rest live. So it does once it has caught up with the tail.
 */
export class Trace<Message> {
  readonly spares: Spares;
  readonly savings: Savings;
  /** Why it was ended, if that was early. */
  cause: Reason | undefined;
  readonly #steps: Step<Message>[] = [];
  readonly #options: TraceOptions<Message>;
  readonly #stop = new AbortController();
  readonly #ended = Promise.withResolvers<TraceEnd>();
  #queue: Promise<unknown> = Promise.resolve();
  /** The place of the head. */
  #at = 0;
  /** Set once the steps from some place on have been cut off. */
  #cutFor: Reason | undefined;
  /** Answers whose steps were rewound. Each is used again if its request comes up again. */
  #shelved: ModelStep<Message>[] = [];
  /** Whether the host may take the steps. */
  #isOpen = false;

  constructor(options: TraceOptions<Message>) {
    this.#options = options;
    this.savings = new Savings(options.clock);
    this.spares = new Spares(options.workspace);
  }

  get steps(): readonly Step<Message>[] {
    return this.#steps;
  }

  /** The step that is next to retire. */
  get head(): Step<Message> | undefined {
    return this.over ? undefined : this.#steps[this.#at];
  }

  get over(): boolean {
    return this.#stop.signal.aborted;
  }

  /** Aborts when the trace is over. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Whether a step that is added now could still be served. */
  get mayGrow(): boolean {
    return !this.over && this.#cutFor === undefined;
  }

  /** The steps that have yet to retire. */
  get waiting(): Step<Message>[] {
    return this.over ? [] : this.#steps.slice(this.#at);
  }

  /** Resolves when every step has retired or been dropped, and nothing more will touch the project. */
  get ended(): Promise<TraceEnd> {
    return this.#ended.promise;
  }

  /** The step of a call in the answer that the host has now. */
  stepOf(call: ToolCall): ToolStep | undefined {
    return this.siblings().find((step) => sameCall(call, step.call));
  }

  add(step: Step<Message>): void {
    this.#steps.push(step);
  }

  /** Drops the last step unless it has finished. In an open trace it keeps its place, to say why serving ends. */
  trim(): void {
    const last = this.#steps.at(-1);
    if (!last || last.progress.state === "done") return;
    this.leave(last, "dropped");
    if (!this.#isOpen) this.#steps.pop();
  }

  /** Takes back a step and all after it, before any has retired. */
  rewind(number: number): void {
    this.trim();
    this.#options.workspace.rewind(number);
    for (const step of this.#steps.splice(number))
      if (step.kind === "model") this.#shelved.push(step);
      else this.leave(step, "dropped");
  }

  /** Takes from the shelf the answer to this request, if there is one. */
  unshelve(request: ModelRequest<Message>): ModelStep<Message> | undefined {
    const step = this.#shelved.find(({ expects }) => !expects.difference(request));
    this.#shelved = this.#shelved.filter((each) => each !== step);
    return step;
  }

  /** Lets the host take the steps. */
  open(): void {
    this.#isOpen = true;
  }

  /** Runs `work` after all that was queued before it. The trace has not `ended` until it is done. */
  queue<Value>(work: () => Promise<Value>): Promise<Value> {
    const done = this.#queue.then(work);
    this.#queue = done;
    return done;
  }

  /** Drops a step and all after it for good. The steps before it can still retire. */
  cut(step: Step<Message>, reason: Reason): void {
    if (!this.waiting.includes(step)) return;
    this.#cutFor ??= reason;
    for (const each of this.#steps.splice(this.#steps.indexOf(step))) this.leave(each, "dropped");
    if (!this.head) this.end();
  }

  /** Drops every step that has not retired, but for the spares. A step that is being applied is finished first. */
  end(reason?: Reason): void {
    if (this.over) return;
    this.#stop.abort();
    this.cause = reason;
    this.trim();
    for (const step of this.#shelved.splice(0)) this.leave(step, "dropped");
    const dropRest = (): Step<Message>[] => {
      const rest = this.#steps.slice(this.#at);
      for (const step of rest)
        this.leave(step, "dropped", step.kind === "tool" && !step.fate && this.spares.keep(step));
      return rest;
    };
    // Nothing can be retiring, and the cost belongs to the conversation as it is now.
    if (!this.#isOpen) dropRest();
    void this.#queue.then(async () => {
      const rest = dropRest();
      await this.#options.workspace.finish();
      const retired = this.#steps.filter(({ fate }) => fate === "retired").length;
      this.#ended.resolve({
        retired,
        savedMs: this.savings.ms,
        cause: rest.length > 0 ? reason : this.#cutFor,
      });
    });
  }

  /** The one way out of the trace, for every step. A spare's work stays in the workspace. */
  leave(step: Step<Message>, fate: "retired" | "dropped", isSpare = false): void {
    if (step.fate) return;
    step.fate = fate;
    step.cancel();
    if (step.kind === "tool" && fate === "dropped" && !isSpare) this.#options.workspace.drop(step.number);
    this.#options.onLeave?.(step);
  }

  /** Moves the head on. */
  advance(head: Step<Message>, fate: "retired" | "dropped"): void {
    this.leave(head, fate);
    if (++this.#at >= this.#steps.length) this.end();
  }

  /** The tool steps from the head up to the next model step. */
  siblings(): ToolStep[] {
    const { waiting } = this;
    const end = waiting.findIndex(({ kind }) => kind === "model");
    return waiting.slice(0, end < 0 ? undefined : end).filter((step) => step.kind === "tool");
  }
}
