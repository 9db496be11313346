import { setImmediate } from "node:timers/promises";
import type { Clock } from "../base/clock.ts";
import { untilAborted } from "../base/deadline.ts";
import { callSafely } from "../base/error.ts";
import type { ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Retired, Workspace } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import { Savings } from "./savings.ts";
import { Spares } from "./spares.ts";
import type { AnswerOptions, ModelStep, Step, ToolStep } from "./step.ts";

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
  /** Hears whether the host's next request bore out the results that were predicted for its own tools. */
  onPrediction?(held: boolean): void;
}

export interface RetireOptions {
  signal?: AbortSignal;
  onOutput?(text: string): void;
  /** Called if the call is left to the host. Resolves when the host has run it, or to false if it is late. */
  ran?(): Promise<boolean>;
}

/** A call that the host is executing, while it waits for its turn. */
interface Arrival extends RetireOptions {
  call: ToolCall;
  /** When the host would have started it in a live turn. */
  liveAt: number;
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
  /** Why it was ended, if that was early. */
  cause: Reason | undefined;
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
  #cutFor: Reason | undefined;
  /** The steps since the last answer that the host has run itself, and whether each should have come out the same. */
  #passedOver: { step: ToolStep; predicted: boolean }[] = [];
  /** Answers whose steps were rewound. Each is used again if its request comes up again. */
  #shelved: ModelStep<Message>[] = [];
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

  /** Whether the host is running this call itself, with its changes foreseen. */
  predicted(call: ToolCall): boolean {
    return this.#passedOver.some(
      ({ step }) => step.value?.result.provisional && step.value.changed && sameCall(call, step.call),
    );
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

  /** Takes back a step and all after it, before any has retired. */
  rewind(number: number): void {
    this.trim();
    this.#options.workspace.rewind(number);
    for (const step of this.#steps.splice(number))
      if (step.kind === "model") this.#shelved.push(step);
      else this.#leave(step, "dropped");
  }

  /** Takes from the shelf the answer to this request, if there is one. */
  unshelve(request: ModelRequest<Message>): ModelStep<Message> | undefined {
    const step = this.#shelved.find(({ expects }) => !expects.difference(request));
    this.#shelved = this.#shelved.filter((each) => each !== step);
    return step;
  }

  /** Lets the host take the steps. */
  open(patienceMs: number, onProgress: () => void): void {
    this.#patienceMs = patienceMs;
    this.#onProgress = onProgress;
  }

  answer(
    request: ModelRequest<Message>,
    options: AnswerOptions = {},
  ): Promise<ModelAnswer<Message> | undefined> {
    const liveAt = this.#savings.liveNow();
    return this.#inTurn(options.signal, async () => {
      const unclaimed = this.#siblings();
      const step = this.#steps[this.#at + unclaimed.length];
      if (step?.kind !== "model") return because("call-changed");
      const difference = this.#compare(step, request);
      if (difference) return unclaimed.length > 0 ? because("call-changed") : difference;
      const withheld = step.value?.answer.withheld;
      if (withheld) return because("stopped-by-host", withheld);
      for (const each of unclaimed) this.#advance(each, "dropped");
      await step.join(options, this.#patienceMs ?? 0, () =>
        this.end(because("model-failed", "the model call hung")),
      );
      this.#savings.book(liveAt, step.value?.liveMs);
      if (!step.value) return because("model-failed");
      this.#advance(step, "retired");
      return { served: step.value.answer };
    });
  }

  /** Sibling calls may arrive together and in any order; each waits for those recorded before it. */
  retire(call: ToolCall, options: RetireOptions = {}): Promise<ToolResult | undefined> {
    return new Promise((resolve) => {
      this.#arrivals.push({ ...options, call, liveAt: this.#savings.liveNow(), resolve });
      let arrival: Arrival | undefined;
      const retiring = this.#inTurn(options.signal, async (head) => {
        if (head.kind !== "tool") return because("call-changed", "the host ran a call that was not recorded");
        if (this.#arrivalFor(head) < 0) await setImmediate();
        const siblings = this.#siblings();
        const step = siblings.find((each) => this.#arrivalFor(each) >= 0);
        if (!step) return because("call-changed", `${head.call.name} was blocked or rewritten`);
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
  cut(step: Step<Message>, reason: Reason): void {
    if (!this.waiting.includes(step)) return;
    this.#cutFor ??= reason;
    for (const each of this.#steps.splice(this.#steps.indexOf(step))) this.#leave(each, "dropped");
    if (!this.head) this.end();
  }

  /** Drops every step that has not retired, but for the spares. A step that is being applied is finished first. */
  end(reason?: Reason): void {
    if (this.over) return;
    this.#stop.abort();
    this.cause = reason;
    this.trim();
    for (const step of this.#shelved.splice(0)) this.#leave(step, "dropped");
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
        cause: rest.length > 0 ? reason : this.#cutFor,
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

  /** How the host's request differs from the step's. A call that the host has run itself is the likely cause. */
  #compare(step: ModelStep<Message>, request: ModelRequest<Message>): Reason | undefined {
    const difference = step.expects.difference(request);
    const passed = this.#passedOver.splice(0);
    if (passed.length === 0 || (difference && step.expects.differenceInSetup(request))) return difference;
    const wasPredicted = passed.every(({ predicted }) => predicted);
    const mayDiffer = passed.some(({ step }) => step.value?.result.mayDiffer);
    if (wasPredicted && !mayDiffer) this.#options.onPrediction?.(!difference);
    const names = [...new Set(passed.map(({ step }) => step.call.name))].join(" or ");
    const code = mayDiffer ? "went-on" : wasPredicted ? "mispredicted" : "changed";
    return difference && because(code, `${names} ran live, with another result`);
  }

  /** Calls `serve` after all earlier calls. It returns a value, undefined for none, or why the trace must end. */
  async #inTurn<Value extends ModelAnswer<Message> | ToolResult>(
    signal: AbortSignal | undefined,
    serve: (head: Step<Message>) => Promise<{ served: Value } | Reason | undefined>,
  ): Promise<Value | undefined> {
    const interrupt = (): void => {
      this.spares.clear();
      this.end(because("went-on", "interrupted"));
    };
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    const turn = this.#queue.then(async () => {
      const { head } = this;
      if (!head) return void this.end();
      const outcome = await serve(head).catch((error: unknown) =>
        because("failed", `forerun failed: ${error}`),
      );
      return outcome && "code" in outcome ? void this.end(outcome) : outcome?.served;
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

  async #apply(
    step: ToolStep,
    { liveAt, onOutput, ran }: Arrival,
  ): Promise<{ served: ToolResult } | Reason | undefined> {
    const { workspace } = this.#options;
    step.listener = (text) => callSafely("onOutput", () => onOutput?.(text));
    this.#joinTool(step);
    await step.settled;
    const served = step.served();
    const later = this.waiting.slice(1).reduce((sum, { value }) => sum + (value?.liveMs ?? 0), 0);
    const retired: Retired = !served
      ? { kind: "stale", ...because("went-on", `${step.call.name} could not finish ahead`) }
      : step.expired || served.provisional
        ? { kind: "live" }
        : await workspace.retire(step.number, this.#stop.signal, later);
    const predicted = served?.provisional === true && (await workspace.leaveToHost(step.number, ran));
    this.#savings.book(liveAt, retired.kind === "applied" ? step.value?.liveMs : 0);
    if (retired.kind === "stale") {
      this.#leave(step, "dropped");
      return because(retired.code, retired.reason);
    }
    if (retired.kind === "live") this.#passedOver.push({ step, predicted });
    this.#advance(step, retired.kind === "applied" ? "retired" : "dropped");
    return retired.kind === "applied" && served ? { served } : undefined;
  }
}
