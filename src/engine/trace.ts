import { setImmediate } from "node:timers/promises";
import type { Clock } from "../base/clock.ts";
import { untilAborted } from "../base/deadline.ts";
import { callSafely } from "../base/error.ts";
import type { ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import type { Retired, Workspace } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import { Savings } from "./savings.ts";
import { Spares } from "./spares.ts";
import type { AnswerOptions, Step, ToolStep } from "./step.ts";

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
 * head, also both at once. The first that no longer holds is dropped with all after it, and the host does the
 * rest live. So it does once it has caught up with the tail.
 *
 * The host may run a recorded call itself. That step is passed over, and the next request shows whether its
 * result was the recorded one.
 */
export class Trace<Message> {
  readonly spares: Spares;
  readonly #steps: Step<Message>[] = [];
  readonly #options: TraceOptions<Message>;
  readonly #savings: Savings;
  readonly #stop = new AbortController();
  readonly #ended = Promise.withResolvers<TraceEnd>();
  readonly #arrivals: Arrival[] = [];
  #queue: Promise<unknown> = Promise.resolve();
  /** The place of the head. */
  #at = 0;
  /** Set once the steps from some place on have been cut off. */
  #cutFor: string | undefined;
  /** How long a joined model call may be silent. Set once the trace is open to the host. */
  #patienceMs: number | undefined;
  #onProgress = (): void => {};

  constructor(options: TraceOptions<Message>) {
    this.#options = options;
    this.#savings = new Savings(options.clock);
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
    return this.#siblings().find((step) => sameCall(call, step.call));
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

  /** Lets the host take the steps. */
  open(patienceMs: number, onProgress: () => void): void {
    [this.#patienceMs, this.#onProgress] = [patienceMs, onProgress];
  }

  answer(
    request: ModelRequest<Message>,
    options: AnswerOptions = {},
  ): Promise<ModelAnswer<Message> | undefined> {
    const liveAt = this.#savings.liveNow();
    return this.#inTurn(options.signal, async () => {
      const unclaimed = this.#siblings();
      const step = this.#steps[this.#at + unclaimed.length];
      const difference = step?.kind === "model" && step.expects.difference(request);
      if (step?.kind !== "model" || difference) return this.#whyParted(unclaimed, difference || undefined);
      for (const each of unclaimed) this.#advance(each, "dropped");
      await step.join(options, this.#patienceMs ?? 0, () => this.end("the model call hung"));
      this.#savings.book(liveAt, step.value?.liveMs);
      if (!step.value) return "the model call failed";
      this.#advance(step, "retired");
      return step.value.answer;
    });
  }

  /** Sibling calls may arrive together and in any order; each waits for those recorded before it. */
  retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined> {
    return new Promise((resolve) => {
      this.#arrivals.push({ call, liveAt: this.#savings.liveNow(), onOutput, resolve });
      let arrival: Arrival | undefined;
      const retiring = this.#inTurn(signal, async (head) => {
        if (head.kind !== "tool") return "the host ran a call that was not recorded";
        if (this.#arrivalFor(head) < 0) await setImmediate();
        const siblings = this.#siblings();
        const step = siblings.find((each) => this.#arrivalFor(each) >= 0);
        if (!step) return `${head.call.name} was blocked or rewritten`;
        [arrival] = this.#arrivals.splice(this.#arrivalFor(step), 1) as [Arrival];
        const overtaken = siblings.slice(0, siblings.indexOf(step));
        // A call that waits for the user keeps its place, and the host runs this one itself.
        if (overtaken.some(({ asks }) => asks)) return undefined;
        for (const each of overtaken) this.#advance(each, "dropped");
        return this.#apply(step, arrival);
      });
      void retiring.then((result) => (arrival ?? this.#arrivals.shift())?.resolve(result));
    });
  }

  /** Whether the head needs the host's own checks. Waits for a running step, which may yet turn out to be held. */
  async headNeedsHost(signal: AbortSignal = this.#stop.signal): Promise<boolean> {
    const step = this.head;
    if (step?.kind !== "tool") return false;
    const liveAt = this.#savings.liveNow();
    this.#joinTool(step);
    await untilAborted(step.settled, signal).catch(() => {});
    const needed = step.asks || step.value?.held !== undefined;
    // The host may well run such a call itself, on the project as the earlier steps have left it.
    if (needed) await this.#options.workspace.finish();
    this.#savings.book(liveAt);
    return needed;
  }

  /** Drops a step and all after it for good. The steps before it can still retire. */
  cut(step: Step<Message>, reason: string): void {
    if (!this.waiting.includes(step)) return;
    this.#cutFor ??= reason;
    for (const each of this.#steps.splice(this.#steps.indexOf(step))) this.#leave(each, "dropped");
    if (!this.head) this.end();
  }

  /** Drops every step that has not retired, but for the spares. A step that is being applied is finished first. */
  end(reason?: string): void {
    if (this.over) return;
    this.#stop.abort();
    this.trim();
    const dropRest = (): Step<Message>[] => {
      const rest = this.#steps.slice(this.#at);
      for (const step of rest)
        this.#leave(step, "dropped", step.kind === "tool" && !step.fate && this.spares.keep(step));
      return rest;
    };
    // Nothing can be retiring, and the cost belongs to the conversation as it is now.
    if (this.#patienceMs === undefined) dropRest();
    void this.#queue.then(async () => {
      const rest = dropRest();
      await this.#options.workspace.finish();
      const retired = this.#steps.filter(({ fate }) => fate === "retired").length;
      this.#ended.resolve({
        retired,
        savedMs: this.#savings.ms,
        reason: rest.length > 0 ? reason : this.#cutFor,
      });
    });
  }

  /** The one way out of the trace, for every step. A spare's work stays in the workspace. */
  #leave(step: Step<Message>, fate: "retired" | "dropped", isSpare = false): void {
    if (step.fate) return;
    step.fate = fate;
    step.cancel();
    if (step.kind === "tool" && fate === "dropped" && !isSpare) this.#options.workspace.drop(step.number);
    this.#options.onLeave?.(step);
  }

  #advance(head: Step<Message>, fate: "retired" | "dropped"): void {
    this.#leave(head, fate);
    if (++this.#at >= this.#steps.length) this.end();
  }

  /** The tool steps from the head up to the next model step. */
  #siblings(): ToolStep[] {
    const { waiting } = this;
    const end = waiting.findIndex(({ kind }) => kind === "model");
    return waiting.slice(0, end < 0 ? undefined : end).filter((step) => step.kind === "tool");
  }

  #whyParted(unclaimed: readonly ToolStep[], difference: string | undefined): string {
    if (unclaimed.length > 0 || !difference) return "the host did not run a recorded tool call";
    const before = this.#steps[this.#at - 1];
    const ranLive = before?.kind === "tool" && before.fate === "dropped";
    return ranLive ? `${before.call.name} ran again, with another result` : difference;
  }

  /** Calls `serve` after all earlier calls. It returns a value, undefined for none, or why the trace must end. */
  async #inTurn<Value extends object>(
    signal: AbortSignal | undefined,
    serve: (head: Step<Message>) => Promise<Value | string | undefined>,
  ): Promise<Value | undefined> {
    const interrupt = (): void => {
      this.spares.clear();
      this.end("interrupted");
    };
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    const turn = this.#queue.then(async () => {
      const { head } = this;
      if (!head) return void this.end();
      const served = await serve(head).catch((error: unknown) => `forerun failed: ${error}`);
      return typeof served === "string" ? void this.end(served) : served;
    });
    this.#queue = turn;
    const served = await turn;
    signal?.removeEventListener("abort", interrupt);
    if (served === undefined) await (this.head ? this.#options.workspace.finish() : this.ended);
    return served;
  }

  #joinTool(step: ToolStep): void {
    this.#options.workspace.join(step.number, (output) => {
      step.hear(output);
      this.#onProgress();
    });
  }

  #arrivalFor(step: ToolStep): number {
    return this.#arrivals.findIndex(({ call }) => sameCall(call, step.call));
  }

  async #apply(step: ToolStep, { liveAt, onOutput }: Arrival): Promise<ToolResult | string | undefined> {
    step.listener = (text) => callSafely("onOutput", () => onOutput?.(text));
    this.#joinTool(step);
    await step.settled;
    const later = this.waiting.slice(1).reduce((sum, { value }) => sum + (value?.liveMs ?? 0), 0);
    const retired: Retired = !step.value
      ? { kind: "stale", reason: `${step.call.name} could not finish ahead` }
      : step.expired || step.value.result.provisional
        ? { kind: "live" }
        : await this.#options.workspace.retire(step.number, this.#stop.signal, later);
    this.#savings.book(liveAt, retired.kind === "applied" ? step.value?.liveMs : 0);
    if (retired.kind === "stale") {
      this.#leave(step, "dropped");
      return retired.reason;
    }
    this.#advance(step, retired.kind === "applied" ? "retired" : "dropped");
    return retired.kind === "applied" ? step.served() : undefined;
  }
}
